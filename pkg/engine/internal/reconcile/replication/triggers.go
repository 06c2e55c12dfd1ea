package replication

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

const byDependency = "dependency"

func (r *Reconciler) watch() error {
	r.Applier.OnDrift(marks.Replications, func(parent ledger.Parent, slot ledger.Slot) {
		if run := r.runOf(key{Namespace: parent.Namespace, Name: parent.Name}); run != nil {
			run.wake(slot)
		}
	})
	r.Directory.OnKnowledgeChange(r.queueAll)
	return errors.Join(
		indexDependencies(r.Namespaced), indexDependencies(r.Global),
		loop.OnChange(r.Namespaced, func(before, after *capsule.TenantResource) {
			r.replicationChanged(fromNamespaced(before), fromNamespaced(after))
		}),
		loop.OnChange(r.Global, func(before, after *capsule.GlobalTenantResource) {
			r.replicationChanged(fromGlobal(before), fromGlobal(after))
		}),
		loop.OnChange(r.Directory.NamespaceInformer, r.namespaceChanged),
		loop.OnChange(r.Directory.TenantInformer, r.tenantChanged),
		loop.OnChange(r.Directory.ConfigurationInformer, r.configurationChanged),
	)
}

func (r *Reconciler) replicationChanged(before, after *replication) {
	changed := cmp.Or(after, before).key()
	r.queue.Add(changed)
	if before != nil && after != nil && isReady(before) == isReady(after) && rollsOut(before) == rollsOut(after) {
		return
	}
	informer := r.Namespaced
	if changed.Namespace == "" {
		informer = r.Global
	}
	dependents, _ := informer.GetIndexer().ByIndex(byDependency, changed.String()) // The index exists.
	for _, dependent := range dependents {
		r.queue.Add(fromEither(dependent.(runtime.Object)).key())
	}
}

// indexDependencies keeps the cost of a change independent of the number of replications.
func indexDependencies(informer cache.SharedIndexInformer) error {
	if informer.GetIndexer().GetIndexers()[byDependency] != nil {
		return nil
	}
	return informer.AddIndexers(cache.Indexers{byDependency: func(object any) (names []string, _ error) {
		for _, name := range dependencies(fromEither(object.(runtime.Object))) {
			names = append(names, name.String())
		}
		return names, nil
	}})
}

func sameMetadata(a, b *metav1.ObjectMeta) bool {
	return a.UID == b.UID && a.Generation == b.Generation && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

func (r *Reconciler) namespaceChanged(before, after *corev1.Namespace) {
	both := before != nil && after != nil
	if both && sameMetadata(&before.ObjectMeta, &after.ObjectMeta) {
		return
	}
	r.directoryChanges.Add(1)
	namespace := cmp.Or(after, before)
	from, to := replica.TenantName(before), replica.TenantName(after)
	r.tenantValues.forget(from)
	r.tenantValues.forget(to)
	recordoned := both && (from != to || before.Labels[capsule.CordonedLabel] != after.Labels[capsule.CordonedLabel])
	for _, run := range r.allRuns() {
		if run.parent.Namespace == namespace.Name {
			r.queue.Add(run.key())
		}
		slots := []ledger.Slot{{Namespace: namespace.Name}, {Tenant: from}, {Tenant: to}}
		if recordoned {
			slots = append(slots, run.slotsWithoutNamespace()...)
		}
		p := run.snapshot().plan
		if p == nil {
			continue
		}
		switch {
		case p.Tenant == "" || from == to:
		case p.Tenant == from && both:
			// The TenantResource may have been reading from this namespace, and no longer can.
			slots = append(slots, run.session.Slots()...)
		case p.Tenant == to:
			// It may have been refused this namespace as a source.
			slots = append(slots, run.slotsWithProblems()...)
		}
		if p.Reselects(before, after) {
			// A change of selection counts even if the replication made it itself.
			run.wake(slots[0])
			slots = slots[1:]
		}
		run.wakeFor(ledger.Target{Kind: "Namespace", Name: namespace.Name}, namespace, slots)
	}
}

func (r *Reconciler) tenantChanged(before, after *capsule.Tenant) {
	tenant, both := cmp.Or(after, before), before != nil && after != nil
	statusOnly := both && sameMetadata(&before.ObjectMeta, &after.ObjectMeta)
	if !statusOnly {
		r.directoryChanges.Add(1)
	}
	newOwners := statusOnly && !equality.Semantic.DeepEqual(before.Status.Owners, after.Status.Owners)
	atMostSpaces := statusOnly && !newOwners && before.Status.State == after.Status.State &&
		slices.Equal(before.Status.Namespaces, after.Status.Namespaces) && equality.Semantic.DeepEqual(before.Status.Classes, after.Status.Classes)
	if atMostSpaces && equality.Semantic.DeepEqual(before.Status.Spaces, after.Status.Spaces) {
		return
	}
	if after != nil && after.DeletionTimestamp == nil {
		r.deletedTenants.Delete(tenant.Name)
	}
	if after == nil {
		r.tenantValues.forget(tenant.Name)
	}
	members := []ledger.Slot{{Tenant: tenant.Name}}
	for _, name := range r.Directory.Members(tenant.Name) {
		members = append(members, ledger.Slot{Namespace: name})
	}
	uncordoned := before != nil && before.Spec.Cordoned && (after == nil || !after.Spec.Cordoned || after.DeletionTimestamp != nil)
	for _, run := range r.allRuns() {
		if p := run.snapshot().plan; statusOnly && (p == nil || p.deleting() || atMostSpaces && !p.ReadsSpaces ||
			p.staging == nil && !p.ReadsStatus && (!newOwners || !p.ReadsRBAC)) {
			continue
		}
		if run.parent.Global || replica.TenantName(r.Directory.Namespace(run.parent.Namespace)) == tenant.Name {
			r.queue.Add(run.key())
		}
		slots := members
		if uncordoned {
			slots = slices.Concat(members, run.slotsWithoutNamespace())
		}
		run.wakeFor(ledger.Target{Group: capsule.SchemeGroupVersion.Group, Kind: "Tenant", Name: tenant.Name}, tenant, slots)
	}
}

// slotsWithoutNamespace returns the slots of a replication with scope Tenant or None. Their targets may be in any namespace.
func (r *run) slotsWithoutNamespace() []ledger.Slot {
	if p := r.snapshot().plan; p == nil || p.Fits(ledger.Slot{Namespace: metav1.NamespaceDefault}) {
		return nil
	}
	return r.knownSlots()
}

func (r *run) sourceChanged(change load.Change) {
	if change.Object == nil {
		r.wake(change.Slots...)
		return
	}
	kind := change.Resource.GroupKind()
	r.wakeFor(ledger.Target{Group: kind.Group, Kind: kind.Kind, Namespace: change.Object.Namespace, Name: change.Object.Name}, change.Object, change.Slots)
}

// wakeFor wakes slots because an object has changed, unless the replication changed it itself.
func (r *run) wakeFor(target ledger.Target, object metav1.Object, slots []ledger.Slot) {
	r.reconciler.Applier.UnlessOwnWrite(r.parent, target, object.GetResourceVersion(), func() {
		wrote := slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return marks.IsManagerOf(entry.Manager, r.parent.Namespace, r.parent.Name)
		})
		claims := slices.ContainsFunc(r.reconciler.Ledger.OnTarget(target), func(entry *ledger.Entry) bool { return entry.Parent.UID == r.parent.UID })
		// An object with our field manager and no claim left is one that we have just deleted.
		if !wrote || claims {
			r.wake(slots...)
		}
	})
}
