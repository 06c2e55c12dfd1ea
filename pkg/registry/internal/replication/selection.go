package replication

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// adviceTimeout bounds the work for one sort of warning. If it passes, the warning is left out.
const adviceTimeout = 2 * time.Second

// selection is the part of a replication that chooses its destinations.
type selection struct {
	// Namespace is empty for a global replication.
	Namespace string
	Scope     v1beta2.Scope
	Tenants   *metav1.LabelSelector
	// Blocks holds the namespace selector of each block.
	Blocks []*metav1.LabelSelector
}

func globalSelection(r *v1beta2.GlobalTenantResource) selection {
	return selection{Scope: r.Spec.Scope, Tenants: r.Spec.TenantSelector, Blocks: selectorsOf(r.Spec.Resources)}
}

func namespacedSelection(r *v1beta2.TenantResource) selection {
	return selection{Namespace: r.Namespace, Scope: v1beta2.ScopeNamespace, Blocks: selectorsOf(r.Spec.Resources)}
}

func selectorsOf(blocks []v1beta2.ResourceBlock) (selectors []*metav1.LabelSelector) {
	for i := range blocks {
		selectors = append(selectors, blocks[i].NamespaceSelector)
	}
	return selectors
}

// plan compiles no template. A selection that does not compile selects nothing.
func (s selection) plan(directory replica.Directory) *replica.Plan {
	bare := &v1beta2.GlobalTenantResource{}
	bare.Namespace, bare.Spec.Scope, bare.Spec.TenantSelector = s.Namespace, s.Scope, s.Tenants
	for _, selector := range s.Blocks {
		bare.Spec.Resources = append(bare.Spec.Resources, v1beta2.ResourceBlock{NamespaceSelector: selector, Policy: &managed.Policy{}})
	}
	// With a namespace, the view selects as a TenantResource does.
	object := replica.Global(bare)
	program, _ := replica.Compile(object)
	return replica.NewPlan(object, program, directory)
}

// warnOfDeselection warns if an edit deselects most destinations.
func (a *Admission) warnOfDeselection(ctx context.Context, before, after selection) {
	if equality.Semantic.DeepEqual(before, after) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	directory, err := a.directory(ctx, after.Namespace)
	if err != nil {
		return
	}
	if message := deselection(directory, before, after); message != "" && ctx.Err() == nil {
		warning.AddWarning(ctx, "", message)
	}
}

func deselection(directory replica.Directory, before, after selection) string {
	slots, next, lost := before.plan(directory).Slots(), after.plan(directory), 0
	for _, slot := range slots {
		if next.Iterate(slot) == nil {
			lost++
		}
	}
	if lost < 2 || 2*lost <= len(slots) {
		return ""
	}
	noun := "namespaces"
	if before.Scope == v1beta2.ScopeTenant {
		noun = "Tenants"
	}
	return fmt.Sprintf("this edit deselects %d of the %d %s that were selected, so their objects are pruned; kubectl tenure diff shows what an edit deletes", lost, len(slots), noun)
}

// directory reads what a replication in a namespace can select, or a global one if that is empty.
func (a *Admission) directory(ctx context.Context, namespace string) (replica.Directory, error) {
	var tenants []v1beta2.Tenant
	// kube-apiserver answers this from its cache.
	options := metav1.ListOptions{ResourceVersion: "0"}
	if namespace == "" {
		var err error
		if tenants, err = a.allTenants(ctx); err != nil {
			return nil, err
		}
	} else {
		name, tenant, err := a.tenantOf(ctx, namespace)
		if tenant == nil {
			return replica.NewDirectory(nil, nil), err
		}
		tenants, options.LabelSelector = []v1beta2.Tenant{*tenant}, v1beta2.TenantLabel+"="+name
	}
	namespaces, err := a.Cluster.CoreV1().Namespaces().List(ctx, options)
	if err != nil {
		return nil, err
	}
	return expiring{replica.NewDirectory(namespaces.Items, tenants), ctx.Done()}, nil
}

// expiring finds nothing once its time is up, which cuts short the matching of large selectors.
type expiring struct {
	replica.Directory
	done <-chan struct{}
}

func (d expiring) expired() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

func (d expiring) Namespace(name string) *corev1.Namespace {
	if d.expired() {
		return nil
	}
	return d.Directory.Namespace(name)
}

func (d expiring) ActiveTenant(name string) *v1beta2.Tenant {
	if d.expired() {
		return nil
	}
	return d.Directory.ActiveTenant(name)
}
