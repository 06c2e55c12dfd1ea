package replication

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// outcome is how the work on one slot ended.
type outcome struct {
	// problem is the error that kept the destination from being rendered, if any.
	problem string
	// note names a function that failed quietly, where that kept nothing from being pruned.
	note string
	// retry is set if anything is left to do.
	retry bool
	// recheck is when to render again even if nothing changes, or zero.
	recheck time.Duration
	// outdated is set if pruning was put off, because the slot is to be rendered again.
	outdated bool
	// plan is that of the revision that the destination was synced with, or nil if it was left alone.
	plan *plan
}

// syncSlot brings one destination in line with its revision of a plan: it applies, passes the gate, and prunes.
func (r *run) syncSlot(ctx context.Context, latest *plan, slot ledger.Slot) outcome {
	p := latest.at(slot)
	if p == nil || p.Cordoned(slot) {
		r.admit(latest, slot, nil)
		return outcome{}
	}
	result, drops := r.applySlot(ctx, p, slot)
	drops, wait := p.keepOrphansOfTenants(drops)
	drops, undecided := r.bequeath(ctx, p, drops)
	if undecided {
		wait = followUp
	}
	if wait > 0 {
		result.recheck = min(cmp.Or(result.recheck, wait), wait)
	}
	var current bool
	if !undecided {
		// The gate must go on counting what an undecided destination would delete, or it would let the others through.
		drops, current = r.admit(latest, slot, drops)
	}
	if len(drops) > 0 && p.staging != nil && r.reconciler.Ledger.Flush(ctx) != nil {
		// Unless the destination's revision is stored, a restart would create these objects again.
		return outcome{outdated: true}
	}
	r.pruneSlot(ctx, p, slot, drops)
	result.plan, result.outdated = p, !current
	result.retry = result.retry || slices.ContainsFunc(r.reconciler.Ledger.InSlot(r.parent.UID, slot), (*ledger.Entry).NeedsRetry)
	return result
}

// applySlot renders and applies one destination, and returns what it drops.
func (r *run) applySlot(ctx context.Context, p *plan, slot ledger.Slot) (outcome, []*ledger.Entry) {
	it := p.Iterate(slot)
	if it == nil {
		r.session.Retain(slot, nil)
		if !p.deleting() && !p.Fits(slot) && r.unsettled() {
			// The scope has changed, and a destination of the new scope may yet take over these targets.
			return outcome{retry: true}, nil
		}
		return outcome{}, p.retiring(slot)
	}
	w := p.renderer(it, r.session.Read)
	defer w.lease.Release()
	batch := p.batch(w)
	batch.Crowded = r.crowded
	before := r.reconciler.Ledger.InSlot(r.parent.UID, slot)
	var drops []*ledger.Entry
	err := r.ensureAccount(ctx, p, batch.Parent.Identity, it.Namespace)
	if err == nil {
		drops, err = r.reconciler.Applier.Apply(ctx, batch)
	}
	r.session.Retain(slot, w.queries)
	if err != nil {
		return outcome{problem: fmt.Sprintf("%s: %v", it, err), retry: true}, nil
	}
	var result outcome
	if swallowed := it.Swallowed(); swallowed != nil {
		if slices.ContainsFunc(drops, (*ledger.Entry).Claims) {
			return outcome{problem: fmt.Sprintf("%s: %s", it, swallowedMessage(swallowed)), recheck: w.recheck}, nil
		}
		result.note = swallowed.Error()
	}
	if len(drops) > 0 {
		drops = r.keepReplaced(slot, before, w.keepGenerated(drops))
	}
	result.recheck = w.recheck
	return result, drops
}

// ensureAccount gives a Tenant's executor its rights in a namespace. Other accounts need nothing.
func (r *run) ensureAccount(ctx context.Context, p *plan, username, namespace string) error {
	if tenant, ok := p.executorOf(username); ok {
		return r.reconciler.Executors.EnsureExecutor(ctx, tenant, namespace)
	}
	return nil
}

// pruneSlot ends the entries that have passed the gate.
func (r *run) pruneSlot(ctx context.Context, p *plan, slot ledger.Slot, drops []*ledger.Entry) {
	for username, entries := range p.byPruner(drops) {
		failures := r.pruneAs(ctx, p, slot, username, entries)
		// Each revision of a rollout has its own account, and one may lack the right to remove what another made.
		byMaker := map[string][]*ledger.Entry{}
		for entry, err := range failures {
			if p.object.Spec.Rollout != nil && apierrors.IsForbidden(err) && entry.Identity != "" && entry.Identity != username {
				byMaker[entry.Identity] = append(byMaker[entry.Identity], entry)
				delete(failures, entry)
			}
		}
		for maker, refused := range byMaker {
			maps.Copy(failures, r.pruneAs(ctx, p, slot, maker, refused))
		}
		r.abandonIfHopeless(ctx, p, failures)
	}
}

func (r *run) pruneAs(ctx context.Context, p *plan, slot ledger.Slot, username string, entries []*ledger.Entry) map[*ledger.Entry]error {
	if slices.ContainsFunc(entries, (*ledger.Entry).Claims) {
		// If the executor lacks its binding, the items will say so.
		_ = r.ensureAccount(ctx, p, username, slot.Namespace)
	}
	return r.reconciler.Applier.Prune(ctx, apply.Parent{Parent: r.parent, Identity: username, ToCapsule: p.handsBack()}, entries)
}

// abandonIfHopeless gives up the claims that could not be ended while the
// replication's own namespace is being deleted. Its account is deleted with that
// namespace, so waiting for the account would block the namespace for ever.
func (r *run) abandonIfHopeless(ctx context.Context, p *plan, failures map[*ledger.Entry]error) {
	home := r.reconciler.Directory.Namespace(r.parent.Namespace)
	if !p.deleting() || home == nil || home.DeletionTimestamp == nil {
		return
	}
	leftovers := r.reconciler.Applier.AbandonRefused(ctx, r.parent, failures)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leftovers.Insert(leftovers...)
}
