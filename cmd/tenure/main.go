// Command tenure is the aggregated API server and its engine.
package main

import (
	"os"

	"github.com/spf13/cobra"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"

	"github.com/tenure-k8s/tenure/internal/server"
)

const helpWidth = 100

func main() {
	os.Exit(cli.Run(newCommand()))
}

func newCommand() *cobra.Command {
	options := server.NewOptions()
	cmd := &cobra.Command{
		Use: "tenure",
		Long: "Tenure is a Kubernetes aggregated API server. It keeps objects in the\n" +
			"namespaces they belong in, for as long as they should be there.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return server.Run(genericapiserver.SetupSignalContext(), options)
		},
	}
	sets := options.Flags()
	globalflag.AddGlobalFlags(sets.FlagSet("global"), cmd.Name())
	for _, name := range sets.Order {
		cmd.Flags().AddFlagSet(sets.FlagSet(name))
	}
	cliflag.SetUsageAndHelpFunc(cmd, sets, helpWidth)
	return cmd
}
