package replication

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	targetplan "github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// This file holds the reasons why an object that a destination drops is not pruned yet.

// graceLeft is how much longer the objects stay that were made from something that was deleted.
func (p *plan) graceLeft(since time.Time) time.Duration {
	grace := load.MaxGrace
	if period := p.object.Spec.ResyncPeriod.Value(); period > 0 {
		grace = min(grace, period)
	}
	return grace - p.reconciler.Clock.Since(since)
}

// spare keeps what was made from an object that was deleted a moment ago, since it may be created again.
func (w *renderer) spare(request replica.Request, query load.Query, absence load.Absence) {
	left := w.plan.graceLeft(absence.Since)
	switch {
	case left <= 0:
	case request.Copy != nil:
		as := cmp.Or(request.Copy.As, &capsule.Reshape{})
		target := ledger.Target{Group: query.Resource.GroupKind().Group, Kind: cmp.Or(as.Kind, query.Resource.Kind), Namespace: w.it.Namespace, Name: cmp.Or(as.Name, absence.Name)}
		if w.lists(target) {
			w.rendering.Kept = append(w.rendering.Kept, target)
			w.recheckWithin(left)
		}
	case absence.Seen || w.plan.resumed:
		for i := range w.plan.object.Spec.Resources {
			if &w.plan.object.Spec.Resources[i] == request.Block {
				w.spared, w.sparedFor = append(w.spared, fmt.Sprintf("%d/generator-", i)), min(cmp.Or(w.sparedFor, left), left)
			}
		}
	}
}

// keepGenerated leaves out of drops what generators made from a context object that was just deleted.
func (w *renderer) keepGenerated(drops []*ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(drops, func(entry *ledger.Entry) bool {
		stays := entry.Claims() && slices.ContainsFunc(w.spared, func(origin string) bool { return strings.HasPrefix(entry.Origin, origin) })
		if stays {
			w.recheckWithin(w.sparedFor)
		}
		return stays
	})
}

// keepOrphansOfTenants leaves out of drops what was made for a Tenant that was just deleted. That
// is not so for bindings, which are access, nor for a namespace that has left the Tenant, nor for
// a TenantResource, whose authority ends with its Tenant. It also returns when to look again.
func (p *plan) keepOrphansOfTenants(drops []*ledger.Entry) (_ []*ledger.Entry, recheck time.Duration) {
	if p.deleting() || !p.parent.Global {
		return drops, 0
	}
	tenants := p.reconciler.Directory
	drops = slices.DeleteFunc(drops, func(entry *ledger.Entry) bool {
		tenant, namespace := entry.Destination.Tenant, entry.Destination.Namespace
		if !entry.Claims() || targetplan.IsBinding(entry.Target) || tenant == replica.NoTenant || tenants.ActiveTenant(tenant) != nil ||
			namespace != "" && (!p.reconciler.live(namespace) || replica.TenantName(tenants.Namespace(namespace)) != tenant) {
			return false
		}
		since, _ := p.reconciler.deletedTenants.LoadOrStore(tenant, p.reconciler.Clock.Now())
		left := p.graceLeft(since.(time.Time))
		recheck = max(recheck, left)
		return left > 0
	})
	return drops, recheck
}

// keepReplaced leaves out of drops the objects that may have been renamed, while the new object
// fails. before holds the destination's entries from before it was applied.
func (r *run) keepReplaced(slot ledger.Slot, before, drops []*ledger.Entry) []*ledger.Entry {
	book, failing := r.reconciler.Ledger, map[schema.GroupKind]bool{}
	for _, entry := range book.InSlot(r.parent.UID, slot) {
		if entry.State != ledger.Held && entry.Failure.Stage == ledger.Applying && !slices.Contains(drops, entry) {
			kind := entry.Target.GroupKind()
			failing[kind] = failing[kind] || !slices.ContainsFunc(before, func(old *ledger.Entry) bool { return old.Target == entry.Target })
		}
	}
	return slices.DeleteFunc(drops, func(entry *ledger.Entry) bool {
		stays := replaced(entry, failing)
		if stays && targetplan.IsBinding(entry.Target) {
			book.Update(entry.ID(), func(entry *ledger.Entry) { entry.Superseded = true })
		}
		return stays
	})
}

// replaced reports whether a dropped object stays. failing holds the kinds of which a new object
// fails, and says whether one was added just now. A binding stays only if it was dropped by the
// change that added the new one, so that an older failure never delays a revocation.
func replaced(entry *ledger.Entry, failing map[schema.GroupKind]bool) bool {
	justAdded, fails := failing[entry.Target.GroupKind()]
	return fails && entry.State == ledger.Held && entry.Failure.Stage != ledger.Pruning && (justAdded || entry.Superseded || !targetplan.IsBinding(entry.Target))
}

func swallowedMessage(err error) string {
	return fmt.Sprintf("%v, %s", err, replica.SwallowedEffect)
}
