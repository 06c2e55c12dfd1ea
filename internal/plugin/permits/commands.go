// Package permits has the commands that request a permit and move it from phase to phase.
package permits

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// Commands returns the package's commands.
func Commands(env *cli.Env) []*cobra.Command {
	commands := []*cobra.Command{newRequest(env), newReview(env), newExtend(env)}
	for _, m := range moves {
		commands = append(commands, m.command(env))
	}
	return commands
}

// completePermits completes the first argument with the permits whose phase suits a command.
func completePermits(env *cli.Env, suits func(addons.Phase) bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if cluster, err := env.Connect(); err == nil && len(args) == 0 {
			if list, err := permitsIn(cluster, cluster.Namespace).List(command.Context(), metav1.ListOptions{}); err == nil {
				for _, permit := range list.Items {
					if suits(permit.Status.Phase) {
						names = append(names, permit.Name)
					}
				}
			}
		}
		return cli.Completions(names, typed)
	}
}

// report prints a permit that a command has written, or what became of it.
func report(env *cli.Env, format cli.Format, permit *addons.ResourcePermit, outcome string) error {
	if format == "" {
		env.Out.Printf("resourcepermit/%s %s\n", cli.Text(permit.Name), outcome)
		return nil
	}
	return format.Print(env.Out, printable(env, permit))
}

// printable restores the type, which a typed client drops.
func printable(env *cli.Env, permit *addons.ResourcePermit) *addons.ResourcePermit {
	permit.SetGroupVersionKind(env.Served(addons.SchemeGroupVersion).WithKind(addons.ResourcePermitKind))
	permit.ManagedFields = nil
	return permit
}

// list is a v1 List, as kubectl get prints.
type list[T any] struct {
	metav1.TypeMeta `json:",inline"`
	Items           []T `json:"items"`
}

func listOf[T any](items []T) list[T] {
	return list[T]{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, append([]T{}, items...)}
}

var errNoAPI = errors.New("the cluster does not serve " + addons.SchemeGroupVersion.String() + "; is Tenure installed?")

// explain names the cause where the cluster's own answer does not.
func explain(err error) error {
	switch {
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		return errNoAPI
	case apierrors.IsServiceUnavailable(err):
		return fmt.Errorf("the server of %s is not answering: %w", addons.GroupName, err)
	}
	return err
}
