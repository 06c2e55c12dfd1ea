package replica

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/account"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// NoTenant is the Tenant name of an iteration that has no Tenant.
const NoTenant = "None"

// Slot identifies a possible iteration: by its namespace or, if it has none, by its Tenant.
type Slot struct{ Tenant, Namespace string }

// Plan combines a compiled replication with the Tenants and namespaces that it can select.
type Plan struct {
	// Program is nil if the replication is being deleted. The plan then selects nothing.
	*Program
	// Tenant is the Tenant of a TenantResource's namespace, or empty.
	Tenant string

	// tenantUID keeps the plan out of a later Tenant of the same name.
	tenantUID types.UID
	object    Replication
	directory Directory
}

// NewPlan returns a plan that follows the directory as it changes.
func NewPlan(object Replication, program *Program, directory Directory) *Plan {
	p := &Plan{Program: program, object: object, directory: directory}
	if tenant := TenantOf(directory, object.Namespace); tenant != nil {
		p.Tenant, p.tenantUID = tenant.Name, account.TenantUID(tenant)
	}
	return p
}

func (p *Plan) deleting() bool { return p.Program == nil }

// Iteration is one rendering of the blocks (the entries of spec.resources): for one namespace, for one
// Tenant, or once for the cluster, depending on the scope.
type Iteration struct {
	// Tenant may be NoTenant, and Namespace empty.
	Tenant, Namespace string

	// Either pointer may be nil.
	tenant    *capsule.Tenant
	namespace *corev1.Namespace
	blocks    []*block
	swallowed error
}

// SwallowedEffect ends every message about the error that Iteration.Swallowed returns.
const SwallowedEffect = "so the generator's output may be incomplete and nothing is deleted here"

// Swallowed names the first template function that failed in the last Render and gave
// an empty result, if any did. The objects may then be incomplete, so nothing may be deleted.
func (it *Iteration) Swallowed() error { return it.swallowed }

func (it *Iteration) String() string {
	switch {
	case it.tenant != nil && it.namespace != nil:
		return "tenant " + it.Tenant + ", namespace " + it.Namespace
	case it.namespace != nil:
		return "namespace " + it.Namespace
	case it.tenant != nil:
		return "tenant " + it.Tenant
	}
	return "scope None"
}

// Fits reports whether a slot suits the plan's scope. For example, scope Tenant has no slots with a
// namespace.
func (p *Plan) Fits(slot Slot) bool {
	switch p.object.Scope {
	case capsule.ScopeNone:
		return slot == Slot{Tenant: NoTenant}
	case capsule.ScopeTenant:
		return slot.Namespace == "" && slot.Tenant != NoTenant
	}
	return slot.Namespace != ""
}

// Iterate returns a slot's iteration, or nil if the plan does not select it.
func (p *Plan) Iterate(slot Slot) *Iteration {
	it, _ := p.iterate(slot)
	return it
}

func (p *Plan) iterate(slot Slot) (*Iteration, exclusion) {
	if p.deleting() {
		return nil, beingDeleted
	}
	if !p.Fits(slot) {
		return nil, otherScope
	}
	it := Iteration{Tenant: NoTenant, Namespace: slot.Namespace}
	tenant := slot.Tenant
	if slot.Namespace != "" {
		if it.namespace = p.directory.Namespace(slot.Namespace); it.namespace == nil || it.namespace.DeletionTimestamp != nil {
			return nil, namespaceGone
		}
		tenant = TenantName(it.namespace)
	}
	if it.tenant = p.directory.ActiveTenant(tenant); it.tenant != nil {
		it.Tenant = tenant
	}
	if scope := p.object.Scope; scope != capsule.ScopeNone && scope != capsule.ScopeAnyNamespace && !p.selects(it.tenant) {
		return nil, tenantNotSelected
	}
	for i := range p.blocks {
		if b := &p.blocks[i]; it.namespace == nil || b.selector.Matches(labels.Set(it.namespace.Labels)) {
			it.blocks = append(it.blocks, b)
		}
	}
	if len(it.blocks) == 0 {
		return nil, noBlock
	}
	// Most slots are left out, and only the others are worth an allocation.
	return new(it), included
}

func (p *Plan) selects(tenant *capsule.Tenant) bool {
	if tenant == nil || !p.object.global() {
		return tenant != nil && tenant.Name == p.Tenant && account.TenantUID(tenant) == p.tenantUID
	}
	return p.tenantSelector.Matches(labels.Set(tenant.Labels))
}

// Reselects reports whether a change to a namespace may change which blocks it gets.
func (p *Plan) Reselects(before, after *corev1.Namespace) bool {
	if p.deleting() || before == nil || after == nil || TenantName(before) != TenantName(after) {
		return true
	}
	return slices.ContainsFunc(p.blocks, func(b block) bool {
		return b.selector.Matches(labels.Set(before.Labels)) != b.selector.Matches(labels.Set(after.Labels))
	})
}

// SelectedTenants returns the sorted names of the Tenants that the plan selects.
func (p *Plan) SelectedTenants() []string {
	var names []string
	for _, name := range p.directory.TenantNames() {
		if p.selects(p.directory.ActiveTenant(name)) {
			names = append(names, name)
		}
	}
	return names
}

// Slots returns the slots that have an iteration.
func (p *Plan) Slots() []Slot {
	var slots []Slot
	add := func(slot Slot) {
		if p.Iterate(slot) != nil {
			slots = append(slots, slot)
		}
	}
	switch scope := p.object.Scope; {
	case p.deleting():
	case scope == capsule.ScopeNone:
		add(Slot{Tenant: NoTenant})
	case scope == capsule.ScopeAnyNamespace:
		for _, name := range p.directory.NamespaceNames() {
			add(Slot{Namespace: name})
		}
	default:
		for _, tenant := range p.SelectedTenants() {
			add(Slot{Tenant: tenant})
			for _, name := range p.directory.Members(tenant) {
				add(Slot{Namespace: name})
			}
		}
	}
	return slots
}

// Cordoned reports whether a slot's Tenant or namespace is cordoned, so that its objects must not be
// changed.
func (p *Plan) Cordoned(slot Slot) bool {
	if p.deleting() {
		return false
	}
	return halted(p.directory.ActiveTenant(slot.Tenant)) || Cordoned(p.directory, slot.Namespace)
}

// Problem says why the replication can select nothing at all, or is empty.
func (p *Plan) Problem() string {
	if p.deleting() || p.object.global() || p.Tenant != "" {
		return ""
	}
	return fmt.Sprintf("namespace %s does not belong to a tenant", p.object.Namespace)
}

// InTenant reports whether a namespace is in a TenantResource's own Tenant.
func (p *Plan) InTenant(namespace string) bool {
	return p.Tenant != "" && TenantName(p.directory.Namespace(namespace)) == p.Tenant
}
