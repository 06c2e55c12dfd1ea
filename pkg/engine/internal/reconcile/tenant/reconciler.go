// Package tenant reconciles Tenants. It maintains the labels and RoleBindings of their namespaces, and the
// status of Tenants, TenantOwners and the CapsuleConfiguration. It also creates each Tenant's executor, the
// ServiceAccount that its TenantResources run as when they name none.
package tenant

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/conditions"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	capsuleclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/capsule/v1beta2"
)

const (
	workers = 4
	// owner is the one whose turns this reconciler's requests take, so that they never wait behind a Tenant's own work.
	owner = "tenancy"

	spreadingMessage = "the spec has not reached every namespace yet"

	statusDelay          = 50 * time.Millisecond
	statusDelayPerMember = time.Millisecond
	maxStatusDelay       = 2 * time.Second
)

// Applier writes bindings and executors. apply.Applier describes the methods.
type Applier interface {
	Apply(ctx context.Context, batch apply.Batch) (drops []*ledger.Entry, err error)
	Prune(ctx context.Context, parent apply.Parent, entries []*ledger.Entry) map[*ledger.Entry]error
	Unclaimed(ctx context.Context, kind schema.GroupVersionKind, family marks.Family) (map[ledger.Target]*watch.Object, error)
	Reclaim(entry ledger.Entry, live *watch.Object)
	OnDrift(family marks.Family, wake func(ledger.Parent, ledger.Slot))
}

// Config holds what the Reconciler works with.
type Config struct {
	Applier Applier
	Ledger  *ledger.Ledger
	Clock   clock.WithTicker
	// Concurrency is how many requests may be in flight.
	Concurrency int
	// Metadata reads and patches metadata as the server.
	Metadata  metadata.Interface
	Directory *directory.Directory
	Accounts  account.Defaults
	Client    capsuleclient.CapsuleV1beta2Interface
	Reviews   authorizationclient.SubjectAccessReviewInterface
	// OwnKinds returns the kinds to which no namespace may have an owner reference. By default they are ownkinds.All.
	OwnKinds func() ownkinds.List
	// Quotas comes from NewQuotaInformer.
	Quotas  cache.SharedIndexInformer
	Classes Classes
	// RulesOnlyWarn says that the rules of Tenants refuse and add nothing, and warn instead.
	RulesOnlyWarn bool
}

// Reconciler has a queue for each kind of work. Keys are names, so an object that has been deleted is still
// synced and cleaned up after.
type Reconciler struct {
	Config
	// queue holds Tenants.
	queue *loop.Queue[string]
	// changed holds namespaces that were themselves changed, and backlog those whose Tenant was. They are
	// separate so that a new namespace does not wait behind all those of a large Tenant.
	changed, backlog *loop.Queue[string]
	// views holds the Tenants whose owners or namespaces may have changed.
	views *loop.Queue[string]
	// roster has one key, for the configuration and all TenantOwners.
	roster *loop.Queue[struct{}]
	// shares holds Tenants whose shared quotas may need new limits.
	shares *loop.Queue[string]

	executors    executors
	members      members
	objects      objects
	validTenants validTenants
}

// New registers the Reconciler's handlers.
func New(config Config) (*Reconciler, error) {
	clock, directory := config.Clock, config.Directory
	byTenant := func(namespace string) fair.Share { return fair.Share{Owner: directory.OwnerOf(namespace)} }
	r := &Reconciler{
		Config:  config,
		queue:   loop.NewQueue[string]("tenants", clock),
		changed: loop.NewFairQueue("tenant_namespaces", clock, byTenant),
		backlog: loop.NewFairQueue("tenant_members", clock, byTenant),
		views:   loop.NewQueue[string]("tenant_views", clock),
		roster:  loop.NewQueue[struct{}]("tenant_owners", clock),
		shares:  loop.NewQueue[string]("tenant_quotas", clock),
		objects: objects{queue: loop.NewFairQueue("tenant_objects", clock, byTenant)},
		members: members{locks: keymutex.NewHashed(memberLocks), failures: map[string]map[string]string{}},
	}
	config.Applier.OnDrift(marks.Tenants, r.drifted)
	directory.OnKnowledgeChange(r.wakeExecutors)
	if directory.Capsule != nil {
		return r, r.watchBesideCapsule()
	}
	directory.OnOwnersChange(r.wakeTenant)
	return r, errors.Join(
		loop.OnChange(directory.TenantInformer, r.tenantChanged),
		loop.OnChange(directory.NamespaceInformer, r.namespaceChanged),
		loop.OnChange(directory.NamespaceInformer, r.sharerChanged),
		loop.OnChange(config.Quotas, r.quotaChanged),
		loop.OnChange(directory.OwnerInformer, func(_, _ *capsule.TenantOwner) { r.wakeRoster() }),
		loop.OnChange(directory.ConfigurationInformer, func(_, _ *capsule.CapsuleConfiguration) { r.wakeRoster() }),
	)
}

func (r *Reconciler) drifted(parent ledger.Parent, slot ledger.Slot) {
	if slices.ContainsFunc(holdings, func(h holding) bool { return h.uid == parent.UID }) {
		r.backlog.AddRateLimited(slot.Namespace)
		return
	}
	if parent.UID == viewParent(parent.Name).UID {
		r.views.AddRateLimited(parent.Name)
		return
	}
	r.executors.get(parent.Name).ready.Delete(slot)
	r.queue.AddRateLimited(parent.Name)
}

func (r *Reconciler) tenantChanged(before, after *capsule.Tenant) {
	name := cmp.Or(after, before).Name
	if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation &&
		before.DeletionTimestamp.Equal(after.DeletionTimestamp) && equality.Semantic.DeepEqual(before.Status.Classes, after.Status.Classes) {
		r.wakeStatus(name)
		return
	}
	if after == nil {
		r.validTenants.forget(name)
		for _, namespace := range r.Directory.Members(name) {
			r.members.dismissed.Store(namespace, true)
		}
	}
	r.wakeTenant(name)
	r.wakeRoster()
}

func (r *Reconciler) namespaceChanged(before, after *corev1.Namespace) {
	r.changed.Add(cmp.Or(after, before).Name)
	r.wakeStatus(replica.TenantName(before))
	r.wakeStatus(replica.TenantName(after))
}

func (r *Reconciler) wakeTenant(name string) {
	r.views.Add(name)
	r.queue.Add(name)
	for _, namespace := range r.Directory.Members(name) {
		r.backlog.Add(namespace)
	}
}

// wakeStatus queues a Tenant after a delay, so that several changes share one status update. The status lists
// every namespace, so a larger Tenant waits longer.
func (r *Reconciler) wakeStatus(name string) {
	if name == "" {
		return
	}
	delay := statusDelay
	if tenant := r.Directory.Tenant(name); tenant != nil {
		delay += time.Duration(tenant.Status.Size) * statusDelayPerMember
	}
	delay = min(delay, maxStatusDelay)
	r.queue.AddAfter(name, delay)
	r.views.AddAfter(name, delay)
}

func (r *Reconciler) wakeRoster() { r.roster.AddAfter(struct{}{}, statusDelay) }

// Run reconciles until ctx ends. The informers must have synced.
func (r *Reconciler) Run(ctx context.Context) {
	if r.Directory.Capsule != nil {
		r.wakeExecutors()
		r.queue.Run(ctx, workers, r.maintainExecutor)
		return
	}
	r.disownAll(ctx)
	for _, parent := range r.Ledger.Parents() {
		if parent.Family == marks.Tenants {
			r.queue.Add(parent.Name)
			r.views.Add(parent.Name)
		}
	}
	r.roster.Add(struct{}{})
	var group sync.WaitGroup
	group.Go(func() { r.queue.Run(ctx, workers, r.sync) })
	group.Go(func() { r.views.Run(ctx, workers, r.syncView) })
	group.Go(func() { r.followClasses(ctx) })
	group.Go(func() { r.roster.Run(ctx, 1, r.syncRoster) })
	r.recoverHoldings(ctx)
	group.Go(func() { r.shares.Run(ctx, 1, r.syncShares) })
	group.Go(func() { r.objects.queue.Run(ctx, r.Concurrency, r.syncObjects) })
	group.Go(func() { r.changed.Run(ctx, r.Concurrency, r.syncNamespace) })
	group.Go(func() { r.backlog.Run(ctx, r.Concurrency, r.syncNamespace) })
	group.Wait()
}

func (r *Reconciler) sync(ctx context.Context, name string) error {
	executorErr := r.maintainExecutor(ctx, name)
	tenant := r.Directory.Tenant(name)
	if tenant == nil {
		return executorErr
	}
	status := r.status(tenant, executorErr)
	if equality.Semantic.DeepEqual(status, tenant.Status) {
		return executorErr
	}
	tenant = tenant.DeepCopy()
	tenant.Status = status
	_, err := r.Client.Tenants().UpdateStatus(ctx, tenant, metav1.UpdateOptions{})
	return cmp.Or(executorErr, err)
}

func (r *Reconciler) status(tenant *capsule.Tenant, failure error) capsule.TenantStatus {
	status := *tenant.Status.DeepCopy()
	status.ObservedGeneration = tenant.Generation
	status.Owners = r.Directory.Roster().Owners(tenant)
	status.Namespaces = r.Directory.Members(tenant.Name)
	status.Size = int32(len(status.Namespaces))
	status.Spaces = r.spaces(tenant, status.Namespaces)
	status.Classes = r.classes(tenant)
	switch {
	case tenant.DeletionTimestamp != nil:
		status.State = capsule.TenantTerminating
	case tenant.Spec.Cordoned:
		status.State = capsule.TenantCordoned
	default:
		status.State = capsule.TenantActive
	}
	// A namespace records its failure before it counts as tried, so asking in this order misses none.
	spreading := r.spreading(tenant, status.Namespaces)
	message := r.members.failure(tenant.Name)
	enforced := r.enforced(tenant, message, spreading)
	if failure != nil {
		message = failure.Error()
	}
	now, ready := r.Clock.Now(), conditions.Ready(message)
	conditions.Set(&status.Conditions, tenant.Generation, now, ready, conditions.Cordoned(tenant.Spec.Cordoned), enforced)
	abnormal := conditions.StalledIfFalse(ready)
	if spreading {
		abnormal = conditions.Reconciling(metav1.Condition{Reason: managed.ReasonReconciling, Message: spreadingMessage})
	}
	conditions.SetAbnormal(&status.Conditions, tenant.Generation, now, abnormal)
	return status
}

// spreading reports whether a new spec has yet to be tried in some of the Tenant's namespaces. Once it has been
// tried in all, neither a restart nor a new namespace puts the Tenant back in progress.
func (r *Reconciler) spreading(tenant *capsule.Tenant, namespaces []string) bool {
	if tenant.Status.ObservedGeneration == tenant.Generation && !meta.IsStatusConditionTrue(tenant.Status.Conditions, managed.ConditionReconciling) {
		return false
	}
	return slices.ContainsFunc(namespaces, func(name string) bool {
		tried, _ := r.members.tried.Load(name)
		return tried != versionOf(tenant)
	})
}
