// Package plugin puts the commands of kubectl tenure together.
package plugin

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/diff"
	"github.com/tenure-k8s/tenure/internal/plugin/doctor"
	"github.com/tenure-k8s/tenure/internal/plugin/inspect"
	"github.com/tenure-k8s/tenure/internal/plugin/offline"
	"github.com/tenure-k8s/tenure/internal/plugin/permits"
	"github.com/tenure-k8s/tenure/internal/plugin/windows"
)

// completionName is the name under which kubectl looks for a plugin's completions.
const completionName = "kubectl_complete-tenure"

// Run runs a command line, program name included, and returns its exit status.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	env := cli.NewEnv(streams)
	root, args := newRoot(env), commandLine[1:]
	if strings.HasPrefix(filepath.Base(commandLine[0]), completionName) {
		args = slices.Concat([]string{cobra.ShellCompRequestCmd}, args)
	}
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	var status cli.ExitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	}
	env.Err.Printf("error: %s\n", cli.Lines(err.Error()))
	return cli.FailureStatus(command)
}

func newRoot(env *cli.Env) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-tenure",
		Short:         "Preview and explain replications, request and review permits, and steer change windows",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tenure"},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.Err)
	env.AddFlags(root)
	root.AddCommand(slices.Concat(
		diff.Commands(env), offline.Commands(env), inspect.Commands(env), permits.Commands(env), windows.Commands(env), doctor.Commands(env),
	)...)
	return root
}
