package apply

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// Prune returns the outcomes that Applier.Prune would have. An entry whose object has gone has none.
func (p *Previewer) Prune(ctx context.Context, parent Parent, entries []*ledger.Entry) []capsule.PreviewTarget {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry *ledger.Entry) bool { return !entry.Claims() })
	slices.SortFunc(entries, func(a, b *ledger.Entry) int {
		return cmp.Or(cmp.Compare(a.Target.String(), b.Target.String()), cmp.Compare(a.Manager, b.Manager))
	})
	ending := map[ledger.Target][]*ledger.Entry{}
	outcomes := make(map[*ledger.Entry]*capsule.PreviewTarget, len(entries))
	for _, entry := range entries {
		ending[entry.Target], outcomes[entry] = append(ending[entry.Target], entry), &capsule.PreviewTarget{}
	}
	inLanes(p.applier.Concurrency, entries, func(entry *ledger.Entry) string { return entry.Target.Namespace }, func(entry *ledger.Entry) {
		c := &cleanup{applier: p.applier, parent: parent, ending: slices.Concat(ending[entry.Target], p.retiring(entry))}
		outcome, err := p.tryEnd(ctx, c, entry)
		if err != nil && !kinds.IsNotServed(err) && !p.applier.namespaceEnding(ctx, entry.Target.Namespace) {
			outcome = capsule.PreviewTarget{Action: capsule.PreviewFail, Message: "pruning failed: " + c.describe(err)}
		} else if err != nil {
			return
		}
		*outcomes[entry] = located(outcome, entry)
	})
	var result []capsule.PreviewTarget
	for _, entry := range entries {
		if outcomes[entry].Action != "" {
			result = append(result, *outcomes[entry])
		}
	}
	return result
}

// retiring returns the parent's claims on an entry's target that other destinations would end in the
// same pass: all of a retired one, and those from an origin that the entry's own destination has dropped.
// Where that is in doubt, a preview had better show a deletion too many.
func (p *Previewer) retiring(entry *ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(p.applier.Ledger.OnTarget(entry.Target), func(other *ledger.Entry) bool {
		slot := other.Destination.Slot()
		dropped := other.Origin == entry.Origin && !p.options.Retired(entry.Destination.Slot()) && slot != entry.Destination.Slot()
		return other.Parent.UID != entry.Parent.UID || !dropped && !p.options.Retired(slot)
	})
}

func (p *Previewer) tryEnd(ctx context.Context, c *cleanup, entry *ledger.Entry) (outcome capsule.PreviewTarget, err error) {
	actions := map[action]capsule.PreviewAction{remove: capsule.PreviewDelete, release: capsule.PreviewRelease, orphan: capsule.PreviewOrphan}
	if why := p.options.Powerless(c.parent.Identity, entry.Target.Namespace); why != "" {
		return capsule.PreviewTarget{Action: actions[decideEnd(entry, c.staying(c.others(entry)))], Unchecked: true, Message: why}, nil
	}
	resource, err := p.applier.Kinds.ResolveAnyVersion(ctx, kindOf(entry))
	if err != nil {
		return outcome, err
	}
	if c.endpoint, err = p.applier.endpoint(c.parent.Identity, resource, entry.Target); err != nil {
		return outcome, err
	}
	object, err := c.endpoint.read(ctx)
	if err != nil || object == nil {
		return outcome, err
	}
	live := watch.Summarize(object)
	claim, others := settle(entry, live), claimsOn(c.others(entry), live)
	if claim == nil {
		return outcome, nil
	}
	end := decideEnd(claim, c.staying(others))
	switch outcome.Action = actions[end]; end {
	case remove:
		err = c.endpoint.unlessAbsent(c.endpoint.metadata().Delete(ctx, entry.Target.Name, metav1.DeleteOptions{
			DryRun: []string{metav1.DryRunAll}, Preconditions: &metav1.Preconditions{UID: &claim.UID},
		}))
	case release:
		released, err := c.endpoint.tryApply(ctx, c.nothing(claim), claim.Manager, false)
		if err != nil {
			return outcome, err
		}
		outcome.Diff = p.maskOn(entry, claim, others).diff(object, released)
	}
	return outcome, err
}
