// Package uninstall takes the server's registrations out of a cluster, once
// nothing depends on the server any more. It needs no running server, and
// touches no target.
package uninstall

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure-k8s/tenure/pkg/client"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
)

const (
	requestTimeout = 30 * time.Second
	// maxShown bounds the reasons that one refusal lists.
	maxShown = 20
)

type uninstaller struct {
	metadata  metadata.Interface
	discovery discovery.DiscoveryInterface
	tenure    versioned.Interface
	out       io.Writer

	force, dryRun, hook bool
}

// NewCommand returns the uninstall subcommand.
func NewCommand() *cobra.Command {
	var u uninstaller
	var overrides clientcmd.ConfigOverrides
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the server's rights, APIServices, webhooks and policies",
		Long: "Remove the server's rights, APIServices, webhooks and policies from a cluster.\n" +
			"Targets and the store stay. It refuses while a permit is active or a change\n" +
			"window owes a restore, and works whether or not the server is running.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("load the cluster's configuration: %w", err)
			}
			if err := u.connect(config); err != nil {
				return err
			}
			u.out = cmd.OutOrStdout()
			return u.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "Kubeconfig of the cluster. By default kubectl's, or the pod's account.")
	flags.StringVar(&overrides.CurrentContext, "context", "", "Context of the kubeconfig to use.")
	flags.BoolVar(&u.force, "force", false, "List the grants that will never be revoked and the objects that will never be restored, and go on.")
	flags.BoolVar(&u.dryRun, "dry-run", false, "Only check whether an uninstall would be refused.")
	flags.BoolVar(&u.hook, "hook", false, "Change nothing unless Helm is uninstalling the release. The chart's hook sets this.")
	// The server's help, which would be inherited, lists the server's flags.
	plain := &cobra.Command{}
	cmd.SetHelpFunc(plain.HelpFunc())
	cmd.SetUsageFunc(plain.UsageFunc())
	return cmd
}

func (u *uninstaller) connect(config *rest.Config) (err error) {
	config.QPS, config.Timeout, config.WarningHandler = -1, requestTimeout, rest.NoWarnings{}
	if u.metadata, err = metadata.NewForConfig(config); err != nil {
		return err
	}
	if u.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return err
	}
	u.tenure, err = client.NewForConfig(config)
	return err
}

func (u *uninstaller) run(ctx context.Context) error {
	if u.hook {
		switch duty, err := u.hookDuty(ctx); {
		case err != nil:
			return fmt.Errorf("find out whether Helm is uninstalling: %w", err)
		case duty == doNothing:
			u.say("Helm is not uninstalling Tenure, so this hook does nothing.")
			return nil
		case duty == checkOnly:
			u.say("No record of Helm's says that it is uninstalling Tenure, so this hook only checks that nothing is owed.")
			u.dryRun = true
		}
	}
	reasons, err := u.obligations(ctx)
	if err != nil {
		return err
	}
	switch {
	case len(reasons) == 0:
		u.say("No permit is active and no restore is owed.")
	case u.force:
		u.say("Forced to go on, although:%s", bullets(reasons))
	default:
		if more := len(reasons) - maxShown; more > 0 {
			reasons = append(reasons[:maxShown], fmt.Sprintf("and %d more", more))
		}
		return fmt.Errorf("refusing to uninstall:%s\nWith the server running, expire the permits and suspend or delete the windows. "+
			"With --force, grants stay for good and nothing is restored", bullets(reasons))
	}
	if u.dryRun {
		return nil
	}
	return u.remove(ctx)
}

func bullets(lines []string) string { return "\n  - " + strings.Join(lines, "\n  - ") }

func (u *uninstaller) say(format string, args ...any) {
	_, _ = fmt.Fprintf(u.out, format+"\n", args...)
}
