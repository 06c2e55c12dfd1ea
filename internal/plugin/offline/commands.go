// Package offline validates and renders files without a cluster.
package offline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
)

// Commands returns the package's commands.
func Commands(env *cli.Env) []*cobra.Command {
	o := &options{env: env}
	command := &cobra.Command{
		Use:   "render -f FILE...",
		Short: "Validate and render replications and permits from files alone",
		Long: `Validate Tenure's objects as the server does, and print the objects that the
replications and permits among them would apply. No cluster is used: the files
also hold the Tenants, Namespaces, CRDs, templates, sources and context objects.

Any error gives exit status 1. Conditions, dependsOn and access rights need a
cluster and are not checked.`,
		Example: `  # Check a folder in CI
  kubectl tenure render -R -f deploy/ > /dev/null

  # Try a replication against a cluster's Tenants and Namespaces
  kubectl get tenants,namespaces -o yaml | kubectl tenure render -f - new.yaml

  # See what a permit would grant to a user
  kubectl tenure render -f template.yaml permit.yaml --as developer`,
		RunE: o.run,
	}
	o.files.AddFlags(command)
	o.format.AddFlag(command)
	command.Flags().BoolVar(&o.showSecrets, "show-secrets", false, "Print the values of Secrets, and what was made from them. Otherwise a template that reads a Secret shows only names, keys and the values that it spells out")
	return []*cobra.Command{command}
}

type options struct {
	env         *cli.Env
	files       manifest.Files
	format      cli.Format
	showSecrets bool
}

func (o *options) run(command *cobra.Command, paths []string) error {
	o.files.Add(paths...)
	documents, err := o.files.Read(o.env.In)
	if err != nil {
		return err
	}
	r := &report{screen: o.env.Err, seen: sets.New[string]()}
	w := newWorld(documents, cmp.Or(o.env.NamespaceFlag(), metav1.NamespaceDefault), r)
	if r.failed {
		// Without the faulty objects, the rest would render to something misleading.
		return cli.ExitStatus(1)
	}
	// Both are kubectl's own flags, and empty where the command has no parent.
	w.requestor.Name, _ = command.Flags().GetString("as")
	w.requestor.Groups, _ = command.Flags().GetStringArray("as-group")
	targets := w.render(command.Context())
	if err := o.print(targets); err != nil || !r.failed {
		return err
	}
	return cli.ExitStatus(1)
}

func (o *options) print(targets []target) error {
	items := make([]any, len(targets))
	for i, t := range targets {
		if items[i] = t.content.Object; !o.showSecrets {
			items[i] = t.hidden()
		}
	}
	if o.format == cli.JSON {
		return o.format.Print(o.env.Out, map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	}
	for i, t := range targets {
		o.env.Out.Printf("---\n%s\n", o.env.Out.Paint(cli.Faint, "# "+cli.Text(t.origin)))
		if t.conditional {
			o.env.Out.Printf("%s\n", o.env.Out.Paint(cli.Faint, "# Applied only if its policy's condition holds."))
		}
		if err := o.format.Print(o.env.Out, items[i]); err != nil {
			return err
		}
	}
	return nil
}

// report prints each error and warning once.
type report struct {
	screen *cli.Screen
	seen   sets.Set[string]
	failed bool
}

func (r *report) fail(err error) {
	r.failed = true
	for line := range strings.Lines(err.Error()) {
		r.print(r.screen.Paint(cli.Red, "error:"), strings.TrimSuffix(line, "\n"))
	}
}

func (r *report) failAt(where string, err error) { r.fail(fmt.Errorf("%s: %w", where, err)) }

func (r *report) failFields(where string, errs field.ErrorList) {
	for _, err := range errs {
		r.failAt(where, err)
	}
}

func (r *report) warn(where string, warnings ...string) {
	for _, warning := range warnings {
		r.print(r.screen.Paint(cli.Yellow, "Warning:"), where+": "+warning)
	}
}

func (r *report) print(level, message string) {
	if !r.seen.Has(message) {
		r.seen.Insert(message)
		r.screen.Printf("%s %s\n", level, cli.Text(message))
	}
}
