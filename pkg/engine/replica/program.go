// Package replica is the part of a replication that needs no cluster: it compiles a spec, selects its
// iterations and renders them. The engine and the kubectl plugin both use it, so they cannot disagree.
package replica

import (
	"fmt"
	"regexp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/versioned"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// Replication is a view of a TenantResource or GlobalTenantResource. It points into the object and never
// changes it.
type Replication struct {
	*metav1.ObjectMeta
	Spec  *capsule.ReplicationSpec
	Scope capsule.Scope

	tenantSelector *metav1.LabelSelector
}

// Namespaced returns a TenantResource as a Replication.
func Namespaced(object *capsule.TenantResource) Replication {
	return Replication{ObjectMeta: &object.ObjectMeta, Spec: &object.Spec.ReplicationSpec, Scope: capsule.ScopeNamespace}
}

// Global returns a GlobalTenantResource as a Replication.
func Global(object *capsule.GlobalTenantResource) Replication {
	return Replication{ObjectMeta: &object.ObjectMeta, Spec: &object.Spec.ReplicationSpec, Scope: object.Spec.Scope, tenantSelector: object.Spec.TenantSelector}
}

func (r Replication) global() bool { return r.Namespace == "" }

// Program is one generation of a spec, compiled.
type Program struct {
	Generation     int64
	blocks         []block
	tenantSelector labels.Selector
	// ReadsStatus is set if a template may depend on a Tenant's status.
	ReadsStatus bool
	// ReadsSpaces is set if a template names status.spaces, which is too large to give to every template.
	ReadsSpaces bool
	// ReadsRBAC is set if a template may depend on $.tenant.rbac.
	ReadsRBAC bool
}

type block struct {
	*capsule.ResourceBlock
	index    int
	selector labels.Selector
	// compiled can take a hundred times the memory of the block's text. So it is kept
	// only while it is in use, and is compiled again after the collector has taken it.
	compiled *versioned.Weak[compiledBlock]
}

type compiledBlock struct {
	condition *expr.Condition
	rawItems  []map[string]any
	templates []*render.Template
}

// Compile parses the selectors, conditions and templates of a replication that has its defaults.
func Compile(object Replication) (*Program, error) {
	tenantSelector, err := selectorOf(object.tenantSelector)
	if err != nil {
		return nil, fmt.Errorf("tenantSelector: %w", err)
	}
	p := &Program{Generation: object.Generation, tenantSelector: tenantSelector}
	for i := range object.Spec.Resources {
		b, err := compileBlock(&object.Spec.Resources[i], i)
		if err != nil {
			return nil, fmt.Errorf("resources[%d]: %w", i, err)
		}
		p.blocks = append(p.blocks, b)
		for _, generator := range b.Generators {
			p.ReadsStatus = p.ReadsStatus || strings.Contains(generator.Template, "status")
			p.ReadsSpaces = p.ReadsSpaces || spacesWord.MatchString(generator.Template)
			p.ReadsRBAC = p.ReadsRBAC || strings.Contains(strings.ReplaceAll(generator.Template, rbacv1.GroupName, ""), "rbac")
		}
	}
	return p, nil
}

// spacesWord does not match "namespaces".
var spacesWord = regexp.MustCompile(`\bspaces\b`)

func compileBlock(spec *capsule.ResourceBlock, index int) (b block, err error) {
	b = block{ResourceBlock: spec, index: index, compiled: &versioned.Weak[compiledBlock]{}}
	if b.selector, err = selectorOf(spec.NamespaceSelector); err != nil {
		return b, err
	}
	_, err = b.content()
	return b, err
}

func (b *block) content() (*compiledBlock, error) {
	return b.compiled.Get(func() (*compiledBlock, error) { return compileContent(b.ResourceBlock) })
}

func compileContent(spec *capsule.ResourceBlock) (b *compiledBlock, err error) {
	b = &compiledBlock{}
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
