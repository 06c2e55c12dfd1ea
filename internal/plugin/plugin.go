// Package plugin puts the commands of kubectl tenure together.
package plugin

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/tenure-k8s/tenure/internal/plugin/audit"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/diff"
	"github.com/tenure-k8s/tenure/internal/plugin/doctor"
	"github.com/tenure-k8s/tenure/internal/plugin/inspect"
	"github.com/tenure-k8s/tenure/internal/plugin/migrate"
	"github.com/tenure-k8s/tenure/internal/plugin/offline"
	"github.com/tenure-k8s/tenure/internal/plugin/permits"
	"github.com/tenure-k8s/tenure/internal/plugin/tenants"
	"github.com/tenure-k8s/tenure/internal/plugin/windows"
	"github.com/tenure-k8s/tenure/internal/version"
)

const (
	// completionPrefix starts the name under which kubectl looks for a plugin's completions.
	completionPrefix = "kubectl_complete-"
	// capsuleName is that of Capsule's plugin, which a link to this program stands in for.
	capsuleName = "resource_permits"
)

// Run runs a command line, program name included, and returns its exit status.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	env := cli.NewEnv(streams)
	program, args := filepath.Base(commandLine[0]), commandLine[1:]
	root := newRoot(env, program)
	if strings.HasPrefix(program, completionPrefix) {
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

// Describe returns the commands for their help, from which the manual is generated. They are not to be run.
func Describe() *cobra.Command {
	return newRoot(cli.NewEnv(genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}), "kubectl-tenure")
}

func newRoot(env *cli.Env, program string) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-tenure",
		Short:         "Preview, explain and roll out replications, request, review and audit permits, and steer change windows",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tenure"},
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.Err)
	env.AddFlags(root)
	if strings.Contains(program, capsuleName) {
		root.Use, root.Short = "kubectl-"+capsuleName, "Request and review permits"
		root.Annotations[cobra.CommandDisplayNameAnnotation] = "kubectl resource-permits"
		root.AddCommand(permits.Commands(env)...)
		return root
	}
	root.AddCommand(slices.Concat(
		diff.Commands(env), offline.Commands(env), inspect.Commands(env), permits.Commands(env), audit.Commands(env),
		windows.Commands(env), tenants.Commands(env), migrate.Commands(env), doctor.Commands(env),
	)...)
	return root
}
