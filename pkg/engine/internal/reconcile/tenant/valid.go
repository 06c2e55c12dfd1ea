package tenant

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// validTenants reads each spec of a Tenant once, and not for each of its namespaces.
type validTenants struct {
	mu     sync.Mutex
	byName map[string]*validSpec
}

// validSpec is one generation of a Tenant, less its invalid fields. Its labels and status may be out of date.
type validSpec struct {
	*capsule.Tenant
	faults field.ErrorList
	// round is nil until the usage of shared quotas has been summed.
	round atomic.Pointer[round]
}

// get returns what validation.ReadTenant does, or nil for nil. The result is shared and must not be changed.
func (v *validTenants) get(stored *capsule.Tenant) *capsule.Tenant {
	if stored == nil {
		return nil
	}
	valid := *stored
	valid.Spec = v.spec(stored).Spec
	return &valid
}

func (v *validTenants) spec(stored *capsule.Tenant) *validSpec {
	v.mu.Lock()
	defer v.mu.Unlock()
	known := v.byName[stored.Name]
	if known != nil && versionOf(known.Tenant) == versionOf(stored) {
		return known
	}
	valid, findings := validation.ReadTenant(stored)
	if v.byName == nil {
		v.byName = map[string]*validSpec{}
	}
	v.byName[stored.Name] = &validSpec{Tenant: valid, faults: findings.Invalid}
	return v.byName[stored.Name]
}

func (v *validTenants) forget(name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.byName, name)
}

// invalid reports whether a field was left out for its value.
func (s *validSpec) invalid(path string) bool {
	return slices.ContainsFunc(s.faults, func(fault *field.Error) bool { return strings.HasPrefix(fault.Field, path) })
}
