package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// maxCacheLag is how long we rely on our own last write while the watch has not yet shown it.
const maxCacheLag = time.Minute

// observation is the state of a target that a decision is based on.
type observation struct {
	// live is nil if the target is absent.
	live *watch.Object
	// object is the answer to a read. It is nil if the target is absent or no read was made.
	object metav1.Object
	// guessed is set if no read was made. The preconditions of the write then confirm the guess.
	guessed        bool
	conditionFalse bool
}

// step is a decision, with the observation that it was based on.
type step struct {
	plan.Step
	observation
	// vetted is set if the object's content was checked, because its marks may be
	// forged. The write may then land only on the resourceVersion that was checked.
	vetted bool
	// fitted, if set, is sent in place of the wanted content. It was made from the live
	// object, so the write may land only on the resourceVersion that was read.
	fitted map[string]any
}

// guess returns what the target most likely looks like, without a request. It reports false if it cannot tell.
func (w *write) guess() (*watch.Object, bool) {
	cached, watched := w.applier.targets.Lookup(w.entry.Target)
	switch {
	case w.object.Condition != nil:
		return nil, false
	case w.entry.State == ledger.Listed:
		return nil, cached.Object == nil && !w.entry.Failed()
	case w.entry.State != ledger.Held || !watched:
		return nil, false
	case watch.Before(cached.AsOf, w.entry.ResourceVersion):
		return w.asLastWritten(), w.applier.Clock.Since(w.entry.LastApply) < maxCacheLag && !w.entry.Failed()
	}
	return cached.Object, cached.Object != nil && cached.Object.UID == w.entry.UID
}

func (w *write) asLastWritten() *watch.Object {
	live := &watch.Object{
		UID:             w.entry.UID,
		ResourceVersion: w.entry.ResourceVersion,
		Managers:        []watch.Manager{{Name: w.entry.Manager, Fields: w.entry.Fields}},
	}
	claims := plan.ClaimsOn(w.applier.Ledger.OnTarget(w.entry.Target), live)
	live.Marks = plan.Marks(w.entry.Target, claims, nil, w.entry.Parent.Family)
	return live
}

// readAndDecide reads the target and evaluates the condition, which always needs the whole object.
func (w *write) readAndDecide(ctx context.Context, detail detail) (step, error) {
	condition := w.object.Condition
	if condition != nil || w.fits() {
		detail = wholeObject
	}
	object, err := w.endpoint.read(ctx, detail)
	if err != nil && condition != nil {
		err = fmt.Errorf("reading condition target: %w", err)
	}
	if err != nil {
		return step{}, err
	}
	seen := observation{object: object}
	if object != nil {
		seen.live = watch.Summarize(object)
	}
	if condition != nil {
		var content map[string]any
		if whole, exists := object.(*unstructured.Unstructured); exists {
			content = whole.Object
		}
		holds, err := condition.Holds(ctx, content, w.applier.Clock.Now().UTC())
		if err != nil {
			return step{}, err
		}
		seen.conditionFalse = !holds
	}
	return w.decideAndVet(ctx, seen)
}

// decide brings w.entry up to date with what was seen, and chooses the action.
func (w *write) decide(seen observation) (step, error) {
	w.seen = seen.live
	f := plan.Facts{Wanted: w.wanted, Live: seen.live, ConditionFalse: seen.conditionFalse, Own: plan.Settle(&w.entry, seen.live)}
	f.Wanted.Since = w.applier.Clock.Now().UTC()
	if w.entry.State == ledger.Listed {
		f.Own = plan.Recognize(f.Wanted, seen.live)
	}
	if f.Capsule, f.OwnedByCapsule = w.capsule, w.capsule.Owns(&w.entry, seen.live); f.OwnedByCapsule {
		f.Own = nil
	}
	last, now := w.entry, f.Wanted.Since
	losses := plan.CountLosses(&last, f, now)
	f.Written, f.Pausing, f.Wanted.Losses.Count = w.written(), now.Before(losses.RetryAt), losses.Count
	switch {
	case f.Own != nil:
		w.entry = *f.Own
		f.Own = new(w.entry)
	case f.Written:
		// The entry must outlast its object, even if another has taken the name.
	case seen.live != nil || w.entry.State == ledger.Intended:
		w.entry = w.listed()
	}
	// Keep the last outcome until there is a new one. Otherwise a retry would make the parent Ready for a moment.
	w.entry.Failure, w.entry.Skipped, w.entry.Losses = last.Failure, last.Skipped, losses
	f.Others = plan.ClaimsOn(w.others(), seen.live)
	decided, err := plan.Decide(f)
	return step{Step: decided, observation: seen}, err
}

// written reports whether the policy writes each content once, and this content has been written.
func (w *write) written() bool {
	return w.wanted.Policy.Once && w.entry.State == ledger.Held && w.entry.Written == w.wanted.Written
}

// others returns the target's entries, less the write's own.
func (w *write) others() []*ledger.Entry {
	id := w.wanted.ID()
	return slices.DeleteFunc(w.applier.Ledger.OnTarget(id.Target), func(e *ledger.Entry) bool { return e.ID() == id })
}
