package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
)

// Previewer shows what Apply and Prune would do. It makes the same decisions, but
// only reads the ledger, starts no watch, and sends every write as a dry run.
type Previewer struct {
	Applier *Applier
	// Spelled holds the words that the parent's author wrote, which are therefore not secret.
	Spelled redact.Vocabulary
	// Sensitive reports whether a claim's fields may hold values that came from a Secret.
	Sensitive func(*ledger.Entry) bool
	// Retired reports whether the parent would no longer select a slot.
	Retired func(ledger.Slot) bool
	// Powerless explains why an identity has no rights in a namespace yet, although
	// a real pass would give it some. It returns nothing if that is not so.
	Powerless func(identity, namespace string) string
}

var previewActions = map[plan.Action]capsule.PreviewAction{
	plan.Create: capsule.PreviewCreate, plan.Update: capsule.PreviewUpdate, plan.Adopt: capsule.PreviewAdopt,
	plan.Unchanged: capsule.PreviewUnchanged, plan.Skip: capsule.PreviewSkip, plan.Retain: capsule.PreviewSkip, plan.Spent: capsule.PreviewSkip,
	plan.Delete: capsule.PreviewDelete, plan.Release: capsule.PreviewRelease, plan.Orphan: capsule.PreviewOrphan,
}

// Apply returns the outcomes that Applier.Apply would have, and the entries that it would drop.
func (p *Previewer) Apply(ctx context.Context, batch Batch) (outcomes []capsule.PreviewTarget, drops []*ledger.Entry, err error) {
	d, err := p.Applier.plan(ctx, batch, false)
	if err != nil {
		return nil, nil, err
	}
	moves := d.moves()
	drops = d.drops(moves)
	useFormerManagers(d.writes, moves)
	outcomes = collect(p.Applier.Concurrency, d.writes, (*write).namespace, func(w *write) capsule.PreviewTarget {
		outcome := Located(p.show(ctx, w, d.writes), &w.wanted)
		outcome.Name = redact.Mask{Spelled: p.Spelled, Secrets: w.object.Secrets}.Name(outcome.Name)
		return outcome
	})
	return outcomes, drops, nil
}

// Inherited returns the claims that a batch would take over, so that they would not end.
func (p *Previewer) Inherited(ctx context.Context, batch Batch) []ledger.ID {
	d, err := p.Applier.plan(ctx, batch, false)
	if err != nil {
		// The batch's own preview reports this.
		return nil
	}
	return slices.Collect(maps.Keys(d.moves()))
}

// useFormerManagers stands in for the hand-over, which a dry run cannot make. A
// write that would inherit a claim is tried under that claim's present field manager.
func useFormerManagers(writes []*write, moves map[ledger.ID]*ledger.Entry) {
	formerly := map[*ledger.Entry]string{}
	for from, to := range moves {
		formerly[to] = from.Manager
	}
	for _, w := range writes {
		if name, inherits := formerly[&w.wanted]; inherits {
			w.wanted.Manager = name
		} else if moves[w.wanted.ID()] != nil {
			w.wanted.Manager = marks.ReplicationManager(w.wanted.Manager, "", "", "new")
		}
	}
}

// collect runs show in lanes, and returns the outcomes that have an action, in the order of the items.
func collect[T comparable](limit int, items []T, namespace func(T) string, show func(T) capsule.PreviewTarget) []capsule.PreviewTarget {
	outcomes, position := make([]capsule.PreviewTarget, len(items)), make(map[T]int, len(items))
	for i, item := range items {
		position[item] = i
	}
	inLanes(limit, items, namespace, func(item T) { outcomes[position[item]] = show(item) })
	return slices.DeleteFunc(outcomes, func(outcome capsule.PreviewTarget) bool { return outcome.Action == "" })
}

func (p *Previewer) show(ctx context.Context, w *write, batch []*write) capsule.PreviewTarget {
	if why := p.Powerless(w.wanted.Identity, w.namespace()); why != "" && w.problem == nil {
		return p.unchecked(w, why)
	}
	r, err := w.rehearse(ctx)
	if err != nil {
		if w.awaitsCapsule(err) {
			return capsule.PreviewTarget{Action: capsule.PreviewAdopt, Message: "Capsule must let go of it first"}
		}
		if i := slices.IndexFunc(batch, func(other *write) bool { return other != w && other.supplies(w, err) }); i >= 0 {
			return p.unchecked(w, "it needs "+batch[i].wanted.Shown().Target.String()+", which the same pass creates")
		}
		return capsule.PreviewTarget{Action: capsule.PreviewFail, Message: w.describe(err)}
	}
	outcome, mask := capsule.PreviewTarget{Action: previewActions[r.Action]}, p.mask(&w.wanted, r.Facts, w.object.Secrets)
	live, _ := r.object.(*unstructured.Unstructured)
	switch {
	case r.Action == plan.Spent:
		outcome.Message = ledger.GoneMessage
	case r.ConditionFalse:
		outcome.Message = "the condition is false"
	case r.Action == plan.Retain:
		outcome.Action, outcome.Message = capsule.PreviewUpdate, remarking(r.Live, r.Marks)
	case r.Action == plan.Create:
		// The diff leaves out the defaults and generated values that the API server adds.
		outcome.Diff = mask.Diff(nil, w.object.Content)
	case r.recreates:
		result := live.DeepCopy()
		overlay(result.Object, w.object.Content.Object)
		outcome.Diff, outcome.Message = mask.Diff(live, result), "an immutable field changes, so the object is deleted and created again"
	case r.Action == plan.Adopt:
		outcome.Diff = mask.Diff(live, r.result)
	case r.Action == plan.Update:
		if outcome.Diff, outcome.Message = mask.Diff(live, r.result), remarking(r.Live, r.Marks); outcome.Diff == "" && outcome.Message == "" {
			outcome.Action = capsule.PreviewUnchanged
		}
	}
	return outcome
}

// unchecked is the outcome of a write that the API server cannot try. It comes from the ledger alone.
func (p *Previewer) unchecked(w *write, why string) capsule.PreviewTarget {
	if claim := p.Applier.Ledger.Get(w.wanted.ID()); claim != nil && claim.Claims() {
		return capsule.PreviewTarget{Action: capsule.PreviewUpdate, Unchecked: true, Message: why}
	}
	diff := p.mask(&w.wanted, plan.Facts{}, w.object.Secrets).Diff(nil, w.object.Content)
	return capsule.PreviewTarget{Action: capsule.PreviewCreate, Unchecked: true, Message: why, Diff: diff}
}

// mask treats the fields of other claims as secret, since it is unknown what they were rendered from.
func (p *Previewer) mask(entry *ledger.Entry, f plan.Facts, secrets []*unstructured.Unstructured) redact.Mask {
	return redact.Mask{
		Spelled: p.Spelled,
		Names:   redact.NewVocabulary(entry.Shown().Target.Namespace, entry.Destination.Namespace, entry.Destination.Tenant),
		Before:  len(secrets) > 0 || len(f.Others) > 0 || f.Own != nil && p.Sensitive(f.Own),
		After:   len(secrets) > 0,
		Secrets: secrets,
	}
}

// supplies reports whether w creates the namespace, role or CRD whose absence made another write fail.
func (w *write) supplies(failed *write, err error) bool {
	target := w.wanted.Target
	if kinds.IsNotServed(err) {
		group, _, _ := unstructured.NestedString(w.object.Content.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(w.object.Content.Object, "spec", "names", "kind")
		return target.Kind == "CustomResourceDefinition" && group == failed.wanted.Target.Group && kind == failed.wanted.Target.Kind
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || status.Status().Details == nil {
		return false
	}
	missing := status.Status().Details
	return plan.Rank(target.GroupKind()) < plan.Rank(failed.wanted.Target.GroupKind()) &&
		(missing.Name == target.Name || plan.IsBinding(failed.wanted.Target) && strings.Contains(err.Error(), `"`+target.Name+`"`))
}

// remarking describes a change of marks, which diffs leave out.
func remarking(live *watch.Object, wanted marks.Set) string {
	switch was, is := live.Marks[marks.MarkProtectedBy] != "", wanted[marks.MarkProtectedBy] != ""; {
	case is && !was:
		return "the object becomes protected"
	case was && !is:
		return "the object is no longer protected"
	case live.Marks != wanted:
		return "its tracking labels and annotations change"
	}
	return ""
}

func overlay(object, content map[string]any) {
	for key, value := range content {
		nested, isMap := value.(map[string]any)
		if existing, ok := object[key].(map[string]any); ok && isMap {
			overlay(existing, nested)
		} else {
			object[key] = value
		}
	}
}

// Located fills in which object an outcome is about.
func Located(outcome capsule.PreviewTarget, entry *ledger.Entry) capsule.PreviewTarget {
	shown := entry.Shown()
	outcome.APIVersion, outcome.Kind = shown.Kind().ToAPIVersionAndKind()
	outcome.Namespace, outcome.Name = shown.Target.Namespace, shown.Target.Name
	outcome.Tenant, outcome.Origin = entry.Destination.Tenant, entry.Origin
	if outcome.Namespace == "" {
		outcome.Namespace, outcome.ClusterScoped = entry.Destination.Namespace, true
	}
	return outcome
}
