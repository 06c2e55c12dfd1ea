// Package tenancy answers, from the engine's caches, which namespaces belong
// to which Tenant and who owns it.
package tenancy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const byTenant = "tenant"

// Directory reads Namespaces and Tenants. What it returns is shared and must not be changed.
type Directory struct {
	NamespaceInformer cache.SharedIndexInformer
	TenantInformer    cache.SharedIndexInformer
}

// NewDirectory must be called before the informers start.
func NewDirectory(namespaces, tenants cache.SharedIndexInformer) (*Directory, error) {
	err := namespaces.AddIndexers(cache.Indexers{byTenant: func(object any) ([]string, error) {
		return []string{TenantName(object.(*corev1.Namespace))}, nil
	}})
	return &Directory{NamespaceInformer: namespaces, TenantInformer: tenants}, err
}

// TenantName is the Tenant that a namespace's label names, which need not exist.
func TenantName(namespace *corev1.Namespace) string {
	if namespace == nil {
		return ""
	}
	return namespace.Labels[capsule.TenantLabel]
}

// Namespace returns nil if there is none of that name.
func (d *Directory) Namespace(name string) *corev1.Namespace {
	return lookup[corev1.Namespace](d.NamespaceInformer, name)
}

// Tenant returns nil if there is none of that name.
func (d *Directory) Tenant(name string) *capsule.Tenant {
	return lookup[capsule.Tenant](d.TenantInformer, name)
}

// ActiveTenant is like Tenant, but a terminating Tenant counts as gone.
func (d *Directory) ActiveTenant(name string) *capsule.Tenant {
	if tenant := d.Tenant(name); tenant != nil && tenant.DeletionTimestamp == nil {
		return tenant
	}
	return nil
}

// TenantOf returns the active Tenant that a namespace belongs to, or nil.
func (d *Directory) TenantOf(namespace string) *capsule.Tenant {
	return d.ActiveTenant(TenantName(d.Namespace(namespace)))
}

// Members returns the sorted names of the namespaces that carry a Tenant's label.
func (d *Directory) Members(tenant string) []string {
	// The index was added in NewDirectory, so this cannot fail.
	names, _ := d.NamespaceInformer.GetIndexer().IndexKeys(byTenant, tenant)
	slices.Sort(names)
	return names
}

// NamespaceNames returns every namespace's name, sorted.
func (d *Directory) NamespaceNames() []string { return sortedKeys(d.NamespaceInformer) }

// TenantNames returns every Tenant's name, sorted.
func (d *Directory) TenantNames() []string { return sortedKeys(d.TenantInformer) }

// Cordoned reports whether a namespace is cordoned, by its own label or through its Tenant.
func (d *Directory) Cordoned(namespace string) bool {
	object := d.Namespace(namespace)
	if object == nil || object.DeletionTimestamp != nil {
		return false
	}
	tenant := d.ActiveTenant(TenantName(object))
	return object.Labels[capsule.CordonedLabel] == "true" || tenant != nil && tenant.Spec.Cordoned
}

// Owners returns a Tenant's effective owners: sorted, and each once with all its roles.
func (d *Directory) Owners(tenant *capsule.Tenant) []capsule.Owner {
	return MergeOwners(tenant.Spec.Owners)
}

// MergeOwners sorts owners and unites the roles of equal ones.
func MergeOwners(owners []capsule.Owner) []capsule.Owner {
	order := func(a, b capsule.Owner) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	var merged []capsule.Owner
	for _, owner := range slices.SortedStableFunc(slices.Values(owners), order) {
		if len(merged) == 0 || order(merged[len(merged)-1], owner) != 0 {
			merged = append(merged, capsule.Owner{Kind: owner.Kind, Name: owner.Name, ClusterRoles: []string{}})
		}
		last := &merged[len(merged)-1]
		for _, role := range owner.ClusterRoles {
			if !slices.Contains(last.ClusterRoles, role) {
				last.ClusterRoles = append(last.ClusterRoles, role)
			}
		}
	}
	return merged
}

func lookup[T any](informer cache.SharedIndexInformer, name string) *T {
	object, _, _ := informer.GetStore().GetByKey(name)
	typed, _ := object.(*T)
	return typed
}

func sortedKeys(informer cache.SharedIndexInformer) []string {
	keys := informer.GetStore().ListKeys()
	slices.Sort(keys)
	return keys
}
