// Package diff shows what replications would create, change and delete, and what windows would patch.
package diff

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// The exit statuses other than 0, as kubectl diff has them.
const (
	statusChanges cli.ExitStatus = 1
	statusFailure cli.ExitStatus = 2
)

type options struct {
	// documents are those that read made proposals of.
	documents []manifest.Document
	env       *cli.Env
	files     manifest.Files
	format    cli.Format
	windows   bool
}

// Commands returns the package's commands.
func Commands(env *cli.Env) []*cobra.Command {
	o := &options{env: env}
	command := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what replications would create, change and delete, or windows patch",
		Long: `Show what the TenantResources and GlobalTenantResources in files would create,
change and delete if they were applied. Nothing is changed.

Deletions come first, equal changes are shown once, and Secret values are hidden.
If there is a rollout, each change names its waves, and each wave is summed up.
If there is a maxPrune, the last line says whether it would hold the deletions.

For a ChangeWindow, show what it would patch if it opened now. In files that also
hold replications, that takes --windows.

The exit status is 0 if no object would change, 1 if some would, and 2 if an
object would fail or the command did.`,
		Example: `  # See what an edit would do before applying it
  kubectl tenure diff -f baseline.yaml

  # List every target of every replication in a folder
  kubectl tenure diff -R -f platform/ -o json

  # See what a window would patch
  kubectl tenure diff -f nights.yaml`,
		Annotations: map[string]string{cli.OneIsAnAnswer: ""},
		RunE: func(command *cobra.Command, args []string) error {
			if !o.files.Given() {
				return errors.New("name a file with -f, or standard input with -f -")
			}
			o.files.Add(args...)
			return o.run(command.Context())
		},
	}
	o.files.AddFlags(command)
	o.format.AddFlag(command)
	command.Flags().BoolVar(&o.windows, "windows", false, "Preview ChangeWindows even if the files hold replications too")
	return []*cobra.Command{command}
}

// list is what -o prints.
type list struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Items      []runtime.Object `json:"items"`
}

func (o *options) run(ctx context.Context) error {
	proposals, err := o.read()
	if err != nil {
		return err
	}
	cluster, err := o.env.Connect()
	if err != nil {
		return err
	}
	all := list{APIVersion: "v1", Kind: "List"}
	var status cli.ExitStatus
	for i, p := range proposals {
		if err := p.place(o.env.NamespaceFlag(), cluster.Namespace); err != nil {
			return err
		}
		answer, err := p.ask(ctx, cluster, o.env.Err)
		if err != nil {
			// The others are still worth seeing.
			o.env.Err.Printf("error: %s\n", cli.Lines(err.Error()))
			status = statusFailure
			continue
		}
		all.Items, status = append(all.Items, answer.object), max(status, answer.status)
		if o.format == "" {
			if i > 0 {
				o.env.Out.Printf("\n")
			}
			answer.print(o.env.Out)
		}
	}
	if len(all.Items) > 0 {
		o.warnOfOtherNames(cluster)
	}
	if o.format != "" && len(all.Items) > 0 {
		if err := o.format.Print(o.env.Out, all); err != nil {
			return err
		}
	}
	if status != 0 {
		return status
	}
	return nil
}

func statusOf(targets []capsule.PreviewTarget) (status cli.ExitStatus) {
	for _, target := range targets {
		switch target.Action {
		case capsule.PreviewFail:
			return statusFailure
		case capsule.PreviewUnchanged, capsule.PreviewSkip:
		default:
			status = statusChanges
		}
	}
	return status
}
