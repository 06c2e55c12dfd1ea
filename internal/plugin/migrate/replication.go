package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

func replicationCommand(env *cli.Env) *cobra.Command {
	r := &runner{env: env}
	var to string
	command := &cobra.Command{
		Use:   "replication (gtr/NAME | tr/NAME)",
		Short: "Move one replication from Capsule to Tenure beside it, or back",
		Long: `Move one replication from Capsule to Tenure beside it, or back. Every copy keeps its UID.

The plan is checked and printed, and carried out only with --execute. If that is
interrupted, run the same command again.`,
		Example: `  kubectl tenure migrate replication gtr/pull-secrets --execute
  kubectl tenure migrate replication tr/settings -n shop --to=capsule`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			m, err := newMove(command.Context(), env, args[0], to)
			if err != nil {
				return err
			}
			plan, err := m.plan(command.Context())
			if err != nil {
				return err
			}
			for _, note := range m.notes {
				env.Err.Paragraph("Warning: ", len("Warning: "), note+".")
			}
			return r.run(command.Context(), plan)
		},
	}
	command.Flags().StringVar(&to, "to", "tenure", "Who gets the replication: tenure or capsule")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"tenure", "capsule"}, cobra.ShellCompDirectiveNoFileComp)))
	r.addFlags(command)
	return command
}

func newMove(ctx context.Context, env *cli.Env, argument, to string) (*move, error) {
	spelling, name, _ := strings.Cut(argument, "/")
	var resource string
	switch strings.ToLower(spelling) {
	case "gtr", "globaltenantresource", "globaltenantresources":
		resource = "globaltenantresources"
	case "tr", "tenantresource", "tenantresources":
		resource = "tenantresources"
	}
	switch {
	case resource == "" || name == "":
		return nil, fmt.Errorf("%q is no replication: write gtr/NAME or tr/NAME", argument)
	case to != "tenure" && to != "capsule":
		return nil, errors.New("--to must be tenure or capsule")
	}
	cluster, err := env.Connect()
	if err != nil {
		return nil, err
	}
	var served metav1.APIResourceList
	if err := cluster.Kube.Discovery().RESTClient().Get().AbsPath("apis", tenure.SchemeGroupVersion.String()).Do(ctx).Into(&served); err != nil {
		return nil, fmt.Errorf("ask Tenure what it serves: %w", err)
	}
	if !names.InDiscovery(&served).BesideCapsule() {
		return nil, errors.New("replications are not served as tenure.dev/v1, so Tenure does not run beside Capsule")
	}
	namespace := metav1.NamespaceNone
	if resource == "tenantresources" {
		namespace = cluster.Namespace
	}
	theirs := side{"Capsule", cluster.Dynamic.Resource(capsule.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)}
	ours := side{"Tenure", cluster.Dynamic.Resource(tenure.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)}
	if to == "capsule" {
		return &move{client: cluster.Dynamic, name: name, namespace: namespace, from: ours, to: theirs, back: true}, nil
	}
	return &move{client: cluster.Dynamic, name: name, namespace: namespace, from: theirs, to: ours}, nil
}
