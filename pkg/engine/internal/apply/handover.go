package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// handOver moves the parent's claims to the managers that now produce their
// targets. Manager names hold list positions, so they change when blocks move.
func (a *Applier) handOver(ctx context.Context, batch Batch, writes []*write) {
	for target, writes := range writesByTarget(writes) {
		if err := a.handOverTarget(ctx, batch, target, writes); err != nil {
			for _, w := range writes {
				w.problem = fmt.Errorf("hand the object over to its new origin: %w", err)
			}
		}
	}
}

// writesByTarget leaves out the writes of kinds that are not served.
func writesByTarget(writes []*write) map[ledger.Target][]*write {
	byTarget := map[ledger.Target][]*write{}
	for _, w := range writes {
		if w.endpoint.resource.Kind != "" {
			byTarget[w.wanted.Target] = append(byTarget[w.wanted.Target], w)
		}
	}
	return byTarget
}

func (a *Applier) handOverTarget(ctx context.Context, batch Batch, target ledger.Target, writes []*write) error {
	defer a.locks.lock(target)()
	endpoint := writes[0].endpoint
	if err := a.finishHandOver(ctx, endpoint, batch.Parent); err != nil {
		return err
	}
	var old []ledger.ID
	var renamed []ledger.Entry
	for from, to := range a.moves(batch, target, writes) {
		entry := *from
		entry.Formerly, entry.Manager, entry.Origin, entry.Destination = from.Manager, to.Manager, to.Origin, to.Destination
		old, renamed = append(old, from.ID()), append(renamed, entry)
	}
	if len(renamed) == 0 {
		return nil
	}
	a.Ledger.Replace(old, renamed...)
	if err := a.Ledger.Flush(ctx); err != nil {
		return err
	}
	return a.finishHandOver(ctx, endpoint, batch.Parent)
}

// moves returns the successors of the claims on a target that a batch may take.
func (a *Applier) moves(batch Batch, target ledger.Target, writes []*write) map[*ledger.Entry]*ledger.Entry {
	held := slices.DeleteFunc(a.Ledger.OnTarget(target), func(entry *ledger.Entry) bool {
		slot := entry.Destination.Slot()
		return entry.Parent.UID != batch.Parent.UID || !entry.Claims() ||
			slot != batch.Destination.Slot() && (batch.Retired == nil || !batch.Retired(slot))
	})
	wanted := make([]*ledger.Entry, len(writes))
	for i, w := range writes {
		wanted[i] = &w.wanted
	}
	return successors(held, wanted)
}

// successors maps each claim that must change its manager to the entry whose name it takes.
func successors(held, wanted []*ledger.Entry) map[*ledger.Entry]*ledger.Entry {
	held = slices.SortedFunc(slices.Values(held), func(a, b *ledger.Entry) int { return cmp.Compare(a.Manager, b.Manager) })
	pairs := map[*ledger.Entry]*ledger.Entry{}
	taken := map[string]bool{}
	for _, alike := range []func(claim, want *ledger.Entry) bool{
		func(claim, want *ledger.Entry) bool {
			return claim.Content == want.Content && claim.Manager == want.Manager
		},
		func(claim, want *ledger.Entry) bool { return claim.Content == want.Content },
		func(claim, want *ledger.Entry) bool { return claim.Manager == want.Manager },
		func(_, _ *ledger.Entry) bool { return true },
	} {
		for _, claim := range held {
			for _, want := range wanted {
				if pairs[claim] == nil && !taken[want.Manager] && alike(claim, want) {
					pairs[claim], taken[want.Manager] = want, true
				}
			}
		}
	}
	// A claim that ends while a survivor takes its name gets one that was given up, to be cleaned up under.
	var vacated, displaced []*ledger.Entry
	for _, claim := range held {
		switch {
		case pairs[claim] != nil && !taken[claim.Manager]:
			vacated = append(vacated, claim)
		case pairs[claim] == nil && taken[claim.Manager]:
			displaced = append(displaced, claim)
		}
	}
	for i, claim := range displaced {
		pairs[claim] = vacated[i]
	}
	for claim, want := range pairs {
		if claim.Manager == want.Manager {
			delete(pairs, claim)
		}
	}
	return pairs
}

// finishHandOver renames, on the object, the managers that the ledger has
// already renamed. It is safe to repeat after a crash.
func (a *Applier) finishHandOver(ctx context.Context, endpoint endpoint, parent Parent) error {
	pending := slices.DeleteFunc(a.Ledger.OnTarget(endpoint.target), func(entry *ledger.Entry) bool {
		return entry.Parent.UID != parent.UID || entry.Formerly == ""
	})
	if len(pending) == 0 {
		return nil
	}
	object, err := endpoint.readMetadata(ctx)
	if object != nil {
		object, err = endpoint.amend(ctx, object, amendment{managers: func(live *watch.Object) map[string]string {
			return renames(pending, live)
		}})
	}
	if err != nil {
		return err
	}
	finished := make([]ledger.Entry, len(pending))
	for i, entry := range pending {
		finished[i] = *entry
		finished[i].Formerly = ""
		if object != nil && object.GetUID() == entry.UID && watch.Summarize(object).Fields(entry.Manager) == entry.Fields {
			finished[i].ResourceVersion = object.GetResourceVersion()
		}
	}
	a.Ledger.Replace(nil, finished...)
	return nil
}

// renames is empty if the object shows that they have been made already.
func renames(pending []*ledger.Entry, live *watch.Object) map[string]string {
	names := map[string]string{}
	isNew := map[string]bool{}
	for _, entry := range pending {
		if entry.UID == "" || entry.UID == live.UID {
			names[entry.Formerly], isNew[entry.Manager] = entry.Manager, true
		}
	}
	swapsOnly, oldNamesGone, fieldsMoved := true, true, true
	for _, entry := range pending {
		if !isNew[entry.Formerly] {
			swapsOnly = false
			oldNamesGone = oldNamesGone && live.Fields(entry.Formerly) == ""
		}
		fieldsMoved = fieldsMoved && live.Fields(entry.Manager) == entry.Fields
	}
	if swapsOnly && fieldsMoved || !swapsOnly && oldNamesGone {
		return nil
	}
	return names
}
