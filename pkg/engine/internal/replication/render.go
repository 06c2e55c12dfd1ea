package replication

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/load"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// replicaOrigin is the origin of every copy, whichever block made it.
const replicaOrigin = "replica"

// followUp is how soon an iteration is rendered again once it has made part of its own context.
const followUp = 100 * time.Millisecond

// renderer loads and renders one iteration.
type renderer struct {
	run   *run
	plan  *plan
	it    *iteration
	names render.Names
	// fresh reads the context anew, as what was read before is known to be stale.
	fresh bool

	rendering apply.Rendering
	// sources are the objects in the iteration's own namespace that it copies to others.
	sources []ledger.Target
	queries []load.Query
	// loaded is the context of all blocks.
	loaded []*load.Result
	// recheck is when to render again even if nothing changes, or zero.
	recheck time.Duration
}

func (w *renderer) render(ctx context.Context, again bool) (apply.Rendering, error) {
	*w = renderer{run: w.run, plan: w.plan, it: w.it, names: render.Names{Tenant: w.it.Tenant, Namespace: w.it.Namespace}, fresh: again}
	for _, b := range w.it.blocks {
		if err := w.addBlock(ctx, b); err != nil {
			return apply.Rendering{}, err
		}
	}
	w.rendering.Objects = slices.DeleteFunc(w.rendering.Objects, func(object apply.Object) bool {
		return object.Origin == replicaOrigin && slices.Contains(w.sources, apply.TargetOf(object.Content))
	})
	if slices.ContainsFunc(w.rendering.Objects, w.awaited) {
		w.recheckWithin(followUp)
	}
	return w.rendering, nil
}

// awaited reports whether an object is about to be written for the first time,
// while only other blocks look for it. No watch will tell them, since the
// replication's own writes do not wake it.
func (w *renderer) awaited(object apply.Object) bool {
	if object.Basis != nil || basisOf(object.Content, w.loaded) == nil {
		return false
	}
	target := apply.TargetOf(object.Content)
	// A cluster-scoped target is listed without the namespace that it still has here.
	unplaced := ledger.Target{Group: target.Group, Kind: target.Kind, Name: target.Name}
	return !w.lists(target) && !w.lists(unplaced) && !w.plan.directory.Cordoned(target.Namespace)
}

// lists reports whether the replication has an item for a target.
func (w *renderer) lists(target ledger.Target) bool {
	entries := w.run.reconciler.Applier.Ledger.OnTarget(target)
	return slices.ContainsFunc(entries, func(entry *ledger.Entry) bool { return entry.Parent.UID == w.plan.object.UID })
}

func (w *renderer) recheckWithin(delay time.Duration) {
	w.recheck = min(cmp.Or(w.recheck, delay), delay)
}

func (w *renderer) addBlock(ctx context.Context, b *block) error {
	for i, item := range b.NamespacedItems {
		if w.it.namespace == nil {
			break
		}
		if err := w.addCopies(ctx, b, item); err != nil {
			return w.failure(b, "namespacedItems", i, err)
		}
	}
	for i, item := range b.rawItems {
		w.add(b, fmt.Sprintf("%d/raw-%d", b.index, i), &unstructured.Unstructured{Object: w.names.ExpandObject(item)})
	}
	return w.addGenerated(ctx, b)
}

func (w *renderer) addGenerated(ctx context.Context, b *block) error {
	data := map[string]any{}
	loaded, err := w.loadContext(ctx, b, data)
	if err != nil || len(b.templates) == 0 {
		return err
	}
	w.loaded = append(w.loaded, loaded...)
	base, err := w.run.reconciler.baseContext(w.plan, w.it)
	if err != nil {
		return w.failure(b, "generators", 0, err)
	}
	maps.Copy(data, base)
	var secrets []*unstructured.Unstructured
	for _, result := range loaded {
		secrets = append(secrets, secretsAmong(result.Objects)...)
	}
	for i, template := range b.templates {
		documents, err := w.run.execute(ctx, template, render.Input{Data: data, Untrusted: untrusted})
		if err != nil {
			return w.failure(b, "generators", i, fmt.Errorf("error running generator: %w", err))
		}
		var words sets.Set[string]
		if len(secrets) > 0 {
			words = apply.WordsOf(b.Generators[i].Template)
		}
		for n, document := range documents {
			object := w.add(b, fmt.Sprintf("%d/generator-%d-%d", b.index, i, n), &unstructured.Unstructured{Object: document})
			object.Secrets = apply.WithSpilledKeys(secrets, document, words)
			object.Basis = basisOf(object.Content, loaded)
		}
	}
	return nil
}

// basisOf returns nil unless the context read, or looked for, the very object that was rendered from it.
func basisOf(content *unstructured.Unstructured, loaded []*load.Result) func(metav1.Object) bool {
	kind := content.GroupVersionKind().GroupKind()
	name := types.NamespacedName{Namespace: content.GetNamespace(), Name: content.GetName()}
	covering := slices.DeleteFunc(slices.Clone(loaded), func(result *load.Result) bool { return !result.Covers(kind, name) })
	if len(covering) == 0 {
		return nil
	}
	return func(live metav1.Object) bool {
		return !slices.ContainsFunc(covering, func(result *load.Result) bool { return !result.Current(name, live) })
	}
}

// add places content in the iteration, and returns its object until the next add.
func (w *renderer) add(b *block, origin string, content *unstructured.Unstructured) *apply.Object {
	if w.it.namespace != nil {
		content.SetNamespace(w.it.Namespace)
	}
	if extra := b.AdditionalMetadata; extra != nil {
		w.override(content, "labels", extra.Labels)
		w.override(content, "annotations", extra.Annotations)
	}
	w.rendering.Objects = append(w.rendering.Objects, apply.Object{
		Content:   content,
		Origin:    origin,
		Manager:   marks.ReplicationManager(w.plan.managerPrefix, w.it.Namespace, w.it.Tenant, origin),
		Policy:    b.policy,
		Condition: b.condition,
	})
	return &w.rendering.Objects[len(w.rendering.Objects)-1]
}

func (w *renderer) override(content *unstructured.Unstructured, field string, values map[string]string) {
	if existing, _, _ := unstructured.NestedFieldNoCopy(content.Object, "metadata", field); existing == nil {
		unstructured.RemoveNestedField(content.Object, "metadata", field)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		// This fails if the field is no map, which the apply reports for that object alone.
		_ = unstructured.SetNestedField(content.Object, w.names.Expand(values[key]), "metadata", field, w.names.Expand(key))
	}
}

func (w *renderer) failure(b *block, field string, index int, err error) error {
	return fmt.Errorf("resources[%d].%s[%d]: %w", b.index, field, index, err)
}
