package replication

import (
	"context"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// tenant returns nil if there is none of that name.
func (a *Admission) tenant(ctx context.Context, name string) (*v1beta2.Tenant, error) {
	if a.Capsule != nil {
		return a.Capsule.Tenant(ctx, name)
	}
	tenant, err := a.Tenants.Get(request.WithNamespace(ctx, metav1.NamespaceNone), name, &metav1.GetOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return tenant.(*v1beta2.Tenant), nil
}

func (a *Admission) allTenants(ctx context.Context) (tenants []v1beta2.Tenant, err error) {
	if a.Capsule != nil {
		listing, err := beside.List[v1beta2.Tenant](ctx, *a.Capsule, beside.Tenants)
		for _, tenant := range listing.Items {
			tenants = append(tenants, *tenant)
		}
		return tenants, err
	}
	list, err := a.Tenants.List(request.WithNamespace(ctx, metav1.NamespaceNone), &metainternal.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.(*v1beta2.TenantList).Items, nil
}
