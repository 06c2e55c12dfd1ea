package tenant

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const (
	// cleanupPoll is how often to check whether a namespace that has left the Tenant still needs the executor's
	// RoleBinding.
	cleanupPoll = 500 * time.Millisecond
	// cleanupGrace is how long that RoleBinding is kept after an unfinished cleanup last asked for it.
	cleanupGrace = 10 * time.Second
	// propagationTimeout bounds the wait for a new binding to reach the cluster's authorizer.
	propagationTimeout = 2 * time.Second
)

// executor is the in-memory state of one Tenant's executor: the ServiceAccount that its TenantResources run as
// when they name none. In the ledger, each of the executor's RoleBindings is in the slot of its namespace, and
// the ServiceAccount is in the empty slot.
type executor struct {
	// provisioning is held while the ServiceAccount and RoleBindings are written.
	provisioning sync.Mutex
	// ready is the set of slots whose object has been applied and can be used.
	ready sync.Map
	// cleanups maps the slot of a namespace outside the Tenant to the time when a cleanup last needed the
	// RoleBinding there.
	cleanups sync.Map
}

type executors struct{ byTenant sync.Map }

func (e *executors) get(tenant string) *executor {
	value, _ := e.byTenant.LoadOrStore(tenant, &executor{})
	return value.(*executor)
}

// parentOf returns the ledger parent of a Tenant's executor. Like the executor's name, it depends only on the
// Tenant's name, so a recreated Tenant has the same parent.
func parentOf(tenant string) apply.Parent {
	return apply.Parent{
		Parent:   ledger.Parent{Kind: "Tenant", Name: tenant, UID: types.UID("tenant:" + tenant), Family: marks.Tenants, Global: true},
		Identity: identity.Server,
	}
}

// EnsureExecutor returns once a Tenant's executor can work in a namespace. It creates the ServiceAccount and its
// RoleBindings on first use.
func (r *Reconciler) EnsureExecutor(ctx context.Context, tenant, namespace string) error {
	slot := ledger.Slot{Namespace: namespace}
	state := r.executors.get(tenant)
	if r.Directory.MemberOf(namespace) != tenant {
		state.cleanups.Store(slot, r.Clock.Now())
	}
	if _, ok := state.ready.Load(slot); ok {
		return nil
	}
	r.provision(ctx, tenant)
	r.queue.Add(tenant)
	return failureOf(r.Ledger.InSlot(parentOf(tenant).UID, slot))
}

// maintainExecutor updates an existing executor to match its Tenant. It does not create one.
func (r *Reconciler) maintainExecutor(ctx context.Context, tenant string) error {
	parent := parentOf(tenant)
	if len(r.Ledger.Slots(parent.UID)) == 0 || !r.knows(tenant) {
		return nil
	}
	r.provision(ctx, tenant)
	return failureOf(r.Ledger.OfParent(parent.UID))
}

func failureOf(entries []*ledger.Entry) error {
	for _, item := range ledger.Items(entries) {
		if item.Failed() {
			return fmt.Errorf("%s %s/%s: %s", item.Kind, item.Namespace, item.Name, item.Status.Message)
		}
	}
	return nil
}

func (r *Reconciler) provision(ctx context.Context, tenant string) {
	state, parent := r.executors.get(tenant), parentOf(tenant)
	state.provisioning.Lock()
	defer state.provisioning.Unlock()
	ctx = fair.NewContext(ctx, fair.Share{Owner: owner, Lane: "executor " + tenant})

	wanted := r.wantedSlots(tenant)
	slots := wanted
	if r.knows(tenant) {
		slots = wanted.Union(sets.New(r.Ledger.Slots(parent.UID)...))
	}
	var placed sync.Map
	var group errgroup.Group
	group.SetLimit(r.Concurrency)
	for slot := range slots {
		if _, ready := state.ready.Load(slot); ready && wanted.Has(slot) {
			continue
		}
		state.ready.Delete(slot)
		group.Go(func() error {
			if !wanted.Has(slot) {
				r.Applier.Prune(ctx, parent, r.Ledger.InSlot(parent.UID, slot))
			} else if r.place(ctx, tenant, slot) {
				placed.Store(slot, true)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the ledger.
	// Slots become ready only after all have been applied, because a TenantResource in one namespace may read
	// from any other.
	placed.Range(func(slot, _ any) bool {
		state.ready.Store(slot, true)
		return true
	})
}

// wantedSlots returns a slot for each namespace that needs a RoleBinding. If there is any, it adds the empty
// slot for the ServiceAccount.
func (r *Reconciler) wantedSlots(tenant string) sets.Set[ledger.Slot] {
	members := sets.New[ledger.Slot]()
	if r.Directory.ActiveTenant(tenant) != nil {
		for _, name := range r.Directory.Members(tenant) {
			members.Insert(ledger.Slot{Namespace: name})
		}
	}
	cleaning := r.cleaningSlots(tenant, members)
	if cleaning.Len() > 0 {
		r.queue.AddAfter(tenant, cleanupPoll)
	}
	wanted := sets.New[ledger.Slot]()
	for slot := range members.Union(cleaning) {
		if namespace := r.Directory.Namespace(slot.Namespace); namespace != nil && namespace.DeletionTimestamp == nil {
			wanted.Insert(slot, ledger.Slot{})
		}
	}
	return wanted
}

// cleaningSlots returns the namespaces that have left the Tenant but keep their RoleBinding, so that the
// executor can delete what it created there. If a cordon or a dependency delays that cleanup, the RoleBinding is
// removed after cleanupGrace and created again when the cleanup runs.
func (r *Reconciler) cleaningSlots(tenant string, members sets.Set[ledger.Slot]) sets.Set[ledger.Slot] {
	state, now := r.executors.get(tenant), r.Clock.Now()
	owed := r.claimedOutside(tenant, members)
	for slot := range owed {
		if len(r.Ledger.InSlot(parentOf(tenant).UID, slot)) > 0 {
			state.cleanups.LoadOrStore(slot, now)
		}
	}
	cleaning := sets.New[ledger.Slot]()
	for key, since := range state.cleanups.Range {
		if slot := key.(ledger.Slot); !owed.Has(slot) {
			state.cleanups.CompareAndDelete(slot, since)
		} else if now.Sub(since.(time.Time)) < cleanupGrace {
			cleaning.Insert(slot)
		}
	}
	return cleaning
}

// claimedOutside returns the namespaces outside the Tenant that still have objects which the executor applied
// for a TenantResource.
func (r *Reconciler) claimedOutside(tenant string, members sets.Set[ledger.Slot]) sets.Set[ledger.Slot] {
	username, book := r.Accounts.TenantExecutor(tenant).Username(), r.Ledger
	executors := func(entry *ledger.Entry) bool { return entry.Claims() && entry.Identity == username }
	claimed := sets.New[ledger.Slot]()
	for _, parent := range book.Parents() {
		if parent.Global || parent.Family != marks.Replications {
			continue
		}
		for _, slot := range book.Slots(parent.UID) {
			if !members.Has(slot) && slices.ContainsFunc(book.InSlot(parent.UID, slot), executors) {
				claimed.Insert(slot)
			}
		}
	}
	return claimed
}

// place applies the slot's ServiceAccount or RoleBinding, and reports whether that succeeded.
func (r *Reconciler) place(ctx context.Context, tenant string, slot ledger.Slot) bool {
	parent, book := parentOf(tenant), r.Ledger
	before := book.InSlot(parent.UID, slot)
	err := r.applyAndPrune(ctx, apply.Batch{
		Parent:      parent,
		Destination: ledger.Destination(slot),
		Render: func(context.Context, bool) (apply.Rendering, error) {
			object, err := ownObject(tenant, r.executorObject(tenant, slot))
			return apply.Rendering{Objects: []apply.Object{object}}, err
		},
	})
	after := book.InSlot(parent.UID, slot)
	if err != nil || failureOf(after) != nil {
		return false
	}
	if slot.Namespace != "" && !slices.Equal(before, after) {
		r.awaitBinding(ctx, tenant, slot.Namespace)
	}
	return true
}

func (r *Reconciler) executorObject(tenant string, slot ledger.Slot) runtime.Object {
	executor := r.Accounts.TenantExecutor(tenant)
	if slot.Namespace == "" {
		return &corev1.ServiceAccount{
			TypeMeta:                     metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"},
			ObjectMeta:                   metav1.ObjectMeta{Namespace: executor.Namespace, Name: executor.Name},
			AutomountServiceAccountToken: new(false),
		}
	}
	return roleBinding(slot.Namespace, executor.Name, capsule.AdminRole,
		[]rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: executor.Namespace, Name: executor.Name}})
}

// awaitBinding waits for the authorizer to see a new RoleBinding. Otherwise a TenantResource's first sync could
// fail with a spurious Forbidden.
func (r *Reconciler) awaitBinding(ctx context.Context, tenant, namespace string) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               r.Accounts.TenantExecutor(tenant).Username(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "patch", Resource: "configmaps"},
	}}
	// If the wait times out, the TenantResource's sync goes ahead and reports any error itself.
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, propagationTimeout, true, func(ctx context.Context) (bool, error) {
		answer, err := r.Reviews.Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
}
