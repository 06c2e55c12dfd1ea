package replication

import (
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/internal/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/tenancy"
)

// untrusted is the part of a template's context that a tenant can write.
var untrusted = [][]string{{"namespace", "metadata", "annotations"}, {"replications", "metadata", "annotations"}}

// baseContext returns $.tenant, $.namespace and $.replications. The informers
// have already dropped managed fields and the last-applied annotation.
func (r *Reconciler) baseContext(p *plan, it *iteration) (map[string]any, error) {
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p.object.ObjectMeta)
	if err != nil {
		return nil, err
	}
	data := map[string]any{"replications": withMaps(map[string]any{"metadata": metadata})}
	if data["tenant"], err = r.tenantValues.get(r.Directory, it.tenant); err != nil {
		return nil, err
	}
	if it.namespace != nil {
		data["namespace"], err = contextValue(it.namespace, "v1", "Namespace")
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

// tenantValues converts each version of a Tenant once: it lists all of its
// namespaces, so converting it for each of them would take quadratic time.
type tenantValues struct{ byName sync.Map }

type tenantValue struct {
	source *capsule.Tenant
	roster *tenancy.Roster
	value  map[string]any
}

func (t *tenantValues) get(directory *tenancy.Directory, source *capsule.Tenant) (map[string]any, error) {
	tenant := &capsule.Tenant{}
	tenant.Name = noTenant
	if source != nil {
		*tenant = *source
	}
	roster := directory.Roster()
	if cached, ok := t.byName.Load(tenant.Name); ok && cached.(tenantValue).source == source && cached.(tenantValue).roster == roster {
		return cached.(tenantValue).value, nil
	}
	if source != nil {
		// The stored status follows a moment later.
		tenant.Status.Owners, tenant.Status.Namespaces = roster.Owners(source), directory.Members(source.Name)
		tenant.Status.Size = int32(len(tenant.Status.Namespaces))
	}
	value, err := contextValue(tenant, capsule.SchemeGroupVersion.String(), "Tenant")
	if err != nil {
		return nil, err
	}
	value["rbac"] = rbacOf(tenant)
	t.byName.Store(tenant.Name, tenantValue{source: source, roster: roster, value: value})
	return value, nil
}

func (t *tenantValues) forget(name string) { t.byName.Delete(name) }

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
