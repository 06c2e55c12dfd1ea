package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// Previewer says what an Applier would do. It only reads its ledger, starts
// no watch, and sends every write as a dry run.
type Previewer struct {
	applier *Applier
	options PreviewOptions
}

// PreviewOptions describe the parent that is previewed.
type PreviewOptions struct {
	// Spelled is what the parent's author wrote out, which is therefore no Secret's value.
	Spelled Vocabulary
	// Sensitive reports whether a claim's fields may hold values that came from a Secret.
	Sensitive func(*ledger.Entry) bool
	// Retired reports whether the parent would no longer have a slot.
	Retired func(ledger.Slot) bool
	// Powerless returns why an identity has no rights in a namespace yet, if a real pass would give it some.
	Powerless func(identity, namespace string) string
}

// NewPreviewer makes no request.
func NewPreviewer(config Config, options PreviewOptions) *Previewer {
	return &Previewer{applier: &Applier{Config: config}, options: options}
}

// Sync returns the outcomes that Applier.Sync would have.
func (p *Previewer) Sync(ctx context.Context, batch Batch) ([]capsule.PreviewTarget, error) {
	rendering, writes, err := p.prepare(ctx, batch)
	if err != nil {
		return nil, err
	}
	outcomes := make([]capsule.PreviewTarget, len(writes))
	order := make([]int, len(writes))
	for i := range order {
		order[i] = i
	}
	inLanes(p.applier.Concurrency, order, func(i int) string { return writes[i].wanted.Target.Namespace }, func(i int) {
		outcomes[i] = p.outcome(ctx, writes[i], writes)
	})
	return append(outcomes, p.Prune(ctx, batch.Parent, p.applier.unwanted(batch, writes, rendering.Kept))...), nil
}

// Inherited returns the claims of retired slots that a batch would take over, so that they would not end.
func (p *Previewer) Inherited(ctx context.Context, batch Batch) ([]ledger.ID, error) {
	_, writes, err := p.prepare(ctx, batch)
	var ids []ledger.ID
	for _, w := range writes {
		ids = append(ids, w.wanted.ID())
	}
	return ids, err
}

// prepare stands in for a hand-over, which renames managers on the object:
// a write that would inherit a claim is tried under that claim's present name.
func (p *Previewer) prepare(ctx context.Context, batch Batch) (Rendering, []*write, error) {
	rendering, err := batch.Render(ctx, false)
	if err != nil {
		return rendering, nil, err
	}
	writes, err := p.applier.prepare(ctx, batch, rendering.Objects)
	for target, sharing := range writesByTarget(writes) {
		moves := p.applier.moves(batch, target, sharing)
		formerly, vacated := map[*ledger.Entry]string{}, map[string]bool{}
		for from, to := range moves {
			formerly[to], vacated[from.Manager] = from.Manager, true
		}
		for _, w := range sharing {
			if name, inherits := formerly[&w.wanted]; inherits {
				w.wanted.Manager = name
			} else if vacated[w.wanted.Manager] {
				w.wanted.Manager = marks.ReplicationManager(w.wanted.Manager, "", "", "new")
			}
		}
	}
	return rendering, writes, err
}

func (p *Previewer) outcome(ctx context.Context, w *write, batch []*write) capsule.PreviewTarget {
	outcome, err := p.try(ctx, w)
	for attempt := 1; errors.Is(err, errMoved) && attempt < maxAttempts; attempt++ {
		outcome, err = p.try(ctx, w)
	}
	if err != nil {
		outcome = capsule.PreviewTarget{Action: capsule.PreviewFail, Message: w.describe(err)}
		if i := slices.IndexFunc(batch, func(other *write) bool { return other != w && other.supplies(w, err) }); i >= 0 {
			outcome = p.unchecked(w, "it needs "+batch[i].wanted.Target.String()+", which the same pass creates")
		}
	}
	outcome = located(outcome, &w.wanted)
	for _, value := range secretValues(loadedSecrets(w.object.Secrets)) {
		if !p.options.Spelled.spells(value) {
			outcome.Name = strings.ReplaceAll(outcome.Name, value, hidden)
		}
	}
	return outcome
}

// supplies reports whether w makes the namespace, role or kind for want of which another write failed.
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
	return rank(target.GroupKind()) < rank(failed.wanted.Target.GroupKind()) &&
		(missing.Name == target.Name || IsBinding(failed.wanted.Target) && strings.Contains(err.Error(), `"`+target.Name+`"`))
}

// unchecked is the outcome of a write that the cluster cannot try, as far as the ledger tells.
func (p *Previewer) unchecked(w *write, why string) capsule.PreviewTarget {
	outcome := capsule.PreviewTarget{Action: capsule.PreviewCreate, Unchecked: true, Message: why}
	if claim := p.applier.Ledger.Get(w.wanted.ID()); claim != nil && claim.Claims() {
		outcome.Action = capsule.PreviewUpdate
		return outcome
	}
	outcome.Diff = p.maskFor(w, facts{}).diff(nil, w.object.Content)
	return outcome
}

func (p *Previewer) try(ctx context.Context, w *write) (outcome capsule.PreviewTarget, err error) {
	if w.problem != nil {
		return outcome, w.problem
	}
	if why := p.options.Powerless(w.wanted.Identity, w.wanted.Target.Namespace); why != "" {
		return p.unchecked(w, why), nil
	}
	w.recall()
	live, err := w.endpoint.read(ctx)
	if err != nil {
		return outcome, err
	}
	seen, err := w.examine(ctx, live)
	if err != nil {
		return outcome, err
	}
	f := w.facts(seen)
	v, err := decide(f)
	switch {
	case err != nil:
		return outcome, err
	case v.action == skip || v.action == retain:
		return capsule.PreviewTarget{Action: capsule.PreviewSkip, Message: "the condition is false"}, nil
	case v.action == unchanged:
		return capsule.PreviewTarget{Action: capsule.PreviewUnchanged}, nil
	}
	return p.tryApply(ctx, w, seen, f, v)
}

func (p *Previewer) tryApply(ctx context.Context, w *write, seen observation, f facts, v verdict) (outcome capsule.PreviewTarget, err error) {
	live, _ := seen.object.(*unstructured.Unstructured)
	mask := p.maskFor(w, f)
	result, err := w.endpoint.tryApply(ctx, w.body(seen, v), v.claim.Manager, v.claim.Policy.Force)
	switch {
	case moved(err):
		return outcome, errMoved
	case err != nil && w.mustRecreate(ctx, err, f, v):
		result = live.DeepCopy()
		overlay(result.Object, w.object.Content.Object)
		outcome.Message = "an immutable field changes, so the object is deleted and created again"
	case err != nil:
		return outcome, err
	}
	switch {
	case v.action == create:
		// What the cluster adds to a new object differs from one to the next, and is not the author's doing.
		outcome.Action, outcome.Diff = capsule.PreviewCreate, mask.diff(nil, w.object.Content)
	case f.own == nil:
		outcome.Action, outcome.Diff = capsule.PreviewAdopt, mask.diff(live, result)
	default:
		outcome.Action, outcome.Diff = capsule.PreviewUpdate, mask.diff(live, result)
		if outcome.Message == "" {
			outcome.Message = remarking(f.live, v.marks)
		}
		if outcome.Diff == "" && outcome.Message == "" {
			outcome.Action = capsule.PreviewUnchanged
		}
	}
	return outcome, nil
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

func (p *Previewer) maskFor(w *write, f facts) mask {
	m := p.maskOn(&w.wanted, f.own, f.others)
	if m.secrets = loadedSecrets(w.object.Secrets); len(w.object.Secrets) > 0 {
		m.before, m.after = true, true
	}
	return m
}

// maskOn distrusts the fields of other claims, since it is not known what they were made from.
func (p *Previewer) maskOn(entry, own *ledger.Entry, others []*ledger.Entry) mask {
	return mask{
		spelled: p.options.Spelled,
		names:   NewVocabulary(entry.Target.Namespace, entry.Destination.Namespace, entry.Destination.Tenant),
		before:  len(others) > 0 || own != nil && p.options.Sensitive(own),
	}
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

// located says which object an outcome is for.
func located(outcome capsule.PreviewTarget, entry *ledger.Entry) capsule.PreviewTarget {
	outcome.APIVersion, outcome.Kind = kindOf(entry).ToAPIVersionAndKind()
	outcome.Namespace, outcome.Name = entry.Target.Namespace, entry.Target.Name
	outcome.Tenant, outcome.Origin = entry.Destination.Tenant, entry.Origin
	if outcome.Namespace == "" {
		outcome.Namespace, outcome.ClusterScoped = entry.Destination.Namespace, true
	}
	return outcome
}

// tryApply returns the whole object as an apply would leave it.
func (e endpoint) tryApply(ctx context.Context, content map[string]any, manager string, force bool) (*unstructured.Unstructured, error) {
	return e.client.Dynamic.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace).Apply(ctx, e.target.Name,
		&unstructured.Unstructured{Object: content}, metav1.ApplyOptions{FieldManager: manager, Force: force, DryRun: []string{metav1.DryRunAll}})
}
