// Package directory answers, from the engine's caches, which namespaces belong
// to which Tenant and who owns it.
package directory

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	capsuleinformers "github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions/capsule/v1beta2"
)

// Directory reads Namespaces, Tenants and their owners. What it returns is
// shared and must not be changed.
type Directory struct {
	*Namespaces
	TenantInformer        cache.SharedIndexInformer
	OwnerInformer         cache.SharedIndexInformer
	ConfigurationInformer cache.SharedIndexInformer
	// Capsule is set if those three hold Capsule's objects, and not those of our own store.
	Capsule *beside.Reader

	ownersChanged func(tenant string)
	listeners     []func()
	awaited       awaited
	impersonation atomic.Pointer[impersonation]

	mu sync.Mutex
	// roster is nil if it is out of date, and consulted is set once there has been one.
	roster    *Roster
	consulted bool
	// failures says, by resource, why Capsule's objects cannot be read.
	failures map[string]string
}

// New must be called before the informers start.
func New(namespaces *Namespaces, own capsuleinformers.Interface) (*Directory, error) {
	d := &Directory{
		Namespaces:            namespaces,
		TenantInformer:        own.Tenants().Informer(),
		OwnerInformer:         own.TenantOwners().Informer(),
		ConfigurationInformer: own.CapsuleConfigurations().Informer(),
	}
	return d, d.followRoster()
}

func (d *Directory) followRoster() error {
	d.ownersChanged = func(string) {}
	return errors.Join(loop.OnChange(d.OwnerInformer, d.ownerChanged), loop.OnChange(d.ConfigurationInformer, d.configurationChanged))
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
	return replica.TenantOf(d, namespace)
}

// MemberOf is the name of TenantOf, or empty.
func (d *Directory) MemberOf(namespace string) string {
	if tenant := d.TenantOf(namespace); tenant != nil {
		return tenant.Name
	}
	return ""
}

// TenantNames returns every Tenant's name, sorted.
func (d *Directory) TenantNames() []string { return sortedKeys(d.TenantInformer) }

// Cordoned reports whether a namespace is cordoned, by its own label or through its Tenant.
func (d *Directory) Cordoned(namespace string) bool { return replica.Cordoned(d, namespace) }

func lookup[T any](informer cache.SharedIndexInformer, name string) *T {
	object, _, _ := informer.GetStore().GetByKey(name)
	typed, _ := object.(*T)
	return typed
}

// List returns all that an informer holds, in no order.
func List[T any](informer cache.SharedIndexInformer) []*T {
	var objects []*T
	for _, object := range informer.GetStore().List() {
		objects = append(objects, object.(*T))
	}
	return objects
}

func sortedKeys(informer cache.SharedIndexInformer) []string {
	keys := informer.GetStore().ListKeys()
	slices.Sort(keys)
	return keys
}
