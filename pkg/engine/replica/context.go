package replica

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// untrusted is the part of a template's context that a tenant can write.
var untrusted = [][]string{{"namespace", "metadata", "annotations"}, {"replications", "metadata", "annotations"}}

// baseContext returns $.tenant, $.namespace and $.replications. They come
// without managed fields and the last-applied annotation.
func (w *renderer) baseContext() (map[string]any, error) {
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(w.plan.object.ObjectMeta)
	if err != nil {
		return nil, err
	}
	data := map[string]any{"replications": withMaps(map[string]any{"metadata": metadata})}
	if data["tenant"], err = w.sources.TenantValue(w.it.tenant); err != nil {
		return nil, err
	}
	if w.it.namespace != nil {
		data["namespace"], err = contextValue(w.it.namespace, "v1", "Namespace")
	}
	return data, err
}

func contextValue(object runtime.Object, apiVersion, kind string) (map[string]any, error) {
	value, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	value["apiVersion"], value["kind"] = apiVersion, kind
	return withMaps(value), nil
}

// withMaps lets a template look into labels and annotations without checking that there are any.
func withMaps(value map[string]any) map[string]any {
	metadata := value["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		if metadata[field] == nil {
			metadata[field] = map[string]any{}
		}
	}
	return value
}

// TenantValue returns $.tenant for a Tenant with the given owners and namespaces. For nil it returns an
// empty Tenant named NoTenant.
func TenantValue(source *capsule.Tenant, owners []capsule.Owner, members []string) (map[string]any, error) {
	tenant := &capsule.Tenant{}
	tenant.Name = NoTenant
	if source != nil {
		*tenant = *source
		// The Tenant's stored status may lag behind these values.
		tenant.Status.Owners, tenant.Status.Namespaces, tenant.Status.Size = owners, members, int32(len(members))
	}
	value, err := contextValue(tenant, capsule.SchemeGroupVersion.String(), "Tenant")
	if err != nil {
		return nil, err
	}
	value["rbac"] = rbacOf(tenant)
	return value, nil
}

// Visible returns a Tenant, which may be nil, without the parts that the program's templates are not given.
func (p *Program) Visible(tenant *capsule.Tenant) *capsule.Tenant {
	if tenant == nil || p.ReadsSpaces {
		return tenant
	}
	visible := *tenant
	visible.Status.Spaces = nil
	return &visible
}

func rbacOf(tenant *capsule.Tenant) []any {
	subjects := slices.Clone(tenant.Status.Owners)
	for _, binding := range tenant.Spec.AdditionalRoleBindings {
		for _, subject := range binding.Subjects {
			name := subject.Name
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace != "" {
				name = serviceaccount.MakeUsername(subject.Namespace, name)
			}
			subjects = append(subjects, capsule.Owner{Kind: capsule.OwnerKind(subject.Kind), Name: name, ClusterRoles: []string{binding.ClusterRoleName}})
		}
	}
	rbac := []any{}
	for _, subject := range persona.Merge(subjects) {
		roles := []any{}
		for _, role := range slices.Sorted(slices.Values(subject.ClusterRoles)) {
			roles = append(roles, role)
		}
		rbac = append(rbac, map[string]any{"Kind": string(subject.Kind), "Name": subject.Name, "Roles": roles})
	}
	return rbac
}
