package tenant

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// Classes knows the cluster's classes. classes.Catalog describes the methods.
type Classes interface {
	Run(ctx context.Context, kinds []schema.GroupVersionKind, changed func())
	Of(kind schema.GroupVersionKind) (classes map[string]labels.Set, known bool)
}

// followClasses keeps status.classes up to date. A change there then wakes the Tenant's namespaces.
func (r *Reconciler) followClasses(ctx context.Context) {
	r.Classes.Run(ctx, tenantspec.ClassKinds(), func() {
		for _, name := range r.Directory.TenantNames() {
			r.wakeStatus(name)
		}
	})
}

func (r *Reconciler) classes(stored *capsule.Tenant) capsule.Classes {
	return tenantspec.Classes(r.validTenants.get(stored), r.Classes.Of)
}

// withClasses returns the valid Tenant with the classes that its spec selects, even if the status has yet to follow
// the spec. A Tenant that is applied again after a loss of the store would otherwise lose them for a moment.
func (r *Reconciler) withClasses(stored *capsule.Tenant) *capsule.Tenant {
	valid := r.validTenants.get(stored)
	if valid == nil || stored.Status.ObservedGeneration == stored.Generation {
		return valid
	}
	ahead := *valid
	ahead.Status.Classes = r.classes(stored)
	return &ahead
}
