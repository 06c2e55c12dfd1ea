package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// takeover moves a whole cluster from Capsule to Tenure.
type takeover struct {
	*cli.Cluster
	env    *cli.Env
	path   string
	accept bool
	export *export
	// resumed is set if an earlier run has saved the export.
	resumed bool
	// sealed is set once the cluster's record names the export, which is just before the first CRD is deleted.
	sealed bool
}

// workers is how many objects are written at once.
const workers = 8

func clusterCommand(env *cli.Env) *cobra.Command {
	r, t := &runner{env: env}, &takeover{env: env}
	command := &cobra.Command{
		Use:   "cluster",
		Short: "Move all Tenants and replications from Capsule to Tenure, and remove Capsule's CRDs",
		Long: `Move all Tenants and replications from Capsule to Tenure, and remove Capsule's CRDs.
Namespaces, quotas, limit ranges, network policies and copies keep their UIDs.

Tenure must already run beside Capsule. The plan is checked and printed, and carried
out only with --execute. If that is interrupted, run the same command again, with
the same export.`,
		Example: `  kubectl tenure migrate cluster
  kubectl tenure migrate cluster --export=capsule-export.json --execute`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if t.Cluster, err = env.Connect(); err != nil {
				return err
			}
			// Every kind is searched, and it does not matter that some are deprecated. Only the number of workers
			// limits the rate of requests, because the cluster has no tenancy controller meanwhile.
			config := rest.CopyConfig(t.Config)
			config.WarningHandlerWithContext, config.QPS = rest.NoWarnings{}, -1
			if t.Metadata, err = metadata.NewForConfig(config); err != nil {
				return err
			}
			if t.Kube, err = kubernetes.NewForConfig(config); err != nil {
				return err
			}
			work := func(ctx context.Context) error {
				plan, err := t.plan(ctx)
				if err != nil {
					return err
				}
				return r.run(ctx, plan)
			}
			if !r.execute {
				return work(command.Context())
			}
			return t.alone(command.Context(), work)
		},
	}
	command.Flags().StringVar(&t.path, "export", "capsule-export.json", "The file that holds Capsule's objects and the progress of the migration")
	command.Flags().BoolVar(&t.accept, "accept-unenforced", false, "Go on although some of Capsule's rules, pools or quotas will no longer be enforced")
	r.addFlags(command)
	return command
}

func (t *takeover) plan(ctx context.Context) (plan []step, err error) {
	if t.export, err = loadExport(t.path); err != nil {
		return nil, err
	}
	t.resumed = t.export.Cluster != ""
	finished, err := t.readRecord(ctx)
	if err != nil {
		return nil, err
	}
	definitions, err := t.refresh(ctx)
	switch {
	case err != nil:
		return nil, err
	case finished && len(definitions) == 0:
		return nil, nil
	case len(t.export.Definitions) == 0:
		return nil, fmt.Errorf("the cluster has none of Capsule's CRDs, and there is no export at %s: to finish a migration, name its file with --export", t.path)
	case t.export.Finished:
		return nil, nil
	}
	if len(definitions) > 0 {
		if plan, err = t.planRemoval(ctx, definitions); err != nil {
			return nil, err
		}
	}
	count := func(kinds ...string) int { return len(t.export.of(kinds...)) }
	return append(plan,
		step{"Wait until Tenure serves " + capsule.SchemeGroupVersion.String() + ". You will be given the command for that", t.awaitName},
		step{fmt.Sprintf("Import the configuration, then the TenantOwners (%d), then the Tenants (%d)", count(ownerKind), count(tenantKind)), t.importTenancy},
		step{fmt.Sprintf("Wait until the Tenants are Ready, and delete Capsule's RoleBindings (%d), which Tenure's have replaced", len(t.export.Bindings)), t.retireBindings},
		step{fmt.Sprintf("Import the replications (%d), and wait for those that worked", count(replicationKinds...)), t.importReplications},
	), nil
}

// planRemoval checks all that can be checked while Capsule still runs, and returns the steps that remove it.
func (t *takeover) planRemoval(ctx context.Context, definitions []definition) ([]step, error) {
	if beside, err := t.serves(tenure.SchemeGroupVersion, "tenantresources"); err != nil {
		return nil, err
	} else if !beside && !t.sealed {
		return nil, errors.New("replications are not served as tenure.dev/v1: install Tenure beside Capsule first, and change that name only when this command says so")
	}
	if !t.May(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}) {
		return nil, errors.New("moving a cluster takes the rights of cluster-admin")
	}
	if _, err := t.ownable(); err != nil {
		return nil, err
	}
	c, err := t.findController(ctx)
	if err != nil {
		return nil, err
	}
	// A run that has stopped Capsule has tried the replications. After an attempt that was given up, Capsule runs.
	v := t.export.judge()
	if tried := t.sealed || t.resumed && c.scaledDown() == nil; !tried {
		if err := t.previewAll(ctx, v); err != nil {
			return nil, err
		}
	}
	for _, d := range definitions {
		if t.export.cameBack(d) {
			v.notes = append(v.notes, "The CRD "+d.name()+" has been installed again. Its objects are saved, and those of the first one are imported")
		}
	}
	if err := t.check(ctx, v); err != nil {
		return nil, err
	}
	var names []string
	for _, d := range definitions {
		names = append(names, d.resource.Resource)
	}
	return []step{
		{"Save Capsule's objects to " + t.path, t.save},
		{"Stop Capsule's controller (" + c.String() + "), and remove its provisioner binding and then its webhooks. " +
			"From here until the Tenants are imported, owners cannot create namespaces, and no webhook enforces a Tenant's rules", t.stopCapsule},
		{"Take over the metadata that Capsule keeps on namespaces", t.claimMetadata},
		{"Remove every owner reference to Capsule's kinds, check again that Capsule is stopped and that none is left, and delete the CRDs of " +
			strings.Join(names, ", ") + ". From here on, Capsule must not be started again", t.removeDefinitions},
	}, nil
}

func (t *takeover) serves(gv schema.GroupVersion, resource string) (bool, error) {
	list, err := t.Kube.Discovery().ServerResourcesForGroupVersion(gv.String())
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("discover %s: %w", gv, err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }), nil
}

// until calls attempt until it succeeds. If ctx ends first, it returns the last failure.
func until(ctx context.Context, attempt func() error) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, movePoll, true, func(context.Context) (bool, error) {
		err := attempt()
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil && last != nil {
		return fmt.Errorf("gave up waiting: %w", last)
	}
	return err
}

// each calls do for several items at once, until one call fails.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if working.Err() != nil {
			break
		}
		group.Go(func() error { return do(working, item) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
