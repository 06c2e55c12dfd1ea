package tenant

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// inherit takes over, in place, the objects that Capsule kept for a Tenant that was imported from it.
func (r *Reconciler) inherit(ctx context.Context, p placement, tenant *capsule.Tenant, objects []wanted) error {
	if tenant.Annotations[account.FormerUID] == "" {
		return nil
	}
	held := r.held(p.holding, p.namespace)
	for _, object := range objects {
		if slices.ContainsFunc(held, func(entry *ledger.Entry) bool { return entry.Claims() && keyOf(entry) == object.key }) {
			continue
		}
		// An object that cannot become the wanted one is left as it is, and ours gets another name.
		if err := r.inheritOne(ctx, p, object); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
			return fmt.Errorf("take over %s %s/%s: %w", p.Kind, p.namespace, object.GetName(), err)
		}
	}
	return nil
}

// inheritOne keeps nothing of the object but its identity. Anyone could have given it Capsule's label, and
// whoever did must not be left with a field, a finalizer or an owner reference on it.
func (r *Reconciler) inheritOne(ctx context.Context, p placement, object wanted) error {
	client := r.Metadata.Resource(p.GroupVersion().WithResource(p.Resource)).Namespace(p.namespace)
	live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil || live.DeletionTimestamp != nil || live.Labels[p.IndexLabel] != object.key || live.Annotations[marks.Target] != "" {
		return err
	}
	// set replaces whole fields, and fails with a conflict if the object has changed since it was last seen.
	set := func(fields map[string]any) error {
		fields["/metadata/resourceVersion"] = live.ResourceVersion
		var operations []operation
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			operations = append(operations, operation{"add", path, fields[path]})
		}
		patch, err := json.Marshal(operations)
		if err == nil {
			live, err = client.Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: marks.Manager})
		}
		return err
	}
	// The content goes first, since a patch becomes the manager of what it changes. The second one undoes that.
	if err := set(map[string]any{
		"/spec": object.Object["spec"], "/metadata/labels": object.GetLabels(), "/metadata/annotations": object.GetAnnotations(),
		"/metadata/finalizers": nil, "/metadata/ownerReferences": nil,
	}); err != nil {
		return err
	}
	parent := p.parent(p.tenant)
	claim := ledger.Entry{
		Target:  ledger.Target{Group: p.Group, Kind: p.Kind, Namespace: p.namespace, Name: object.GetName()},
		Version: p.Version, Parent: parent.Parent, Identity: parent.Identity, Manager: marks.TenantManager(p.tenant), Origin: object.origin(),
		Destination: ledger.Destination{Tenant: p.tenant, Namespace: p.namespace}, Policy: ownPolicy, Created: true, MemberOf: p.tenant,
	}
	for i, value := range plan.Marks(claim.Target, []*ledger.Entry{&claim}, nil, marks.Tenants) {
		if mark := marks.Mark(i); value != "" && mark.IsLabel() {
			metav1.SetMetaDataLabel(&live.ObjectMeta, mark.Key(), value)
		} else if value != "" {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, mark.Key(), value)
		}
	}
	if err := set(map[string]any{
		"/metadata/labels": live.Labels, "/metadata/annotations": live.Annotations,
		"/metadata/managedFields": []metav1.ManagedFieldsEntry{{
			Manager: claim.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: p.GroupVersion().String(), FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1(fmt.Sprintf(`{"f:metadata":{"f:labels":{"f:%s":{}}}}`, p.IndexLabel)),
		}},
	}); err != nil {
		return err
	}
	r.Applier.Reclaim(claim, watch.Summarize(live))
	return nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}
