package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// outcome is how the work on one slot ended.
type outcome struct {
	// problem is the load, render or boundary error of the iteration, if any.
	problem string
	// retry is set if anything is left to do.
	retry bool
	// recheck is when to come back even so, or zero.
	recheck time.Duration
}

// syncSlot brings one destination in line with a plan: select, load, render, apply, prune.
func (r *run) syncSlot(ctx context.Context, p *plan, slot ledger.Slot) outcome {
	if p.cordoned(slot) {
		return outcome{}
	}
	var result outcome
	if it := p.iterate(slot); it != nil {
		result = r.applyIteration(ctx, p, it)
	} else {
		r.session.Retain(slot, nil)
		result = r.retire(ctx, p, slot)
	}
	entries := r.reconciler.Applier.Ledger.InSlot(r.parent.UID, slot)
	result.retry = result.retry || result.problem != "" || slices.ContainsFunc(entries, (*ledger.Entry).Failed)
	return result
}

func (r *run) applyIteration(ctx context.Context, p *plan, it *replica.Iteration) outcome {
	w := &renderer{run: r, plan: p, it: it}
	parent, err := r.actAs(ctx, p.account.Username(), it.Namespace)
	if err == nil {
		err = r.reconciler.Applier.Sync(ctx, apply.Batch{
			Parent:         parent,
			Destination:    destinationOf(it),
			Render:         w.render,
			Retired:        func(slot ledger.Slot) bool { return p.iterate(slot) == nil && !p.cordoned(slot) },
			Frozen:         p.directory.Cordoned,
			NamespacedOnly: !r.parent.Global,
		})
	}
	r.session.Retain(destinationOf(it).Slot(), w.queries)
	if err != nil {
		return outcome{problem: fmt.Sprintf("%s: %v", it, err)}
	}
	return outcome{recheck: w.recheck}
}

// actAs returns the parent acting as an account, once that has its rights in a namespace.
func (r *run) actAs(ctx context.Context, username, namespace string) (apply.Parent, error) {
	parent := apply.Parent{Parent: r.parent, Identity: username}
	// A GlobalTenantResource may name an executor, but gives no reason to make one.
	if tenant, ok := r.reconciler.Accounts.ExecutorsTenant(username); ok && !r.parent.Global {
		return parent, r.reconciler.Executors.EnsureExecutor(ctx, tenant, namespace)
	}
	return parent, nil
}

// retire cleans up a destination that the plan no longer has.
func (r *run) retire(ctx context.Context, p *plan, slot ledger.Slot) outcome {
	if !p.deleting() && !p.fits(slot) && r.unsettled() {
		// The scope has changed, and the new iterations may yet turn out to produce these targets.
		return outcome{retry: true}
	}
	applier := r.reconciler.Applier
	byIdentity := map[string][]*ledger.Entry{}
	for _, entry := range applier.Ledger.InSlot(r.parent.UID, slot) {
		if !entry.Claims() {
			applier.Ledger.Delete(entry.ID())
		} else if p.deleting() || !p.directory.Cordoned(entry.Target.Namespace) {
			username := r.cleaner(p, entry)
			byIdentity[username] = append(byIdentity[username], entry)
		}
	}
	for username, entries := range byIdentity {
		// If the executor lacks its binding, the items will say so.
		parent, _ := r.actAs(ctx, username, slot.Namespace)
		r.abandonIfHopeless(ctx, p, applier.Prune(ctx, parent, entries))
	}
	return outcome{}
}

// cleaner is the parent's identity for ending a claim. A Tenant's executor has
// no rights outside that Tenant, so there it is the one that made the claim.
func (r *run) cleaner(p *plan, entry *ledger.Entry) string {
	username := p.account.Username()
	_, executor := r.reconciler.Accounts.ExecutorsTenant(username)
	if p.account.Name == "" || executor && !r.parent.Global && !p.InTenant(entry.Destination.Namespace) {
		return entry.Identity
	}
	return username
}

// abandonIfHopeless gives up the claims that were refused while the
// replication's own namespace is being deleted. Its account is going with that
// namespace, so waiting would hold the namespace for ever.
func (r *run) abandonIfHopeless(ctx context.Context, p *plan, failures map[*ledger.Entry]error) {
	home := p.directory.Namespace(r.parent.Namespace)
	if !p.deleting() || home == nil || home.DeletionTimestamp == nil {
		return
	}
	leftovers := r.reconciler.Applier.AbandonRefused(ctx, r.parent, failures)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leftovers.Insert(leftovers...)
}
