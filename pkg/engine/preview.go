package engine

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/replication"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/window"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

// previewClients have a budget of requests of their own, so that previews cannot hold up a pass.
type previewClients struct {
	cluster    kubernetes.Interface
	metadata   metadata.Interface
	own        versioned.Interface
	identities *identity.Clients
	kinds      *kinds.Mapper
}

func newPreviewClients(config Config) (*previewClients, error) {
	c := &previewClients{}
	var errs [4]error
	c.cluster, errs[0] = kubernetes.NewForConfig(bounded(config.Cluster))
	c.metadata, errs[1] = metadata.NewForConfig(bounded(config.Cluster))
	c.own, errs[2] = versioned.NewForConfig(bounded(config.Loopback))
	// A dry run needs no lease.
	c.identities, errs[3] = identity.NewClients(config.Cluster, config.Concurrency, func() error { return nil })
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("connect for previews: %w", err)
	}
	c.kinds = config.newMapper(c.cluster)
	return c, nil
}

// Preview says what a pass of a proposed replication would do in at most limit
// destinations, from a continue token on. stored is nil for a new one. Any
// replica can answer, since it works from the ledger and fresh lists alone.
func (e *Engine) Preview(ctx context.Context, proposed, stored runtime.Object, limit int, token string) (none capsule.ReplicationPreviewStatus, err error) {
	clients, err := e.previewClients()
	if err != nil {
		return none, err
	}
	book, err := e.readable(ctx)
	if err != nil {
		return none, err
	}
	parent, exists := stored.(metav1.Object)
	masked := exists && book.HasUnresolved(parent.GetUID())
	if masked {
		// The search for their targets drops those that have gone, so it needs a ledger of its own.
		if book, err = e.snapshot(ctx); err != nil {
			return none, err
		}
	}
	tenants, err := clients.directory(ctx, e.config)
	if err != nil {
		return none, err
	}
	applier := &apply.Applier{Config: apply.Config{
		Ledger: book, Clients: clients.identities, Kinds: clients.kinds, Cluster: watch.Cluster{Client: clients.metadata},
		Clock: e.config.Clock, Concurrency: e.config.Concurrency, MemberOf: tenants.MemberOf, BesideCapsule: e.config.Names.BesideCapsule(),
	}}
	if masked {
		applier.ResolveAliasesOf(ctx, book.OfParent(parent.GetUID()))
	}
	return replication.Preview(ctx, replication.Config{
		Ledger: book, Clock: e.config.Clock, Concurrency: e.config.Concurrency, Kinds: clients.kinds, Rendering: e.rendering,
		Loader:    load.Loader{Clients: clients.identities, Kinds: clients.kinds},
		Directory: tenants, Accounts: e.config.Accounts, DefaultMaxPrune: e.config.DefaultMaxPrune, Client: clients.own.CapsuleV1beta2(),
	}, applier, replication.PreviewRequest{Proposed: proposed, Stored: stored, Limit: limit, Continue: token})
}

// Participants lists the participants of a window, sorted. Any replica can answer.
func (e *Engine) Participants(ctx context.Context, w *addons.ChangeWindow) ([]managed.ProcessedItem, error) {
	config, err := e.windowConfig(ctx)
	if err != nil {
		return nil, err
	}
	return window.Items(ctx, config, w)
}

// PreviewWindow says what a proposed window would patch if it opened now. Any replica can answer.
func (e *Engine) PreviewWindow(ctx context.Context, proposed *addons.ChangeWindow) (none addons.ChangeWindowPreviewStatus, err error) {
	config, err := e.windowConfig(ctx)
	if err != nil {
		return none, err
	}
	return window.Preview(ctx, config, proposed)
}

// windowConfig has what it takes to look at windows without running them.
func (e *Engine) windowConfig(ctx context.Context) (window.Config, error) {
	clients, err := e.previewClients()
	if err != nil {
		return window.Config{}, err
	}
	applier := &apply.Applier{Config: apply.Config{Clients: clients.identities, Kinds: clients.kinds, Cluster: watch.Cluster{Client: clients.metadata}}}
	config := e.config.windows(applier, e.rendering, clients.cluster, clients.own, externalversions.NewSharedInformerFactory(clients.own, 0))
	return config, fill(ctx, config.Windows, config.Client.List)
}

// directory fills the caches of informers that are never started.
func (c *previewClients) directory(ctx context.Context, config Config) (*directory.Directory, error) {
	namespaces, err := directory.NewNamespaces(informers.NewSharedInformerFactory(c.cluster, 0).Core().V1().Namespaces().Informer())
	if err != nil {
		return nil, err
	}
	d, err := config.directory(namespaces, c.cluster, externalversions.NewSharedInformerFactory(c.own, 0))
	if err != nil {
		return nil, err
	}
	if err := fill(ctx, d.NamespaceInformer, c.cluster.CoreV1().Namespaces().List); err != nil {
		return nil, err
	}
	if d.Capsule != nil {
		return d, fillFromCapsule(ctx, d)
	}
	own := c.own.CapsuleV1beta2()
	return d, errors.Join(
		fill(ctx, d.TenantInformer, own.Tenants().List),
		fill(ctx, d.OwnerInformer, own.TenantOwners().List),
		fill(ctx, d.ConfigurationInformer, own.CapsuleConfigurations().List),
	)
}

func fill[L runtime.Object](ctx context.Context, informer cache.SharedIndexInformer, list func(context.Context, metav1.ListOptions) (L, error)) error {
	objects, err := list(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("fill a cache: %w", err)
	}
	return meta.EachListItem(objects, func(object runtime.Object) error { return addTrimmed(informer, object) })
}
