package replication

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-k8s/tenure/internal/account"
	"github.com/tenure-k8s/tenure/internal/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/tenancy"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// noTenant stands in where an iteration has no Tenant.
const noTenant = "None"

// program is one generation of a spec, compiled.
type program struct {
	generation     int64
	blocks         []block
	tenantSelector labels.Selector
	// readsStatus is set if a template may depend on a Tenant's status.
	readsStatus bool
	// readsRBAC is set if a template may depend on $.tenant.rbac.
	readsRBAC bool
}

type block struct {
	*capsule.ResourceBlock
	index     int
	selector  labels.Selector
	policy    ledger.Policy
	condition *expr.Condition
	rawItems  []map[string]any
	templates []*render.Template
}

func compile(object *replication) (*program, error) {
	tenantSelector, err := selectorOf(object.tenantSelector)
	if err != nil {
		return nil, fmt.Errorf("tenantSelector: %w", err)
	}
	p := &program{generation: object.Generation, tenantSelector: tenantSelector}
	for i := range object.spec.Resources {
		b, err := compileBlock(&object.spec.Resources[i], i)
		if err != nil {
			return nil, fmt.Errorf("resources[%d]: %w", i, err)
		}
		p.blocks = append(p.blocks, b)
		for _, generator := range b.Generators {
			p.readsStatus = p.readsStatus || strings.Contains(generator.Template, "status")
			p.readsRBAC = p.readsRBAC || strings.Contains(strings.ReplaceAll(generator.Template, rbacv1.GroupName, ""), "rbac")
		}
	}
	return p, nil
}

func compileBlock(spec *capsule.ResourceBlock, index int) (b block, err error) {
	b = block{ResourceBlock: spec, index: index, policy: ledger.PolicyOf(spec.Policy)}
	if b.selector, err = selectorOf(spec.NamespaceSelector); err != nil {
		return b, err
	}
	if source := spec.Policy.Condition; source != nil {
		if b.condition, err = expr.CompileCondition(*source); err != nil {
			return b, err
		}
	}
	b.rawItems = make([]map[string]any, len(spec.RawItems))
	for i, item := range spec.RawItems {
		if err := utiljson.Unmarshal(item.Raw, &b.rawItems[i]); err != nil {
			return b, err
		}
	}
	b.templates = make([]*render.Template, len(spec.Generators))
	for i, generator := range spec.Generators {
		if b.templates[i], err = render.Parse(generator.Template, render.MissingKey(generator.MissingKey)); err != nil {
			return b, err
		}
	}
	return b, nil
}

func selectorOf(selector *metav1.LabelSelector) (labels.Selector, error) {
	if selector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(selector)
}

// plan is all that a pass works from, apart from what it finds in the cluster.
type plan struct {
	// program is nil for a deletion, which renders nothing.
	*program
	object    *replication
	directory *tenancy.Directory
	// account is zero if it would be the executor of a Tenant, and there is none.
	account account.Account
	// tenant is a TenantResource's own, or empty.
	tenant        string
	managerPrefix string
}

func (r *Reconciler) newPlan(object *replication, program *program) *plan {
	p := &plan{program: program, object: object, directory: r.Directory, managerPrefix: marks.ReplicationPrefix(object.Namespace, object.Name)}
	if object.global() {
		p.account = r.Accounts.ForGlobal(object.named)
		return p
	}
	if tenant := r.Directory.TenantOf(object.Namespace); tenant != nil {
		p.tenant = tenant.Name
	}
	p.account, _ = r.Accounts.ForNamespaced(object.Namespace, object.named.Name, p.tenant)
	return p
}

func (p *plan) deleting() bool { return p.program == nil }

// iteration is one rendering of the blocks. Either pointer may be nil.
type iteration struct {
	ledger.Destination
	tenant    *capsule.Tenant
	namespace *corev1.Namespace
	blocks    []*block
}

func (it *iteration) String() string {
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

// fits reports whether a slot is of the form that the plan's scope has.
func (p *plan) fits(slot ledger.Slot) bool {
	switch p.object.scope {
	case capsule.ScopeNone:
		return slot == ledger.Slot{Tenant: noTenant}
	case capsule.ScopeTenant:
		return slot.Namespace == "" && slot.Tenant != noTenant
	}
	return slot.Namespace != ""
}

// iterate returns a slot's iteration, or nil if the plan does not select it.
func (p *plan) iterate(slot ledger.Slot) *iteration {
	if p.deleting() || !p.fits(slot) {
		return nil
	}
	it := &iteration{Destination: ledger.Destination{Tenant: noTenant, Namespace: slot.Namespace}}
	tenant := slot.Tenant
	if slot.Namespace != "" {
		if it.namespace = p.directory.Namespace(slot.Namespace); it.namespace == nil || it.namespace.DeletionTimestamp != nil {
			return nil
		}
		tenant = tenancy.TenantName(it.namespace)
	}
	if it.tenant = p.directory.ActiveTenant(tenant); it.tenant != nil {
		it.Tenant = tenant
	}
	if scope := p.object.scope; scope != capsule.ScopeNone && scope != capsule.ScopeAnyNamespace && !p.selects(it.tenant) {
		return nil
	}
	for i := range p.blocks {
		if b := &p.blocks[i]; it.namespace == nil || b.selector.Matches(labels.Set(it.namespace.Labels)) {
			it.blocks = append(it.blocks, b)
		}
	}
	if len(it.blocks) == 0 {
		return nil
	}
	return it
}

func (p *plan) selects(tenant *capsule.Tenant) bool {
	if tenant == nil || !p.object.global() {
		return tenant != nil && tenant.Name == p.tenant
	}
	return p.tenantSelector.Matches(labels.Set(tenant.Labels))
}

// reselects reports whether a change to a namespace may change which blocks it gets.
func (p *plan) reselects(before, after *corev1.Namespace) bool {
	if p.deleting() || before == nil || after == nil || tenancy.TenantName(before) != tenancy.TenantName(after) {
		return true
	}
	return slices.ContainsFunc(p.blocks, func(b block) bool {
		return b.selector.Matches(labels.Set(before.Labels)) != b.selector.Matches(labels.Set(after.Labels))
	})
}

func (p *plan) selectedTenants() []string {
	var names []string
	for _, name := range p.directory.TenantNames() {
		if p.selects(p.directory.ActiveTenant(name)) {
			names = append(names, name)
		}
	}
	return names
}

// slots returns the slots that have an iteration.
func (p *plan) slots() []ledger.Slot {
	var slots []ledger.Slot
	add := func(slot ledger.Slot) {
		if p.iterate(slot) != nil {
			slots = append(slots, slot)
		}
	}
	switch scope := p.object.scope; {
	case p.deleting():
	case scope == capsule.ScopeNone:
		add(ledger.Slot{Tenant: noTenant})
	case scope == capsule.ScopeAnyNamespace:
		for _, name := range p.directory.NamespaceNames() {
			add(ledger.Slot{Namespace: name})
		}
	default:
		for _, tenant := range p.selectedTenants() {
			add(ledger.Slot{Tenant: tenant})
			for _, name := range p.directory.Members(tenant) {
				add(ledger.Slot{Namespace: name})
			}
		}
	}
	return slots
}

// cordoned reports whether a slot's items must stay as they are.
func (p *plan) cordoned(slot ledger.Slot) bool {
	if p.deleting() {
		return false
	}
	tenant := p.directory.ActiveTenant(slot.Tenant)
	return tenant != nil && tenant.Spec.Cordoned || p.directory.Cordoned(slot.Namespace)
}

// problem is what keeps the whole replication from having any iteration, if anything.
func (p *plan) problem() string {
	if p.deleting() || p.object.global() || p.tenant != "" {
		return ""
	}
	return fmt.Sprintf("namespace %s does not belong to a tenant", p.object.Namespace)
}

// inTenant reports whether a namespace is in a TenantResource's own Tenant.
func (p *plan) inTenant(namespace string) bool {
	return p.tenant != "" && tenancy.TenantName(p.directory.Namespace(namespace)) == p.tenant
}
