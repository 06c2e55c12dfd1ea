package replication

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// Namespaced implements replica.Sources.
func (w *renderer) Namespaced(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	resource, err := w.plan.reconciler.Kinds.Resolve(ctx, kind)
	return resource.Namespaced, err
}

// Read implements replica.Sources, as the plan's account.
func (w *renderer) Read(ctx context.Context, request replica.Request) ([]*unstructured.Unstructured, error) {
	resource, err := w.plan.reconciler.Kinds.Resolve(ctx, request.Query.Kind)
	if err != nil {
		return nil, err
	}
	query := load.Query{Query: request.Query, Identity: w.plan.account.Username(), Resource: resource}
	w.queries = append(w.queries, query)
	// Other destinations wait for this read too, so it must not queue behind the writes to a slow Tenant.
	ctx = fair.NewContext(ctx, w.plan.reconciler.shareOf(w.plan.object.key(), ledger.Slot{}))
	result, missing, err := w.read(ctx, load.Request{
		Slot: destinationOf(w.it).Slot(), Query: query, Watch: watchFor(request, query), Fresh: w.fresh && request.Copy == nil,
	})
	if err != nil {
		return nil, err
	}
	if request.Copy == nil && len(request.Block.Generators) > 0 {
		w.loaded[request.Block] = append(w.loaded[request.Block], result)
	}
	for _, absence := range missing {
		w.spare(request, query, absence)
	}
	return result.Objects, nil
}

// TenantValue implements replica.Sources.
func (w *renderer) TenantValue(tenant *capsule.Tenant) (map[string]any, error) {
	return w.plan.reconciler.tenantValues.get(w.plan.reconciler.Directory, tenant, w.plan.Program)
}

// Execute implements replica.Sources.
func (w *renderer) Execute(ctx context.Context, template *render.Template, input render.Input) ([]map[string]any, error) {
	release, err := w.plan.reconciler.Rendering.Templates.Acquire(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer release()
	return template.Objects(ctx, input)
}

// watchFor narrows a watch by the parts of a reference that are the same for every iteration.
func watchFor(request replica.Request, query load.Query) watch.Scope {
	scope := watch.Scope{Resource: query.Resource.GroupVersionResource}
	if !render.HasTags(request.Reference.Namespace) {
		scope.Namespace = query.Namespace
	}
	if !render.HasTags(request.Reference.Name) {
		scope.Name = query.Name
	}
	if !request.SelectorVaries() {
		scope.Selector = query.Selector
	}
	return scope
}
