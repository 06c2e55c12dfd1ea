package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

const (
	// createOnly is a resourceVersion that no object has. The cluster ignores
	// it for an absent object and answers 409 for one that exists.
	createOnly = "9223372036854775807"
	// maxCacheLag is how long a write is believed while the watch has not shown it.
	maxCacheLag = time.Minute
)

// errMoved means that the target is no longer in the state that a write was meant for.
var errMoved = errors.New("the object kept changing while it was being written")

// write brings one target in line with one wanted object.
type write struct {
	applier  *Applier
	object   Object
	endpoint endpoint
	// problem fails the write before any request.
	problem error
	// wanted is the entry that the object asks for.
	wanted ledger.Entry
	// entry is what the ledger holds once the write is over, however it ends.
	entry ledger.Entry
}

// observation is the state of a target that a decision is made on.
type observation struct {
	live *watch.Object
	// object is set if live was read just now. Otherwise live is a guess,
	// which the preconditions of the write confirm.
	object metav1.Object
	// guessed is set if no read was made.
	guessed  bool
	heldBack bool
}

// run returns errMoved if the object must be rendered again. Any other outcome is in the ledger.
func (w *write) run(ctx context.Context) error {
	a := w.applier
	if w.problem == nil {
		a.targets.Watch(ctx, w.endpoint.resource)
	}
	defer a.locks.lock(w.wanted.Target)()
	w.recall()
	err := w.problem
	if err == nil {
		err = w.converge(ctx)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && w.wanted.Destination.Namespace != "":
		// The destination is about to be dropped, and that is no failure.
		err = nil
	default:
		w.entry.Skipped = false
		w.entry.Failure = ledger.Failure{Stage: ledger.Applying, Cause: w.describe(err), Unserved: kinds.IsNotServed(err)}
	}
	a.Ledger.Put(w.entry)
	return err
}

// recall starts from what the ledger holds.
func (w *write) recall() {
	w.entry = w.listed()
	if stored := w.applier.Ledger.Get(w.wanted.ID()); stored != nil {
		w.entry = *stored
	}
}

func (w *write) listed() ledger.Entry {
	e := w.wanted
	return ledger.Entry{
		Target: e.Target, Version: e.Version, Parent: e.Parent, Manager: e.Manager,
		Destination: e.Destination, Origin: e.Origin, State: ledger.Listed,
	}
}

func (w *write) describe(err error) string {
	secrets := w.object.Secrets
	if IsSecret(w.object.Content) {
		secrets = append([]*unstructured.Unstructured{w.object.Content}, secrets...)
	}
	return Truncate(redact(err.Error(), secrets), maxCauseLength)
}

// guarded reports whether the content may land only on the state that it was made for.
func (w *write) guarded() bool { return w.object.Condition != nil || w.object.Basis != nil }

func (w *write) converge(ctx context.Context) error {
	if guess, ok := w.guess(); ok {
		if err := w.act(ctx, guess); !errors.Is(err, errMoved) {
			return err
		}
	}
	for attempt := 1; ; attempt++ {
		seen, err := w.observe(ctx)
		if err != nil {
			return err
		}
		if err := w.act(ctx, seen); !errors.Is(err, errMoved) || w.guarded() || attempt == maxAttempts {
			return err
		}
	}
}

// guess says what the target is most likely to look like, without a request.
func (w *write) guess() (observation, bool) {
	sighting, watched := w.applier.targets.Lookup(w.entry.Target)
	guess := observation{live: sighting.Object, guessed: true}
	switch {
	case w.object.Condition != nil:
		return guess, false
	case w.entry.State == ledger.Listed:
		return guess, guess.live == nil && !w.entry.Failed()
	case w.entry.State != ledger.Held || !watched:
		return guess, false
	case watch.Before(sighting.AsOf, w.entry.ResourceVersion):
		guess.live = w.asLastWritten()
		return guess, w.applier.Clock.Since(w.entry.LastApply) < maxCacheLag && !w.entry.Failed()
	}
	return guess, guess.live != nil && guess.live.UID == w.entry.UID
}

func (w *write) asLastWritten() *watch.Object {
	live := &watch.Object{
		UID:             w.entry.UID,
		ResourceVersion: w.entry.ResourceVersion,
		Managers:        []watch.Manager{{Name: w.entry.Manager, Fields: w.entry.Fields}},
	}
	claims := claimsOn(w.applier.Ledger.OnTarget(w.entry.Target), live)
	live.Marks = marksFor(w.entry.Target, claims, nil, w.entry.Parent.Family)
	return live
}

// observe reads the target, whole only if a condition needs it.
func (w *write) observe(ctx context.Context) (observation, error) {
	if w.object.Condition == nil {
		object, err := w.endpoint.readMetadata(ctx)
		if object == nil {
			return observation{}, err
		}
		return observation{object: object, live: watch.Summarize(object)}, nil
	}
	object, err := w.endpoint.read(ctx)
	if err != nil {
		return observation{}, fmt.Errorf("reading condition target: %w", err)
	}
	return w.examine(ctx, object)
}

// examine evaluates the condition, if any, on a whole object, which is nil if absent.
func (w *write) examine(ctx context.Context, object *unstructured.Unstructured) (observation, error) {
	var seen observation
	var content map[string]any
	if object != nil {
		seen, content = observation{object: object, live: watch.Summarize(object)}, object.Object
	}
	if w.object.Condition == nil {
		return seen, nil
	}
	holds, err := w.object.Condition.Holds(ctx, content, w.applier.Clock.Now().UTC())
	seen.heldBack = !holds
	return seen, err
}

// facts also settles the entry against what was seen.
func (w *write) facts(seen observation) facts {
	f := facts{wanted: w.wanted, live: seen.live, heldBack: seen.heldBack, own: settle(&w.entry, seen.live)}
	f.wanted.Since = w.applier.Clock.Now().UTC()
	if f.own == nil && w.entry.State == ledger.Listed && seen.live != nil &&
		seen.live.Fields(w.wanted.Manager) != "" && ownMarks(w.wanted.Target, seen.live)[marks.MarkManagedBy] != "" {
		// Our manager and marks are there and the ledger does not know: the store was lost, or Capsule wrote them.
		f.own = rebuilt(f.wanted, seen.live)
	}
	last := w.entry
	switch {
	case f.own != nil:
		w.entry = *f.own
		f.own = new(w.entry)
	case seen.live != nil || w.entry.State == ledger.Intended:
		w.entry = w.listed()
	}
	// The last outcome stands until there is a new one, or a retry would make the parent ready for a moment.
	w.entry.Failure, w.entry.Skipped = last.Failure, last.Skipped
	id := w.wanted.ID()
	others := slices.DeleteFunc(w.applier.Ledger.OnTarget(id.Target), func(e *ledger.Entry) bool { return e.ID() == id })
	f.others = claimsOn(others, seen.live)
	return f
}

func (w *write) act(ctx context.Context, seen observation) error {
	f := w.facts(seen)
	v, err := decide(f)
	// A guess is good enough to do nothing, or for the plain write of a sole claim.
	if seen.guessed && v.action != unchanged && (err != nil || w.guarded() || len(f.others) > 0) {
		return errMoved
	}
	if err != nil {
		return err
	}
	switch v.action {
	case skip:
		w.entry = w.listed()
		w.entry.Skipped = true
		return nil
	case unchanged:
		w.entry = v.claim
		return nil
	case retain:
		return w.retain(ctx, seen, f, v)
	}
	if w.object.Basis != nil && !w.object.Basis(seen.object) {
		return errMoved
	}
	return w.apply(ctx, seen, f, v)
}

func (w *write) retain(ctx context.Context, seen observation, f facts, v verdict) error {
	v.claim.Content, v.claim.Skipped = f.own.Content, true
	object, err := w.endpoint.amend(ctx, seen.object, remarked(v.claim, f.others))
	if err != nil {
		return err
	}
	if object != nil && object.GetResourceVersion() != seen.live.ResourceVersion {
		v.claim.ResourceVersion = object.GetResourceVersion()
	}
	w.entry = v.claim
	return nil
}

func remarked(claim ledger.Entry, others []*ledger.Entry) amendment {
	return amendment{marks: func(live *watch.Object) marks.Set {
		return marksFor(claim.Target, append(slices.Clip(others), &claim), live, claim.Parent.Family)
	}}
}

func (w *write) apply(ctx context.Context, seen observation, f facts, v verdict) error {
	before := w.entry
	if err := w.intend(ctx, f, v); err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: v.claim.Manager, Force: &v.claim.Policy.Force}
	object, err := w.endpoint.apply(ctx, w.body(seen, v), options)
	if err != nil {
		if refused(err) {
			w.entry = before
		}
		return w.explain(ctx, err, seen, f, v)
	}
	if f.own == nil || f.own.LastApply.IsZero() || object.GetResourceVersion() != seen.live.ResourceVersion {
		v.claim.LastApply = w.applier.Clock.Now().UTC()
	}
	w.confirm(v.claim, object)
	amended, err := w.endpoint.amend(ctx, object, remarked(w.entry, f.others))
	if amended != nil && amended != object {
		w.confirm(v.claim, amended)
	}
	return err
}

// intend makes it durable that a write may have landed, before it can.
func (w *write) intend(ctx context.Context, f facts, v verdict) error {
	if f.own == nil {
		intent := v.claim
		intent.State, intent.UID, intent.Failure, intent.Skipped = ledger.Intended, "", w.entry.Failure, w.entry.Skipped
		w.entry = intent
	}
	w.entry.Content = ""
	w.applier.Ledger.Put(w.entry)
	return w.applier.Ledger.Flush(ctx)
}

func (w *write) confirm(claim ledger.Entry, object metav1.Object) {
	claim.UID, claim.ResourceVersion = object.GetUID(), object.GetResourceVersion()
	claim.Fields = watch.Summarize(object).Fields(claim.Manager)
	w.entry = claim
}

func (w *write) body(seen observation, v verdict) map[string]any {
	sent := v.marks
	if seen.object != nil {
		// Marks must never conflict. One that has to change is sent as it is, and patched afterwards.
		for i, value := range seen.live.Marks {
			if value != "" && sent[i] != "" {
				sent[i] = value
			}
		}
	}
	sent[marks.MarkLegacyCreatedBy] = ""
	if v.claim.Parent.Family != marks.Permits {
		sent[marks.MarkAppManagedBy] = ""
	}
	if !v.claim.Created || v.claim.MemberOf == "" {
		sent.SetTenant("")
	}
	preconditions := map[string]any{"resourceVersion": createOnly}
	if seen.live != nil {
		preconditions = map[string]any{"uid": seen.live.UID}
		if w.guarded() {
			preconditions["resourceVersion"] = seen.live.ResourceVersion
		}
	}
	return withMetadata(w.object.Content.Object, sent, preconditions)
}

// explain turns a failed apply into errMoved if another look at the target may help.
func (w *write) explain(ctx context.Context, err error, seen observation, f facts, v verdict) error {
	if moved(err) || apierrors.IsConflict(err) && (seen.guessed || v.action == create) {
		return errMoved
	}
	if !w.mustRecreate(ctx, err, f, v) {
		return err
	}
	return w.recreate(ctx)
}

// mustRecreate reports whether a refused update has changed an immutable field, and its policy allows a
// new object. It has if it is invalid while the same content could be created.
func (w *write) mustRecreate(ctx context.Context, err error, f facts, v verdict) bool {
	recreatable := v.claim.Policy.Recreate && f.own != nil && f.own.Created && len(f.others) == 0
	return recreatable && len(invalidFields(err)) > 0 && w.endpoint.couldCreate(ctx, withMetadata(w.object.Content.Object, v.marks, nil))
}

// recreate does not render or evaluate again, since the content and the
// condition may rest on the very object that it deletes.
func (w *write) recreate(ctx context.Context) error {
	gone, err := w.endpoint.delete(ctx, w.entry.UID)
	if err != nil {
		return fmt.Errorf("delete in order to recreate: %w", err)
	}
	if !gone {
		return errBeingDeleted
	}
	var absent observation
	f := w.facts(absent)
	v, err := decide(f)
	if err != nil {
		return err
	}
	return w.apply(ctx, absent, f, v)
}
