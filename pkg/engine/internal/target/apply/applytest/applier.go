// Package applytest has a stand-in for apply.Applier, so that the decisions of a
// reconciler can be tested without a cluster. It does no server-side apply.
package applytest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// Applier records claims in a ledger as if every write had succeeded, and logs what it was asked to do.
type Applier struct {
	Ledger *ledger.Ledger
	// Before, if set, runs ahead of each "apply", "dry-run" and "prune" of a
	// target. It may block, and an error makes that one fail. Set it before use.
	Before func(verb string, target ledger.Target, identity string) error
	// Verdict, if set, judges the objects for which the parent asks for a verdict.
	Verdict func(object apply.Object) *ledger.Health
	// Wake is the function that the reconciler passed to OnDrift.
	Wake func(ledger.Parent, ledger.Slot)

	mu  sync.Mutex
	log []string
}

// Take returns the successful actions since the last call, such as "apply ConfigMap web/note".
func (a *Applier) Take() (log []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	log, a.log = a.log, nil
	return log
}

func (a *Applier) do(verb string, target ledger.Target, identity string) error {
	if a.Before != nil {
		if err := a.Before(verb, target, identity); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.log = append(a.log, verb+" "+target.String())
	return nil
}

// Plan returns the entries that Apply would leave, and those that it would drop.
func (a *Applier) Plan(ctx context.Context, batch apply.Batch) (wanted, drops []*ledger.Entry, err error) {
	rendering, err := batch.Render(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	for _, object := range rendering.Objects {
		wanted = append(wanted, &ledger.Entry{
			Target: apply.TargetOf(object.Content), Version: "v1", Parent: batch.Parent.Parent, Manager: object.Manager, Origin: object.Origin,
			Destination: batch.Destination, Identity: batch.Parent.Identity, Until: batch.Parent.Until, Policy: object.Policy,
			State: ledger.Held, Created: true, UID: "uid", Since: a.since(apply.TargetOf(object.Content)), Content: fmt.Sprint(object.Content.Object),
		})
		if object.Health != nil && a.Verdict != nil {
			wanted[len(wanted)-1].Health = a.Verdict(object)
		}
	}
	drops = plan.Drops(a.Ledger.InSlot(batch.Parent.UID, batch.Destination.Slot()), wanted, nil)
	return wanted, slices.DeleteFunc(drops, func(entry *ledger.Entry) bool { return slices.Contains(rendering.Kept, entry.Target) }), nil
}

func (a *Applier) since(target ledger.Target) time.Time {
	for _, entry := range a.Ledger.OnTarget(target) {
		return entry.Since
	}
	return time.Now()
}

// Apply writes the objects that are new, changed or failed.
func (a *Applier) Apply(ctx context.Context, batch apply.Batch) ([]*ledger.Entry, error) {
	wanted, drops, err := a.Plan(ctx, batch)
	for _, entry := range wanted {
		old := a.Ledger.Get(entry.ID())
		if old != nil && old.Health != entry.Health {
			a.Ledger.Update(old.ID(), func(old *ledger.Entry) { old.Health = entry.Health })
			old = a.Ledger.Get(old.ID())
		}
		if old != nil && *old == *entry || batch.Frozen != nil && batch.Frozen(entry.Target.Namespace) {
			continue
		}
		if err := a.do("apply", entry.Target, entry.Identity); err != nil {
			if entry.Failure = (ledger.Failure{Stage: ledger.Applying, Cause: err.Error(), Lingering: apply.IsLingering(err)}); old == nil || !old.Claims() {
				entry.State = ledger.Listed
			}
		}
		a.Ledger.Put(*entry)
	}
	return drops, err
}

// DryRun records nothing in the ledger.
func (a *Applier) DryRun(ctx context.Context, batch apply.Batch) (errs []error) {
	wanted, _, err := a.Plan(ctx, batch)
	if err != nil {
		return []error{err}
	}
	for _, entry := range wanted {
		if err := a.do("dry-run", entry.Target, entry.Identity); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// Prune deletes entries from the ledger, or marks them as failed.
func (a *Applier) Prune(_ context.Context, parent apply.Parent, entries []*ledger.Entry) map[*ledger.Entry]error {
	failures := map[*ledger.Entry]error{}
	for _, entry := range entries {
		if entry.Claims() {
			if err := a.do("prune", entry.Target, parent.Identity); err != nil {
				failed := *entry
				failed.Failure, failures[entry] = ledger.Failure{Stage: ledger.Pruning, Cause: err.Error(), Lingering: apply.IsLingering(err)}, err
				a.Ledger.Put(failed)
				continue
			}
		}
		a.Ledger.Delete(entry.ID())
	}
	return failures
}

// AbandonRefused forgets the entries whose pruning was forbidden.
func (a *Applier) AbandonRefused(_ context.Context, _ ledger.Parent, failures map[*ledger.Entry]error) (leftovers []string) {
	for entry, err := range failures {
		if apierrors.IsForbidden(err) {
			a.Ledger.Delete(entry.ID())
			leftovers = append(leftovers, entry.Target.String())
		}
	}
	return leftovers
}

// Bequeath moves a claim to its heir.
func (a *Applier) Bequeath(_ context.Context, from apply.Parent, claim ledger.ID, heir ledger.Entry) bool {
	if own := a.Ledger.Get(heir.ID()); own != nil && own.Claims() || a.do("bequeath", claim.Target, from.Identity) != nil {
		return false
	}
	entry := *a.Ledger.Get(claim)
	entry.Parent, entry.Manager, entry.Content = heir.Parent, heir.Manager, ""
	a.Ledger.Replace([]ledger.ID{claim}, entry)
	return true
}

// Intact is true unless an entry has failed or has lost its content.
func (a *Applier) Intact(parent types.UID) bool {
	return !slices.ContainsFunc(a.Ledger.OfParent(parent), func(entry *ledger.Entry) bool { return entry.Failed() || entry.Content == "" })
}

// OnDrift sets Wake.
func (a *Applier) OnDrift(_ marks.Family, wake func(ledger.Parent, ledger.Slot)) { a.Wake = wake }

// UnlessOwnWrite takes no change for the parent's own.
func (*Applier) UnlessOwnWrite(_ ledger.Parent, _ ledger.Target, _ string, notify func()) { notify() }

// Prolong gives the parent's entries its end.
func (a *Applier) Prolong(_ context.Context, parent apply.Parent) error {
	for _, entry := range a.Ledger.OfParent(parent.UID) {
		a.Ledger.Update(entry.ID(), func(entry *ledger.Entry) { entry.Until = parent.Until })
	}
	return nil
}
