package directory

import (
	"cmp"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// Roster holds the configuration and the TenantOwners as they were at one moment.
type Roster struct {
	persona.Roster
	// owners caches Owners, so that all TenantOwners are searched once per Tenant and not once per namespace.
	owners sync.Map
	// reported is set beside Capsule, whose status also lists the ServiceAccounts that it has promoted to owners.
	reported bool
}

type knownOwners struct {
	uid        types.UID
	generation int64
	owners     []capsule.Owner
}

// Owners returns a Tenant's effective owners: sorted, and each once with all its roles.
func (r *Roster) Owners(tenant *capsule.Tenant) []capsule.Owner {
	if r.reported && len(tenant.Status.Owners) > 0 {
		return tenant.Status.Owners
	}
	value, _ := r.owners.Load(tenant.Name)
	known, ok := value.(knownOwners)
	if !ok || known.uid != tenant.UID || known.generation != tenant.Generation {
		known = knownOwners{uid: tenant.UID, generation: tenant.Generation, owners: r.Roster.Owners(tenant)}
		r.owners.Store(tenant.Name, known)
	}
	return known.owners
}

// Roster returns the same value until the configuration or a TenantOwner changes.
func (d *Directory) Roster() *Roster {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.roster == nil {
		d.roster, d.consulted = &Roster{Roster: persona.NewRoster(d.Configuration(), List[capsule.TenantOwner](d.OwnerInformer)), reported: d.Capsule != nil}, true
	}
	return d.roster
}

// Configuration returns the one that counts, or nil.
func (d *Directory) Configuration() *capsule.CapsuleConfiguration {
	return lookup[capsule.CapsuleConfiguration](d.ConfigurationInformer, capsule.DefaultConfigurationName)
}

// OnOwnersChange has changed called for each Tenant whose owners a TenantOwner
// or the configuration may have changed. It must be called before the informers start.
func (d *Directory) OnOwnersChange(changed func(tenant string)) { d.ownersChanged = changed }

func (d *Directory) ownerChanged(before, after *capsule.TenantOwner) {
	if before != nil && after != nil && sameSpec(&before.ObjectMeta, &after.ObjectMeta) && maps.Equal(before.Labels, after.Labels) {
		return
	}
	d.outdateRoster(func(tenant *capsule.Tenant) bool {
		selects := persona.Selects(tenant)
		return before != nil && selects(before) || after != nil && selects(after)
	})
}

func (d *Directory) configurationChanged(before, after *capsule.CapsuleConfiguration) {
	statusOnly := before != nil && after != nil && sameSpec(&before.ObjectMeta, &after.ObjectMeta)
	if !statusOnly && cmp.Or(after, before).Name == capsule.DefaultConfigurationName {
		d.outdateRoster(func(*capsule.Tenant) bool { return true })
	}
}

func sameSpec(a, b *metav1.ObjectMeta) bool {
	return a.UID == b.UID && a.Generation == b.Generation && a.DeletionTimestamp.Equal(b.DeletionTimestamp)
}

func (d *Directory) outdateRoster(affects func(*capsule.Tenant) bool) {
	d.mu.Lock()
	consulted := d.consulted
	d.roster = nil
	d.mu.Unlock()
	if !consulted {
		// The caches are still filling, and nobody has used a roster yet.
		return
	}
	for _, tenant := range List[capsule.Tenant](d.TenantInformer) {
		if affects(tenant) {
			d.ownersChanged(tenant.Name)
		}
	}
}
