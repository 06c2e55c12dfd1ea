// Package migrate moves replications, or a whole cluster, from Capsule to Tenure.
package migrate

import (
	"github.com/spf13/cobra"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

// Commands returns migrate.
func Commands(env *cli.Env) []*cobra.Command {
	command := &cobra.Command{Use: "migrate", Short: "Move a replication or the whole cluster from Capsule to Tenure"}
	command.AddCommand(replicationCommand(env), clusterCommand(env))
	return []*cobra.Command{command}
}
