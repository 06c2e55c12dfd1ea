package replication

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/events"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/health"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	capsuleclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/capsule/v1beta2"
)

const (
	workers = 8
	// stageRetry is how often a revision that could not be stored is tried again.
	stageRetry = 30 * time.Second
)

// Applier writes a replication's targets. apply.Applier describes the methods.
type Applier interface {
	Apply(ctx context.Context, batch apply.Batch) (drops []*ledger.Entry, err error)
	Plan(ctx context.Context, batch apply.Batch) (wanted, drops []*ledger.Entry, err error)
	Bequeath(ctx context.Context, from apply.Parent, claim ledger.ID, heir ledger.Entry) bool
	Prune(ctx context.Context, parent apply.Parent, entries []*ledger.Entry) map[*ledger.Entry]error
	AbandonRefused(ctx context.Context, parent ledger.Parent, failures map[*ledger.Entry]error) []string
	Intact(parent types.UID) bool
	OnDrift(family marks.Family, wake func(ledger.Parent, ledger.Slot))
	UnlessOwnWrite(parent ledger.Parent, target ledger.Target, resourceVersion string, notify func())
}

// Executors makes the accounts that TenantResources run as by default.
type Executors interface {
	EnsureExecutor(ctx context.Context, tenant, namespace string) error
}

// Config holds what the Reconciler works with.
type Config struct {
	Applier Applier
	Ledger  *ledger.Ledger
	Clock   clock.WithTicker
	// Concurrency is how many requests may be in flight.
	Concurrency int
	// DefaultMaxPrune is the limit of a replication that sets none. It may be nil.
	DefaultMaxPrune *intstr.IntOrString
	// AdmitRevision, if set, may refuse a replication the room for a revision of some size.
	AdmitRevision func(parent ledger.Parent, bytes int) error
	Encryption    Encryption
	Rendering     *fair.Rendering
	Kinds         kinds.Resolver
	Loader        load.Reader
	Sources       *watch.Sources
	Directory     *directory.Directory
	Executors     Executors
	Accounts      account.Defaults
	Events        events.Emitter
	Client        capsuleclient.CapsuleV1beta2Interface
	// Namespaced and Global hold the two kinds of replication.
	Namespaced, Global cache.SharedIndexInformer
}

// Reconciler decides when each replication needs a pass, and reports on it.
// A sync never waits for the cluster: the replication's run does the work.
type Reconciler struct {
	Config
	queue        *loop.Queue[key]
	timers       *loop.Queue[timer]
	tenantValues tenantValues
	// deletedTenants holds, by name, when each Tenant was first missed.
	deletedTenants sync.Map
	// directoryChanges counts the changes to namespaces and Tenants.
	directoryChanges atomic.Uint64
	// workers runs the syncs of all destinations.
	workers *fair.Pool

	mu   sync.Mutex
	runs map[key]*run
}

// timer wakes a slot or, if resync is set, says that a periodic pass is due.
type timer struct {
	parent key
	slot   ledger.Slot
	resync bool
}

// progress is what one sync of a replication leaves for the next.
type progress struct {
	// written is the replication as our last write returned it, which the informer may not have yet.
	written *replication
	program *replica.Program
	health  health.Rules
	// begun is the last generation for which a pass was started.
	begun int64
	// unstaged is the plan of that pass if it had no rollout. It becomes the first revision if one is added.
	unstaged *plan
	// tenant is the last Tenant that a TenantResource's namespace was seen in.
	tenant types.UID
	// requested is the value of the requestedAt annotation that a pass was started for.
	requested string
	// confirmed is the value of the confirm-prune annotation that has been used.
	confirmed string
	// resumedAt is the generation that had claims when the run began, or zero.
	resumedAt int64
	// quietUntil is the earliest time for the next status write between passes.
	quietUntil time.Time
	// failing is set from a failure until the next success, whatever Ready says in between.
	failing bool
	// moved is set once the replication has taken the place of one of Capsule's.
	moved bool
}

// New registers the Reconciler's handlers.
func New(config Config) (*Reconciler, error) {
	r := &Reconciler{
		Config:  config,
		workers: fair.NewPool(fair.Split(workersPerRequest * config.Concurrency)),
		timers:  loop.NewQueue[timer]("replication_retries", config.Clock),
		runs:    map[key]*run{},
	}
	r.queue = loop.NewFairQueue("replications", config.Clock, func(name key) fair.Share { return r.shareOf(name, ledger.Slot{}) })
	return r, r.watch()
}

// shareOf says whose turn the work for a slot takes. A TenantResource's is its Tenant's.
// A global replication has turns of its own, which the Tenants of its destinations share.
func (r *Reconciler) shareOf(name key, slot ledger.Slot) fair.Share {
	if name.Namespace != "" {
		return fair.Share{Owner: r.Directory.OwnerOf(name.Namespace), Lane: name.String()}
	}
	if slot.Namespace != "" {
		slot.Tenant = r.Directory.OwnerOf(slot.Namespace)
	}
	return fair.Share{Owner: "GlobalTenantResource " + name.Name, Lane: slot.Tenant}
}

// Run reconciles until ctx ends. The informers must have synced.
func (r *Reconciler) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { r.forgetVanished(ctx) })
	group.Go(func() {
		r.timers.Run(ctx, 1, func(_ context.Context, t timer) error {
			switch run := r.runOf(t.parent); {
			case run == nil:
			case t.resync:
				run.resync()
			default:
				run.timerFired(t.slot)
			}
			return nil
		})
	})
	r.queue.Run(ctx, workers, r.sync)
	group.Wait()
	for _, run := range r.allRuns() {
		r.drop(run)
	}
}

// forgetVanished forgets the claims of replications that were deleted, with their
// finalizer removed by hand, while no engine ran. Their targets stay in the cluster.
func (r *Reconciler) forgetVanished(ctx context.Context) {
	for _, parent := range append(r.Ledger.Parents(), r.Ledger.NotedParents()...) {
		name := key{Namespace: parent.Namespace, Name: parent.Name}
		if object := r.cached(name); parent.Family != marks.Replications || object != nil && object.UID == parent.UID {
			continue
		}
		if object, err := r.fetch(ctx, name); apierrors.IsNotFound(err) || err == nil && object.UID != parent.UID {
			r.Ledger.Forget(parent.UID)
		}
	}
}

func (r *Reconciler) runOf(name key) *run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[name]
}

func (r *Reconciler) allRuns() []*run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.runs))
}

func (r *Reconciler) drop(run *run) {
	run.stop()
	forgetMetrics(run.key())
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.runs, run.key())
}

// track returns the run for a replication, after ending that of an earlier one with its name.
func (r *Reconciler) track(ctx context.Context, name key, object *replication) *run {
	run := r.runOf(name)
	if run != nil && (object == nil || object.UID != run.parent.UID) {
		r.drop(run)
		r.Ledger.Forget(run.parent.UID)
		run = nil
	}
	if run != nil || object == nil {
		return run
	}
	run = r.newRun(ctx, object)
	if len(r.Ledger.Slots(object.UID)) > 0 {
		run.progress.moved = r.wasMoved(object)
		if run.progress.resumedAt = object.Generation; !waitsForDependency(object.status) {
			run.progress.begun = object.status.ObservedGeneration
		}
	}
	run.progress.failing = meta.IsStatusConditionFalse(object.status.Conditions, managed.ConditionReady)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[name] = run
	return run
}

func (r *Reconciler) sync(ctx context.Context, name key) error {
	object := r.cached(name)
	run := r.track(ctx, name, object)
	if run == nil {
		return nil
	}
	if written := run.progress.written; written != nil && watch.Before(object.ResourceVersion, written.ResourceVersion) {
		object = written
	} else {
		run.progress.written = nil
	}
	next := &prospect{generation: object.Generation}
	defer run.prospect.Store(next)
	if tenant := r.neededBy(object, r.Accounts).TenantUID; tenant != "" && tenant != run.progress.tenant {
		// The new owners can ask for the revisions even while the replication does not run.
		r.dropForeignRevisions(run.parent, tenant)
		run.progress.tenant = tenant
	}
	if marks.IsUnreadable(object) {
		// The missing fields may be the ones that keep its targets.
		run.hold()
		return nil
	}
	if object.DeletionTimestamp != nil {
		return r.syncDeletion(ctx, run, object)
	}
	object, err := r.setFinalizer(ctx, run, object, true)
	if err == nil {
		object, err = r.keepMoved(ctx, run, object)
	}
	if err != nil {
		return err
	}
	if !object.global() && r.Directory.Namespace(object.Namespace) == nil {
		// The namespace is not in the cache yet. Its watch event will queue this replication again.
		return nil
	}
	if hold := cmp.Or(r.awaitPredecessor(ctx, run, object), r.holdOn(run, object)); hold != nil {
		if run.hold(); hold.passing {
			next.plan = r.newPlan(object, run.progress.program)
		}
		return r.reportHold(ctx, run, object, *hold)
	}
	begun, err := r.beginIfDue(ctx, run, object)
	if refusal, refused := errors.AsType[*hold](err); refused {
		r.queue.AddAfter(name, stageRetry)
		return r.reportHold(ctx, run, object, *refusal)
	} else if err != nil {
		return err
	}
	if object, next.plan = begun, run.snapshot().plan; next.plan.staging != nil {
		r.steer(run, next.plan, object)
	}
	if id := object.Annotations[capsule.ConfirmPruneAnnotation]; run.review(id) {
		run.progress.confirmed = id
	}
	return r.reportPass(ctx, run, object)
}

func (r *Reconciler) beginIfDue(ctx context.Context, run *run, object *replication) (*replication, error) {
	state, next := run.snapshot(), r.newPlan(object, run.progress.program)
	next.resumed, next.health = run.progress.resumedAt == object.Generation, run.progress.health
	requested := object.Annotations[capsule.RequestedAtAnnotation]
	if requested == "" {
		run.progress.requested = ""
	}
	switch {
	case state.plan == nil || !state.plan.equivalent(next) || requested != "" && requested != run.progress.requested:
		err := r.confirmAccounts(ctx, next)
		if err == nil {
			err = r.restage(ctx, run, next)
		}
		if err != nil {
			return nil, err
		}
		if object.status.ObservedGeneration != object.Generation {
			// Stop the old plan before status says that the new one is under way.
			run.hold()
			if object, err = r.reportStart(ctx, run, object, next); err != nil {
				return nil, err
			}
		}
		if recorded := object.status.Authority; recorded == nil || *recorded != next.authority {
			// The Tenant that it first runs in is stored before it does.
			if object, err = r.publish(ctx, run, object, statusOf(object, next)); err != nil {
				return nil, err
			}
		}
		run.progress.requested, run.progress.begun = requested, object.Generation
		run.begin(next)
	case state.resyncDue:
		run.begin(state.plan)
	}
	return object, nil
}

// equivalent reports whether two plans differ in nothing that starts a pass.
func (p *plan) equivalent(other *plan) bool {
	annotations := func(p *plan) map[string]string {
		result := maps.Clone(p.object.Annotations)
		delete(result, capsule.RequestedAtAnnotation)
		delete(result, capsule.ConfirmPruneAnnotation)
		delete(result, corev1.LastAppliedConfigAnnotation)
		return result
	}
	return p.Program == other.Program && p.account == other.account && p.Tenant == other.Tenant && p.authority == other.authority && p.lapse == other.lapse &&
		(p.deleting() || maps.Equal(p.object.Labels, other.object.Labels) && maps.Equal(annotations(p), annotations(other)))
}

func (r *Reconciler) syncDeletion(ctx context.Context, run *run, object *replication) error {
	if current, next := run.snapshot().plan, r.newPlan(object, nil); current == nil || !current.equivalent(next) {
		run.begin(next)
	}
	if state := run.snapshot(); !state.settled || state.busy || len(r.Ledger.Slots(object.UID)) > 0 {
		return r.reportPass(ctx, run, object)
	}
	r.Ledger.DeleteNotes(object.UID)
	if err := r.Ledger.Flush(ctx); err != nil {
		return err
	}
	r.reportLeftovers(run, object)
	_, err := r.setFinalizer(ctx, run, object, false)
	return err
}

func (r *Reconciler) reportLeftovers(run *run, object *replication) {
	run.mu.Lock()
	leftovers := sets.List(run.leftovers)
	run.leftovers.Clear()
	run.mu.Unlock()
	if len(leftovers) > 0 {
		r.Events.Emit(events.Abandoned(object.reference(), r.Accounts.ServerNamespace, leftovers))
	}
}
