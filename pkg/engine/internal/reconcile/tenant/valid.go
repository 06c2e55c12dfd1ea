package tenant

import (
	"sync"

	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// validTenants reads each version of a Tenant once, and not for each of its namespaces.
type validTenants struct{ byName sync.Map }

type validTenant struct{ stored, valid *capsule.Tenant }

// get returns what validation.ReadTenant does, or nil for nil. The result is shared and must not be changed.
func (v *validTenants) get(stored *capsule.Tenant) *capsule.Tenant {
	if stored == nil {
		return nil
	}
	if cached, ok := v.byName.Load(stored.Name); ok && cached.(validTenant).stored == stored {
		return cached.(validTenant).valid
	}
	valid, _ := validation.ReadTenant(stored)
	v.byName.Store(stored.Name, validTenant{stored: stored, valid: valid})
	return valid
}

func (v *validTenants) forget(name string) { v.byName.Delete(name) }
