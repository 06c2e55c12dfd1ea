package replication

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/cache"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// prospect is what a replication is about to do, as other replications may see it.
type prospect struct {
	generation int64
	// plan is nil if that generation will claim nothing, for example because it is cordoned.
	plan *plan
}

// bequeath hands the objects that a replication would delete to others that are about to
// claim them, as happens when it is applied under a new name. It returns the remaining drops.
// If it is not yet known what another replication wants, it keeps all objects and reports that.
func (r *run) bequeath(ctx context.Context, p *plan, drops []*ledger.Entry) (remaining []*ledger.Entry, undecided bool) {
	first := slices.IndexFunc(drops, r.soleOwnerDeletes)
	if first < 0 || p.handsBack() {
		return drops, false
	}
	heirs, undecided := r.possibleHeirs(p)
	if undecided {
		return nil, true
	}
	from := drops[first].Destination
	for heir, next := range heirs {
		for _, slot := range []ledger.Slot{{Namespace: from.Namespace}, {Tenant: from.Tenant}, {Tenant: replica.NoTenant}} {
			for _, wanted := range heir.unclaimed(ctx, next, slot) {
				drops = slices.DeleteFunc(drops, func(entry *ledger.Entry) bool {
					owner := apply.Parent{Parent: r.parent, Identity: entry.Identity}
					handed := entry.Target == wanted.Target && r.soleOwnerDeletes(entry) && r.reconciler.Applier.Bequeath(ctx, owner, entry.ID(), *wanted)
					if handed {
						heir.wake(slot)
					}
					return handed
				})
			}
		}
	}
	return drops, false
}

// possibleHeirs returns the other replications that may take an object over. A TenantResource
// must run as the same account, or a tenant could keep alive what somebody else has revoked.
func (r *run) possibleHeirs(p *plan) (heirs map[*run]*plan, undecided bool) {
	heirs = map[*run]*plan{}
	for _, object := range r.reconciler.relatives(r.parent.Namespace) {
		if object.UID == r.parent.UID || object.DeletionTimestamp != nil {
			continue
		}
		var known *prospect
		other := r.reconciler.runOf(object.key())
		if other != nil && other.parent.UID == object.UID {
			known = other.prospect.Load()
		}
		switch {
		case known == nil || known.generation < object.Generation:
			return nil, true
		case known.plan != nil && (object.global() || known.plan.account == p.account):
			heirs[other] = known.plan
		}
	}
	return heirs, false
}

// relatives returns the global replications and, for a namespace, the TenantResources of its Tenant.
func (r *Reconciler) relatives(namespace string) (objects []*replication) {
	for _, object := range directory.List[capsule.GlobalTenantResource](r.Global) {
		objects = append(objects, fromGlobal(object))
	}
	if namespace == "" {
		return objects
	}
	for _, fellow := range r.Directory.Fellows(namespace) {
		// The generated informer always has this index.
		found, _ := r.Namespaced.GetIndexer().ByIndex(cache.NamespaceIndex, fellow)
		for _, object := range found {
			objects = append(objects, fromNamespaced(object.(*capsule.TenantResource)))
		}
	}
	return objects
}

// unclaimed returns what a destination wants, unless it is known to hold all of that already.
func (r *run) unclaimed(ctx context.Context, p *plan, slot ledger.Slot) []*ledger.Entry {
	it := p.Iterate(slot)
	if it == nil || p.Cordoned(slot) {
		return nil
	}
	r.mu.Lock()
	state := r.slots[slot]
	done := r.plan == p && state != nil && !state.queued && !state.running && state.failures == 0 && p.at(slot) == p
	r.mu.Unlock()
	if done {
		return nil
	}
	// A session of its own starts no watch, which would outlive the heir.
	session := load.NewSession(r.reconciler.Loader, nil, r.reconciler.Rendering.Sources, r.reconciler.Clock, nil)
	defer session.Close()
	w := p.renderer(it, session.Read)
	defer w.lease.Release()
	// A destination that cannot be rendered is not about to claim anything.
	wanted, _, _ := r.reconciler.Applier.Plan(ctx, p.batch(w))
	return wanted
}
