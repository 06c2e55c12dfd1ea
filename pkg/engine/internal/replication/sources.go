package replication

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// maxMissingGrace bounds how long copies outlive an optional source.
const maxMissingGrace = time.Minute

// purpose is why a reference is read.
type purpose int

const (
	forCopy purpose = iota
	forContext
)

// request turns a reference into a read, inside the tenant boundary.
func (w *renderer) request(ctx context.Context, reference managed.Reference, why purpose) (load.Request, error) {
	object := w.plan.object
	resource, err := w.run.reconciler.Loader.Resolve(ctx, reference)
	switch {
	case err != nil:
		return load.Request{}, err
	case !resource.Namespaced && (why == forCopy || !object.global()):
		return load.Request{}, apply.ClusterScopedError(resource)
	case !resource.Namespaced:
		reference.Namespace = ""
	case reference.Namespace != "":
	case why == forCopy:
		reference.Namespace = object.Namespace
	case w.it.Namespace != "":
		reference.Namespace = "{{namespace}}"
	}
	query, err := load.Expand(reference, w.names.ExpandReference)
	switch {
	case err != nil:
		return load.Request{}, err
	case resource.Namespaced && query.Namespace == "" && query.Name != "":
		return load.Request{}, fmt.Errorf("%s %s is named without a namespace", resource.Kind, query.Name)
	case !object.global() && !w.plan.inTenant(query.Namespace):
		return load.Request{}, fmt.Errorf("cross-namespace selection is not allowed: namespace %s is not in tenant %s", query.Namespace, w.plan.tenant)
	}
	query.Identity, query.Resource = w.plan.account.Username(), resource
	if why == forCopy && query.Name == "" {
		query = query.Excluding(marks.CreatedBy, string(marks.Replications), string(marks.LegacyReplications)).Excluding(marks.LegacyCreatedBy)
	}
	return load.Request{Slot: w.it.Slot(), Query: query, Watch: watchFor(reference, query), Fresh: w.fresh && why == forContext}, nil
}

// watchFor narrows a watch by the parts of a reference that are the same for every iteration.
func watchFor(reference managed.Reference, query load.Query) watch.Scope {
	scope := watch.Scope{Resource: query.Resource.GroupVersionResource}
	if !render.HasTags(reference.Namespace) {
		scope.Namespace = query.Namespace
	}
	if !render.HasTags(reference.Name) {
		scope.Name = query.Name
	}
	varies := false
	load.SelectorKeys(reference, func(text string) string {
		varies = varies || render.HasTags(text)
		return text
	})
	if !varies {
		scope.Selector = query.Selector
	}
	return scope
}

func (w *renderer) read(ctx context.Context, reference managed.Reference, why purpose) (*load.Result, time.Time, error) {
	request, err := w.request(ctx, reference, why)
	if err != nil {
		return nil, time.Time{}, err
	}
	w.queries = append(w.queries, request.Query)
	result, missingSince, err := w.run.session.Read(ctx, request)
	if err == nil && len(result.Objects) == 0 && reference.Name != "" && !reference.IsOptional() {
		err = fmt.Errorf("%s not found", request.Query)
	}
	return result, missingSince, err
}

// loadContext adds a block's context entries to data, and returns what it read.
func (w *renderer) loadContext(ctx context.Context, b *block, data map[string]any) ([]*load.Result, error) {
	if b.Context == nil {
		return nil, nil
	}
	var results []*load.Result
	for i, entry := range b.Context.Resources {
		result, _, err := w.read(ctx, entry.Reference, forContext)
		if err != nil {
			return nil, w.failure(b, "context.resources", i, err)
		}
		if results = append(results, result); len(result.Objects) > 0 {
			data[cmp.Or(entry.Index, strconv.Itoa(i))] = result.Values()
		}
	}
	return results, nil
}

// addCopies renders one entry of namespacedItems.
func (w *renderer) addCopies(ctx context.Context, b *block, item capsule.NamespacedItem) error {
	result, missingSince, err := w.read(ctx, item.Reference, forCopy)
	if err != nil {
		return err
	}
	if item.Name != "" && len(result.Objects) == 0 {
		w.keepCopy(result.Query, item.As, missingSince)
	}
	selectorKeys := load.SelectorKeys(item.Reference, w.names.ExpandReference)
	for _, source := range result.Objects {
		if source.GetNamespace() == w.it.Namespace {
			w.sources = append(w.sources, apply.TargetOf(source))
			continue
		}
		if item.Name == "" && perNamespace(source) {
			continue
		}
		content := copyOf(source, selectorKeys)
		if err := reshape(content, item.As); err != nil {
			return fmt.Errorf("%s %s/%s %w", source.GetKind(), source.GetNamespace(), source.GetName(), err)
		}
		w.add(b, replicaOrigin, content).Secrets = secretsAmong([]*unstructured.Unstructured{source})
	}
	return nil
}

// keepCopy holds on to the copy of a source that has only just gone, as it may be on its way back.
func (w *renderer) keepCopy(query load.Query, as *capsule.Reshape, missingSince time.Time) {
	grace := maxMissingGrace
	if period := w.plan.object.spec.ResyncPeriod.Value(); period > 0 {
		grace = min(grace, period)
	}
	target := ledger.Target{Group: query.Resource.Group, Kind: query.Resource.Kind, Namespace: w.it.Namespace, Name: query.Name}
	if as != nil {
		target.Kind, target.Name = cmp.Or(as.Kind, target.Kind), cmp.Or(as.Name, target.Name)
	}
	if left := grace - w.run.reconciler.Applier.Clock.Since(missingSince); left > 0 && w.lists(target) {
		w.rendering.Kept = append(w.rendering.Kept, target)
		w.recheckWithin(left)
	}
}

func secretsAmong(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	if len(objects) == 0 || !apply.IsSecret(objects[0]) {
		return nil
	}
	return objects
}
