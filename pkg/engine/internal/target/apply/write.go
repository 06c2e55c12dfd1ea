package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/text"
	"github.com/tenure-k8s/tenure/pkg/engine/clean"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
)

const (
	// createOnly is a resourceVersion that no object has. The API server ignores
	// it if the object is absent, and answers 409 if the object exists.
	createOnly = "9223372036854775807"
	// maxCauseLength bounds the error message that an entry keeps.
	maxCauseLength = 1024
)

// errMoved means that the target is no longer in the state that a write was meant for.
var errMoved = errors.New("the object kept changing while it was being written")

// write brings one target in line with one wanted object.
type write struct {
	applier  *Applier
	object   Object
	endpoint endpoint
	capsule  plan.Capsule
	// crowded is the batch's, and may be nil.
	crowded func() bool
	// problem fails the write before any request.
	problem error
	// wanted is the entry that the object asks for.
	wanted ledger.Entry
	// entry is what the ledger holds once the write is over, however it ends.
	entry ledger.Entry
	// seen is the live state that the last decision was based on, and answer is what the last apply returned. Either may be nil.
	seen   *watch.Object
	answer metav1.Object
}

// run writes the target and records the outcome in the ledger. It returns errMoved
// if the object must be rendered again.
func (w *write) run(ctx context.Context) error {
	a := w.applier
	if w.problem == nil {
		a.targets.Watch(ctx, w.endpoint.resource)
		if last := a.Ledger.Get(w.wanted.ID()); last != nil && last.Content == w.wanted.Content && !last.Failed() {
			// Nothing is likely to be needed, so there is no hurry.
			a.targets.AwaitList(ctx, w.endpoint.resource.GroupKind())
		}
	}
	defer a.locks.lock(w.wanted.Target)()
	w.recall()
	before := w.entry
	err := w.problem
	if err == nil {
		err = w.converge(ctx)
	}
	if err == nil && plan.ShortLived(&w.entry) {
		err = plan.ErrShortLived
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && w.wanted.Destination.Namespace != "":
		// The namespace is being deleted, which is no failure of the parent.
		err = nil
	default:
		w.entry.Skipped = false
		w.entry.Failure = ledger.Failure{Stage: ledger.Applying, Cause: w.describe(err), Unserved: kinds.IsNotServed(err), Lingering: IsLingering(err)}
	}
	if w.entry.Health = before.Health; err == nil || w.answer != nil {
		w.entry.Health = w.judge(ctx, before)
	}
	a.Ledger.Put(w.entry)
	if w.entry.Written != before.Written && err == nil {
		// Until this is stored, a crash could have the object written a second time.
		return a.Ledger.Flush(ctx)
	}
	return err
}

// recall loads the entry from the ledger, or starts a new one.
func (w *write) recall() {
	w.entry = w.listed()
	if stored := w.applier.Ledger.Get(w.wanted.ID()); stored != nil {
		w.entry = *stored
		w.entry.Alias, w.entry.Digest = w.wanted.Alias, w.wanted.Digest
	}
	if w.wanted.Policy.Once && !w.entry.Claims() {
		if spent := plan.SpentByOthers(w.wanted, w.others()); spent != nil {
			w.entry = *spent
		}
	}
}

func (w *write) listed() ledger.Entry {
	e := w.wanted
	return ledger.Entry{
		Target: e.Target, Version: e.Version, Parent: e.Parent, Manager: e.Manager,
		Destination: e.Destination, Origin: e.Origin, State: ledger.Listed, Alias: e.Alias, Digest: e.Digest,
	}
}

func (w *write) describe(err error) string {
	secrets := w.object.Secrets
	if clean.IsSecret(w.object.Content) {
		secrets = append([]*unstructured.Unstructured{w.object.Content}, secrets...)
	}
	message := redact.Message(w.wanted.Hide(err.Error()), secrets)
	return text.Truncate(w.object.Names.Hide(message), maxCauseLength)
}

// guarded reports whether a condition or a template has read the target. The write
// may then land only on the resourceVersion that was read.
func (w *write) guarded() bool { return w.object.Condition != nil || w.object.Basis != nil }

func (w *write) namespace() string { return w.wanted.Target.Namespace }

// converge first tries without a read. That is enough to find that nothing has
// changed, and for a plain write by the only claim on a target.
func (w *write) converge(ctx context.Context) error {
	if w.entry.Gone && w.written() {
		w.spend()
		return nil
	}
	if live, ok := w.guess(); ok {
		s, err := w.decide(observation{live: live, guessed: true})
		if err == nil && (s.Action == plan.Unchanged || s.Applies() && !w.guarded() && len(s.Others) == 0) {
			if err := w.act(ctx, s); !errors.Is(err, errMoved) {
				return err
			}
		}
	}
	for attempt := 1; ; attempt++ {
		s, err := w.readAndDecide(ctx, metadataOnly)
		if err == nil {
			err = w.act(ctx, s)
		}
		if !errors.Is(err, errMoved) || w.guarded() || attempt == maxAttempts {
			return err
		}
	}
}

func (w *write) act(ctx context.Context, s step) error {
	switch {
	case s.Action == plan.Skip:
		w.entry = w.listed()
		w.entry.Skipped = true
	case s.Action == plan.Spent:
		w.spend()
	case s.Action == plan.Unchanged:
		w.entry = s.Claim
	case s.Action == plan.Retain:
		return w.retain(ctx, s)
	case w.object.Basis != nil && !w.object.Basis(s.object):
		return errMoved
	default:
		return w.apply(ctx, s)
	}
	return nil
}

// spend records that the object has gone after its one write. The claim stays, so that it follows its block when that moves.
func (w *write) spend() {
	w.entry.Gone, w.entry.Skipped, w.entry.Failure, w.entry.Losses = true, false, ledger.Failure{}, ledger.Losses{}
	w.entry.Policy, w.entry.Destination, w.entry.PruneHeld = w.wanted.Policy, w.wanted.Destination, false
}

func (w *write) retain(ctx context.Context, s step) error {
	s.Claim.Content, s.Claim.Written, s.Claim.Skipped = s.Own.Content, s.Own.Written, s.ConditionFalse
	// These describe how the content was last written, which stays as it is.
	s.Claim.Policy.Ignore, s.Claim.Policy.MergeLists = s.Own.Policy.Ignore, s.Own.Policy.MergeLists
	change := marksOf(s.Claim, s.Others)
	change.once = s.vetted
	object, err := w.endpoint.amend(ctx, s.object, change)
	if err != nil {
		return err
	}
	if object != nil && object.GetResourceVersion() != s.Live.ResourceVersion {
		s.Claim.ResourceVersion = object.GetResourceVersion()
	}
	w.entry = s.Claim
	return nil
}

// marksOf is the amendment that gives an object the marks of all its claims.
func marksOf(claim ledger.Entry, others []*ledger.Entry) amendment {
	return amendment{marks: func(live *watch.Object) marks.Set {
		return plan.Marks(claim.Target, append(slices.Clip(others), &claim), live, claim.Parent.Family)
	}}
}

func (w *write) apply(ctx context.Context, s step) error {
	if err := w.inherit(ctx, s); err != nil {
		return err
	}
	s, err := w.fit(ctx, s)
	if err != nil {
		return err
	}
	before := w.entry
	if err := w.intend(ctx, s); err != nil {
		return err
	}
	object, err := w.send(ctx, s, forReal)
	if refused(err) || errors.Is(err, errMoved) {
		w.entry = before
	}
	switch {
	case moved(err) || apierrors.IsConflict(err) && (s.guessed || s.Action == plan.Create):
		return errMoved
	case w.mustRecreate(ctx, s, err):
		return w.recreate(ctx, s.Live.UID)
	case err != nil:
		return err
	}
	if s.Own == nil || s.Own.LastApply.IsZero() || object.GetResourceVersion() != s.Live.ResourceVersion {
		s.Claim.LastApply = w.applier.Clock.Now().UTC()
	}
	w.confirm(s.Claim, object)
	amended, err := w.endpoint.amend(ctx, object, marksOf(w.entry, s.Others))
	if amended != nil && amended != object {
		w.confirm(s.Claim, amended)
	}
	return err
}

// intend stores in the ledger that a write is about to be sent. After a crash,
// the next leader then knows that it must look at the target.
func (w *write) intend(ctx context.Context, s step) error {
	if s.Own == nil || s.vetted {
		intent := s.Claim
		intent.State, intent.UID, intent.Failure, intent.Skipped = ledger.Intended, "", w.entry.Failure, w.entry.Skipped
		w.entry = intent
	}
	// Whether or not the write lands, every entry that is ours in a merged list is on record.
	w.entry.Added = ledger.Pack(w.entry.Added.Unpack().With(s.Claim.Added.Unpack()))
	w.entry.Content, w.entry.Written = "", ""
	w.applier.Ledger.Put(w.entry)
	if w.crowded != nil && w.crowded() {
		return w.applier.Ledger.FlushTogether(ctx)
	}
	return w.applier.Ledger.Flush(ctx)
}

func (w *write) confirm(claim ledger.Entry, object metav1.Object) {
	claim.UID, claim.ResourceVersion = object.GetUID(), object.GetResourceVersion()
	claim.Fields = watch.Summarize(object).Fields(claim.Manager)
	w.entry, w.answer = claim, object
}

// body is the content with its marks and the preconditions that confirm the step.
func (w *write) body(s step) map[string]any {
	sent := s.Marks
	if s.object != nil {
		// A new value for a mark could conflict with another field manager. So
		// the apply repeats the present value, and a patch changes it afterwards.
		for i, value := range s.Live.Marks {
			if value != "" && sent[i] != "" {
				sent[i] = value
			}
		}
	}
	sent[marks.MarkLegacyCreatedBy] = ""
	if s.Claim.Parent.Family != marks.Permits {
		sent[marks.MarkAppManagedBy] = ""
	}
	if !s.Claim.Created || s.Claim.MemberOf == "" {
		sent.SetTenant("")
	}
	preconditions := map[string]any{"resourceVersion": createOnly}
	if s.Live != nil {
		preconditions = map[string]any{"uid": s.Live.UID}
		if w.guarded() || s.vetted || s.fitted != nil {
			preconditions["resourceVersion"] = s.Live.ResourceVersion
		}
	}
	return withMetadata(w.content(s), sent, preconditions)
}

// mustRecreate reports whether an update failed on an immutable field, and the
// policy allows a new object in its place. A field counts as immutable if the
// update is invalid but a new object with the same content would be accepted.
func (w *write) mustRecreate(ctx context.Context, s step, err error) bool {
	allowed := s.Claim.Policy.Recreate && s.Own != nil && s.Own.Created && len(s.Others) == 0
	return allowed && len(invalidFields(err)) > 0 && w.endpoint.couldCreate(ctx, withMetadata(w.object.Content.Object, s.Marks, nil))
}

// recreate deletes the object and creates it anew. It does not render again or
// evaluate the condition again, since both may have read the deleted object.
func (w *write) recreate(ctx context.Context, uid types.UID) error {
	gone, err := w.endpoint.delete(ctx, uid)
	if err != nil {
		return fmt.Errorf("delete in order to recreate: %w", err)
	}
	if !gone {
		return plan.ErrBeingDeleted
	}
	s, err := w.decide(observation{})
	if err != nil {
		return err
	}
	return w.apply(ctx, s)
}

// rehearsal is the outcome of a write that was sent as a dry run.
type rehearsal struct {
	step
	// result is the object as the apply would leave it, or nil if there is no apply.
	result *unstructured.Unstructured
	// recreates is set, in place of result, if the object would be deleted and created again.
	recreates bool
}

// rehearse decides as run does, and sends the apply as a dry run. It records nothing.
func (w *write) rehearse(ctx context.Context) (r rehearsal, err error) {
	if w.problem != nil {
		return r, w.problem
	}
	if !w.capsule.Moved.IsZero() {
		// The move may be still to come, and Capsule will then let go of all that it has made so far.
		w.capsule.Moved = w.applier.Clock.Now()
	}
	for range maxAttempts {
		w.recall()
		if r.step, err = w.readAndDecide(ctx, wholeObject); errors.Is(err, errMoved) {
			continue
		} else if err != nil || !r.Applies() {
			return r, err
		}
		var result metav1.Object
		if r.step, err = w.fit(ctx, r.asInherited()); err == nil {
			result, err = w.send(ctx, r.step, asDryRun)
		}
		if r.result, _ = result.(*unstructured.Unstructured); moved(err) || errors.Is(err, errMoved) {
			continue
		}
		if r.recreates = w.mustRecreate(ctx, r.step, err); r.recreates {
			return r, nil
		}
		return r, err
	}
	return r, errMoved
}
