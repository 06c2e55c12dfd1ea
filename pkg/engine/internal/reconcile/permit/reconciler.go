// Package permit takes resource permits from request to expiry, and keeps the
// status of their templates. The registry enforces the phases; this package
// does the work that each phase asks for.
package permit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/events"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	addonsclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/addons/v1beta2"
)

const (
	workers = 16
	// maxSleep bounds each wait, so a deadline is noticed even if the system clock jumps.
	maxSleep = 30 * time.Second
)

// key names a permit.
type key = types.NamespacedName

// Applier writes a permit's targets. apply.Applier describes the methods.
type Applier interface {
	Apply(ctx context.Context, batch apply.Batch) (drops []*ledger.Entry, err error)
	DryRun(ctx context.Context, batch apply.Batch) []error
	Prolong(ctx context.Context, parent apply.Parent) error
	Prune(ctx context.Context, parent apply.Parent, entries []*ledger.Entry) map[*ledger.Entry]error
	AbandonRefused(ctx context.Context, parent ledger.Parent, failures map[*ledger.Entry]error) []string
	OnDrift(family marks.Family, wake func(ledger.Parent, ledger.Slot))
}

// Kinds finds the resources that a template names.
type Kinds interface {
	kinds.Resolver
	ListableIn(ctx context.Context, matches func(schema.GroupVersion) bool) ([]kinds.Resource, error)
}

// Events records events, in the background or at once.
type Events interface {
	events.Emitter
	Record(ctx context.Context, event events.Event) error
}

// Config holds what the Reconciler works with.
type Config struct {
	Applier   Applier
	Ledger    *ledger.Ledger
	Clock     clock.WithTicker
	Kinds     Kinds
	Loader    load.Reader
	Events    Events
	Rendering *fair.Rendering
	// Settle, if set, must succeed before a permit may go.
	Settle func(context.Context, *addons.ResourcePermit) error
	// Metadata reads metadata as the server.
	Metadata watch.Cluster
	// Cluster acts as the server. Receipts and Secret values are kept in ServerNamespace.
	Cluster         kubernetes.Interface
	ServerNamespace string
	Client          addonsclient.AddonsV1beta2Interface
	Records         Records
	// MaxRecordBytes bounds the records that one Tenant keeps. Zero means no limit.
	MaxRecordBytes int64
	// StoreHasRoom, if set, fails while only the store's reserve is left.
	StoreHasRoom func() error
	// Restored lists the permits that came from a backup, as namespace/name.
	Restored func(context.Context) (sets.Set[string], error)

	Permits, Templates, GlobalTemplates, Namespaces cache.SharedIndexInformer
}

// Reconciler has several sets of workers. Those of expiry and vanished remove role
// bindings and no other target, so that no other request, however slow, can make access end late.
type Reconciler struct {
	Config
	work       *loop.Queue[key]
	expiry     *loop.Queue[key]
	cleanup    *loop.Queue[key]
	templates  *loop.Queue[key]
	blueprints blueprint.Cache
	vault      vault
	receipts   receipts
	recorder   recorder
	// vanished queues deleted permits, which may have left ledger entries or Secrets behind.
	// leftovers queues them again once their bindings have been dealt with.
	vanished, leftovers *loop.Queue[ledger.Parent]
	// syncing holds the UIDs of the permits that a sync may still write for.
	syncing sync.Map
	// earlierEnds maps the UID of a permit that is not yet Active to the end time in its receipt.
	earlierEnds sync.Map
	// earlierStarts maps the UID of a permit that was activated after its backup to the start in its receipt.
	earlierStarts sync.Map
	// markers maps the UID of a permit that may have a marker to whether it is known to have one.
	markers sync.Map
	// endedBefore holds the UIDs of restored permits that ended after their backup, or may have.
	endedBefore sync.Map
}

// New registers the Reconciler's handlers.
func New(config Config) (*Reconciler, error) {
	r := &Reconciler{
		Config:   config,
		vault:    vault{secrets: config.Cluster.CoreV1().Secrets(config.ServerNamespace)},
		receipts: receipts{secrets: config.Cluster.CoreV1().Secrets(config.ServerNamespace)},
	}
	r.work = loop.NewFairQueue("permits", config.Clock, r.shareOf)
	r.expiry = loop.NewFairQueue("permit_expiry", config.Clock, func(name key) fair.Share { return r.endingShare(name.Namespace) })
	r.templates = loop.NewFairQueue("permit_templates", config.Clock, r.shareOf)
	r.cleanup = loop.NewFairQueue("permit_cleanup", config.Clock, r.shareOf)
	shareOfParent := func(parent ledger.Parent) fair.Share {
		return r.shareOf(key{Namespace: parent.Namespace, Name: parent.Name})
	}
	r.vanished = loop.NewFairQueue("vanished_permits", config.Clock, func(parent ledger.Parent) fair.Share { return r.endingShare(parent.Namespace) })
	r.leftovers = loop.NewFairQueue("permit_leftovers", config.Clock, shareOfParent)
	r.recorder.queue = loop.NewFairQueue("permit_records", config.Clock, func(k recordKey) fair.Share { return r.shareOf(k.permit) })
	r.recorder.usage.bytes = map[string]int64{}
	// A permit's objects are not repaired, but a cleanup may be waiting for one to be deleted.
	config.Applier.OnDrift(marks.Permits, func(parent ledger.Parent, _ ledger.Slot) {
		r.expiry.Add(key{Namespace: parent.Namespace, Name: parent.Name})
	})
	return r, errors.Join(loop.OnChange(config.Permits, r.permitChanged), r.watchTemplates())
}

// shareOf says whose turn the work on a permit or template takes.
func (r *Reconciler) shareOf(name key) fair.Share {
	return fair.Share{Owner: fair.OwnerOf(name.Namespace, r.namespace(name.Namespace)), Lane: name.String()}
}

// endingShare says whose turn the removal of a permit's bindings takes. A namespace is one lane,
// so that a webhook which hangs there leaves workers for the Tenant's other namespaces.
func (r *Reconciler) endingShare(namespace string) fair.Share {
	return r.shareOf(key{Namespace: namespace})
}

func (r *Reconciler) permitChanged(before, after *addons.ResourcePermit) {
	recordPhase(before, after)
	r.queueRecords(before, after)
	if before != nil && (after == nil || after.UID != before.UID) {
		r.vanished.Add(parentOf(before).Parent)
	}
	if after == nil {
		return
	}
	r.expiry.Add(keyOf(after))
	// A retry that fails writes status, and that must not cut its backoff short.
	if before == nil || before.UID != after.UID || len(before.Status.Transitions) != len(after.Status.Transitions) ||
		!waitsToRetry(after) || !slices.Equal(before.Finalizers, after.Finalizers) || after.DeletionTimestamp != nil {
		r.work.Add(keyOf(after))
	}
}

func waitsToRetry(permit *addons.ResourcePermit) bool {
	return permit.Status.Phase == addons.PhaseCreated || permit.Status.Phase == addons.PhaseFailed
}

// Run reconciles until ctx ends. The informers of permits and namespaces must have synced, but the ledger need not be whole.
func (r *Reconciler) Run(ctx context.Context) {
	overdueMetrics.reconciler.Store(r)
	defer overdueMetrics.reconciler.Store(nil)
	var group sync.WaitGroup
	group.Go(func() { r.expiry.Run(ctx, workers, r.syncExpiry) })
	group.Go(func() { r.followClock(ctx) })
	group.Go(func() { r.cleanup.Run(ctx, workers, r.syncCleanup) })
	group.Go(func() { r.templates.Run(ctx, workers, r.syncTemplate) })
	// Recover earlier grants before anything new is granted or any receipt is deleted.
	if r.Ledger.AwaitWhole(ctx) {
		r.takeStock(ctx)
	}
	group.Go(func() { r.vanished.Run(ctx, workers, r.syncVanished) })
	group.Go(func() { r.leftovers.Run(ctx, workers, r.syncLeftovers) })
	group.Go(func() { r.recorder.queue.Run(ctx, recordWorkers, r.syncRecord) })
	if r.Records != nil {
		group.Go(func() { r.sweepRecords(ctx) })
	}
	r.work.Run(ctx, workers, r.sync)
	group.Wait()
	resetMetrics()
}

func (r *Reconciler) cached(name key) *addons.ResourcePermit {
	object, _, _ := r.Permits.GetStore().GetByKey(name.String())
	permit, _ := object.(*addons.ResourcePermit)
	return permit
}

// latest returns the cached state of a permit, or nil if the cache has no permit with its UID.
func (r *Reconciler) latest(permit *addons.ResourcePermit) *addons.ResourcePermit {
	if latest := r.cached(keyOf(permit)); latest != nil && latest.UID == permit.UID {
		return latest
	}
	return nil
}

// fetch returns nil if the permit has gone. Work that grants or replaces
// anything starts from the stored permit, never from a cache.
func (r *Reconciler) fetch(ctx context.Context, name key) (*addons.ResourcePermit, error) {
	permit, err := r.Client.ResourcePermits(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read permit %s: %w", name, err)
	}
	return permit, nil
}

// sync does the work of the permit's phase. Its status write triggers the next sync.
func (r *Reconciler) sync(ctx context.Context, name key) error {
	permit, err := r.fetch(ctx, name)
	if permit == nil {
		return err
	}
	r.syncing.Store(permit.UID, true)
	if r.latest(permit) == nil {
		// The cache is behind, and its event queues the permit again. From here on, a permit that the cache lacks has gone.
		r.syncing.Delete(permit.UID)
		return nil
	}
	s := &step{Reconciler: r, permit: permit, lease: r.Rendering.Lease()}
	defer func() {
		s.lease.Release()
		r.syncing.Delete(permit.UID)
		if r.latest(permit) == nil {
			// The cleanup may have missed what this sync wrote last.
			r.vanished.Add(parentOf(permit).Parent)
		}
	}()
	return s.run(fair.NewContext(ctx, r.shareOf(name)))
}

func (s *step) run(ctx context.Context) error {
	if marks.IsUnreadable(s.permit) {
		return s.wrapUpUnreadable(ctx)
	}
	if s.isOpen(s.permit) {
		s.markOpen(ctx)
		return s.advance(ctx)
	}
	// A permit ends even if that cannot be recorded yet.
	err := s.markClosed(ctx, s.permit.UID)
	return cmp.Or(s.advance(ctx), err)
}

// advance does the work of a readable permit's phase.
func (s *step) advance(ctx context.Context) error {
	if phase := s.permit.Status.Phase; phase == addons.PhaseActive || phase == addons.PhaseExpired {
		s.earlierEnds.Delete(s.permit.UID)
	}
	if err := s.announce(ctx); err != nil {
		return err
	}
	if s.ended(s.permit, s.now()) {
		return s.wrapUp(ctx)
	}
	if err := s.setFinalizer(ctx, true); err != nil {
		return err
	}
	switch s.permit.Status.Phase {
	case addons.PhaseCreated:
		return s.prepare(ctx)
	case addons.PhaseRequested:
		return s.approveAutomatically(ctx)
	case addons.PhaseApproved:
		return s.activate(ctx)
	case addons.PhaseActive:
		return cmp.Or(s.supplyReceipt(ctx), s.followExtension(ctx))
	case addons.PhaseFailed:
		if err := s.supplyReceipt(ctx); err != nil {
			return err
		}
		return s.retryByItself(ctx)
	case addons.PhaseRetrying:
		return s.retry(ctx)
	}
	return nil
}

func keyOf(permit *addons.ResourcePermit) key {
	return key{Namespace: permit.Namespace, Name: permit.Name}
}

func parentOf(permit *addons.ResourcePermit) apply.Parent {
	parent := apply.Parent{Parent: ledger.Parent{
		Kind: addons.ResourcePermitKind, Namespace: permit.Namespace, Name: permit.Name, UID: permit.UID,
		Family: marks.Permits, Global: permit.Spec.Template.Kind == addons.GlobalResourcePermitTemplateKind,
	}}
	// Without a snapshot this names no real account, so nothing can run as the server by mistake.
	parent.Identity = username(cmp.Or(permit.Status.Request, &addons.Snapshot{}).Impersonation)
	if active := permit.Status.Active; active != nil && active.Until != nil {
		parent.Until = active.Until.Time
	}
	return parent
}
