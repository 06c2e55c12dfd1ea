package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	addonsv1beta2 "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsulev1beta2 "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/classes"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/events"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/notify"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/permit"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/replication"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/tenant"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/window"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

const (
	watchRenewal = 30 * time.Second
	flushTimeout = 2 * time.Second
)

// term holds everything for one period of leadership. Nothing is kept for the next
// one, because another replica may have led in between.
type term struct {
	Config
	cluster          kubernetes.Interface
	own              versioned.Interface
	clusterInformers informers.SharedInformerFactory
	ownInformers     externalversions.SharedInformerFactory
	applier          *apply.Applier
	sources          *watch.Sources
	events           *events.Recorder
	rendering        *fair.Rendering
	namespaces       *directory.Namespaces
	notifier         *notify.Notifier

	families []marks.Family
	parts    []part
}

// part is a reconciler with the caches that it reads. It starts when those have
// synced, so a kind that cannot be listed holds up no other reconciler.
type part struct {
	run    func(context.Context)
	caches []cache.SharedIndexInformer
	// early is set if it also starts before the ledger is whole.
	early bool
}

// lead runs the reconcilers until ctx ends or the lease is lost.
func (e *Engine) lead(ctx context.Context, lease *lease) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(lease.keep(ctx)) }()

	book, err := ledger.Open(ctx, e.store, lease.fence)
	if err != nil {
		return err
	}
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWriting()
	go func() {
		stop(book.Run(writing))
		stopWriting()
	}()

	var reading sync.WaitGroup
	reading.Go(func() {
		if err := book.ReadRest(ctx); err != nil {
			stop(err)
		} else {
			e.ledger.Store(book)
		}
	})
	if t, err := e.newTerm(ctx, book, lease); err != nil {
		stop(err)
	} else {
		t.run(ctx)
	}
	reading.Wait()
	defer e.ledger.Store(nil)

	flushing, cancel := context.WithTimeout(writing, flushTimeout)
	defer cancel()
	// If this fails, the store still has the intents, and the next leader reads those targets.
	_ = book.Flush(flushing)
	return context.Cause(ctx)
}

func (e *Engine) newTerm(ctx context.Context, book *ledger.Ledger, lease *lease) (*term, error) {
	config := e.config
	t := &term{Config: config, rendering: e.rendering}
	var err error
	if t.cluster, err = kubernetes.NewForConfig(identity.Fenced(bounded(config.Cluster), lease.check)); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	if t.own, err = versioned.NewForConfig(identity.Fenced(bounded(config.Loopback), lease.check)); err != nil {
		return nil, fmt.Errorf("connect to this server: %w", err)
	}
	watcher, err := metadata.NewForConfig(bounded(config.Cluster))
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	clients, err := identity.NewClients(config.Cluster, config.Concurrency, lease.check)
	if err != nil {
		return nil, err
	}
	t.clusterInformers = informers.NewSharedInformerFactoryWithOptions(t.cluster, 0, informers.WithTransform(trim))
	t.ownInformers = externalversions.NewSharedInformerFactoryWithOptions(t.own, 0, externalversions.WithTransform(trim))
	if t.namespaces, err = directory.NewNamespaces(t.clusterInformers.Core().V1().Namespaces().Informer()); err != nil {
		return nil, err
	}
	t.events = events.NewRecorder(ctx, t.cluster.EventsV1(), config.Clock, t.namespaces.OwnerOf)
	t.events.Names = config.Names
	t.applier = apply.New(ctx, apply.Config{
		Ledger:      book,
		Clients:     clients,
		Kinds:       config.newMapper(t.cluster),
		Cluster:     watch.Cluster{Client: watcher, Renewal: watchRenewal},
		Clock:       config.Clock,
		Concurrency: config.Concurrency,
		Admit:       t.admit,
		FieldsLeft:  t.reportFieldsLeft,

		BesideCapsule: config.Names.BesideCapsule(),
	})
	t.sources = watch.NewSources(ctx, t.applier.Cluster)
	t.notifier = notify.New(notify.Config{
		Ledger: book, Clock: config.Clock, Cluster: t.cluster, ServerNamespace: config.Accounts.ServerNamespace, Namespace: t.namespaces.Namespace,
		Names: config.Names,
	})
	t.parts = append(t.parts, part{run: t.notifier.Run, caches: []cache.SharedIndexInformer{t.namespaces.NamespaceInformer}})
	if config.Replications {
		err = t.addReplications(ctx)
	}
	if config.Permits && err == nil {
		err = t.addPermits()
	}
	if config.Windows && err == nil {
		err = t.addWindows()
	}
	return t, err
}

// bounded lifts the client's rate limit, and ends any request that has stalled, watches included.
func bounded(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, 2*watchRenewal
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config
}

// trim drops what the engine never reads and templates must not see.
func trim(object any) (any, error) {
	if object, ok := object.(metav1.Object); ok {
		object.SetManagedFields(nil)
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return object, nil
}

func (t *term) addReplications(ctx context.Context) error {
	capsule := t.ownInformers.Capsule().V1beta2()
	members, err := t.addDirectory(ctx)
	if err != nil {
		return err
	}
	t.applier.MemberOf = members.MemberOf
	server, err := t.applier.Clients.For(identity.Server)
	if err != nil {
		return err
	}
	tenants, err := tenant.New(tenant.Config{
		Applier: t.applier, Ledger: t.applier.Ledger, Clock: t.Clock, Concurrency: t.Concurrency,
		Metadata: server.Metadata, Directory: members, Accounts: t.Accounts, RulesOnlyWarn: t.RulesOnlyWarn,
		OwnKinds: t.ownKinds,
		Client:   t.own.CapsuleV1beta2(), Reviews: t.cluster.AuthorizationV1().SubjectAccessReviews(),
		Quotas:  t.clusterInformers.InformerFor(&corev1.ResourceQuota{}, tenant.NewQuotaInformer),
		Classes: &classes.Catalog{Kinds: t.applier.Kinds, Cluster: t.applier.Cluster, Sources: t.sources, Clock: t.Clock},
	})
	if err != nil {
		return err
	}
	replications, err := replication.New(replication.Config{
		Applier:         t.applier,
		DefaultMaxPrune: t.DefaultMaxPrune,
		Encryption:      replication.Encryption{ResourceTransformers: t.Encryption},
		AdmitRevision:   t.admitRevision,
		Rendering:       t.rendering,
		Ledger:          t.applier.Ledger,
		Clock:           t.Clock,
		Concurrency:     t.Concurrency,
		Kinds:           t.applier.Kinds,
		Loader:          load.Loader{Clients: t.applier.Clients, Kinds: t.applier.Kinds},
		Sources:         t.sources,
		Directory:       members,
		Executors:       tenants,
		Accounts:        t.Accounts,
		Events:          t.events,
		Client:          t.own.CapsuleV1beta2(),
		Namespaced:      capsule.TenantResources().Informer(),
		Global:          capsule.GlobalTenantResources().Informer(),
	})
	if err != nil {
		return err
	}
	t.notifier.Follow(replications.Namespaced, replications.Global)
	t.families = append(t.families, marks.Replications, marks.Tenants)
	caches := []cache.SharedIndexInformer{members.NamespaceInformer, members.TenantInformer, members.OwnerInformer, members.ConfigurationInformer}
	t.parts = append(t.parts, part{run: tenants.Run, caches: append(slices.Clip(caches), tenants.Quotas)},
		part{run: replications.Run, caches: append(slices.Clip(caches), replications.Namespaced, replications.Global)})
	return nil
}

func (t *term) restoredPermits(ctx context.Context) (sets.Set[string], error) {
	return ledger.Store{Client: t.Store, StampKey: t.StoreStampKey}.Restored(ctx, t.PermitPrefix)
}

func (t *term) addPermits() error {
	addons := t.ownInformers.Addons().V1beta2()
	permits, err := permit.New(permit.Config{
		Applier:         t.applier,
		Rendering:       t.rendering,
		Ledger:          t.applier.Ledger,
		Clock:           t.Clock,
		Kinds:           t.applier.Kinds,
		Metadata:        t.applier.Cluster,
		Loader:          load.Loader{Clients: t.applier.Clients, Kinds: t.applier.Kinds},
		Events:          t.events,
		Settle:          t.notifier.Settle,
		Cluster:         t.cluster,
		ServerNamespace: t.Accounts.ServerNamespace,
		Client:          t.own.AddonsV1beta2(),
		Records:         t.Records,
		MaxRecordBytes:  t.MaxTenantRecordBytes,
		StoreHasRoom:    t.StoreHasRoom,
		Restored:        t.restoredPermits,
		Permits:         addons.ResourcePermits().Informer(),
		Templates:       addons.ResourcePermitTemplates().Informer(),
		GlobalTemplates: addons.GlobalResourcePermitTemplates().Informer(),
		Namespaces:      t.clusterInformers.Core().V1().Namespaces().Informer(),
	})
	if err != nil {
		return err
	}
	t.notifier.FollowPermits(permits.Permits)
	t.families = append(t.families, marks.Permits)
	t.parts = append(t.parts, part{run: permits.Run, caches: []cache.SharedIndexInformer{permits.Permits, permits.Namespaces}, early: true})
	return nil
}

// windows returns what running a window and looking at one have in common.
func (c Config) windows(applier *apply.Applier, rendering *fair.Rendering, cluster kubernetes.Interface, own versioned.Interface, caches externalversions.SharedInformerFactory) window.Config {
	return window.Config{
		Applier:         applier,
		Kinds:           applier.Kinds,
		Clients:         applier.Clients,
		Clock:           c.Clock,
		Concurrency:     c.Concurrency,
		Templates:       rendering.Templates,
		Metadata:        applier.Cluster,
		Secrets:         cluster.CoreV1().Secrets(c.Accounts.ServerNamespace),
		ServerNamespace: c.Accounts.ServerNamespace,
		Limits:          window.Limits{Participants: c.MaxWindowParticipants, JournalBytes: c.MaxWindowJournalBytes},
		Client:          own.AddonsV1alpha1().ChangeWindows(),
		Windows:         caches.Addons().V1alpha1().ChangeWindows().Informer(),
	}
}

func (t *term) addWindows() error {
	config := t.windows(t.applier, t.rendering, t.cluster, t.own, t.ownInformers)
	config.OwnerOf, config.Sources, config.Events = t.namespaces.OwnerOf, t.sources, t.events
	config.Refusals = t.WindowRefusals
	windows, err := window.New(config)
	if err != nil {
		return err
	}
	t.notifier.Follow(windows.Windows)
	t.parts = append(t.parts, part{run: windows.Run, caches: []cache.SharedIndexInformer{windows.Windows}})
	return nil
}

func (t *term) run(ctx context.Context) {
	t.clusterInformers.Start(ctx.Done())
	t.ownInformers.Start(ctx.Done())
	defer t.clusterInformers.Shutdown()
	defer t.ownInformers.Shutdown()

	sweeper := &apply.Sweeper{Applier: t.applier, Families: t.families, Grace: t.StrandedGrace, Lifted: t.reportLifted}
	var group sync.WaitGroup
	for _, p := range append(t.parts, part{run: sweeper.Run}, part{run: t.applier.ResolveAliases}) {
		group.Go(func() {
			// A cold cache would look like an empty cluster. These waits end early only if ctx does, and run then returns at once.
			if !p.early {
				t.applier.Ledger.AwaitWhole(ctx)
			}
			for _, informer := range p.caches {
				cache.WaitFor(ctx, "", informer.HasSyncedChecker())
			}
			p.run(ctx)
		})
	}
	group.Wait()
}

// admit refuses new targets when the store or the parent's Tenant has no room for
// them. A Tenant's own bindings are never refused, since they may replace wider ones.
func (t *term) admit(parent ledger.Parent, entries int) error {
	if parent.Family == marks.Tenants {
		return nil
	}
	if parent.Namespace != "" && t.MaxTenantTargets > 0 && t.applier.Ledger.Count(t.namespaces.Fellows(parent.Namespace)...)+entries > t.MaxTenantTargets {
		return fmt.Errorf("the TenantResources and permits of %s would have more than %d objects in all: remove some, or raise --max-tenant-targets",
			t.namespaces.OwnerOf(parent.Namespace), t.MaxTenantTargets)
	}
	if t.StoreHasRoom != nil {
		return t.StoreHasRoom()
	}
	return nil
}

// admitRevision refuses a revision for which the parent's Tenant has no room. The store has just accepted the spec that it copies.
func (t *term) admitRevision(parent ledger.Parent, bytes int) error {
	if limit := t.MaxTenantRevisionBytes; parent.Namespace != "" && limit > 0 && t.applier.Ledger.NoteBytes(t.namespaces.Fellows(parent.Namespace)...)+int64(bytes) > limit {
		return fmt.Errorf("the revisions of the TenantResources of %s would take more than %d bytes in all: remove the rollout of some, or raise --max-tenant-bytes",
			t.namespaces.OwnerOf(parent.Namespace), limit)
	}
	return nil
}

func (t *term) reportFieldsLeft(parent ledger.Parent, message string) {
	version := capsulev1beta2.SchemeGroupVersion
	if parent.Family == marks.Permits {
		version = addonsv1beta2.SchemeGroupVersion
	}
	t.events.Emit(events.Event{
		Regarding: corev1.ObjectReference{APIVersion: version.String(), Kind: parent.Kind, Namespace: parent.Namespace, Name: parent.Name, UID: parent.UID},
		Fallback:  t.Accounts.ServerNamespace,
		Type:      corev1.EventTypeWarning, Reason: "FieldsLeft", Action: "Release", Note: message,
	})
}

func (t *term) reportLifted(resource kinds.Resource, target ledger.Target, uid types.UID) {
	t.events.Emit(events.Event{
		Regarding: corev1.ObjectReference{
			APIVersion: resource.GroupVersion().String(), Kind: target.Kind, Namespace: target.Namespace, Name: target.Name, UID: uid,
		},
		Type: corev1.EventTypeWarning, Reason: "ProtectionLifted", Action: "Unprotect",
		Note: fmt.Sprintf("no parent has claimed this object for %s, so it is no longer protected", t.StrandedGrace),
	})
}
