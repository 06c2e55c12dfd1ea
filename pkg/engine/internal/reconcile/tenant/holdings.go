package tenant

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const suffixLength = 8

// holding is one kind of object that Tenants keep in their namespaces.
type holding struct {
	tenantspec.ObjectKind
	// uid is the parent UID under which the ledger records these objects for all Tenants. One lookup then
	// finds those of a namespace, even after it has moved to another Tenant.
	uid types.UID
	// separator goes between a name that is taken and its random suffix.
	separator string
}

var (
	bindings = holding{tenantspec.ObjectKind{GroupVersionKind: roleBindingKind, Resource: "rolebindings"}, "tenant-bindings", ":"}
	// ruleHoldings has quotas last, since a quota can limit the number of the others.
	ruleHoldings = []holding{
		{tenantspec.NetworkPolicies, "tenant-network-policies", "-"},
		{tenantspec.LimitRanges, "tenant-limit-ranges", "-"},
		{tenantspec.ResourceQuotas, "tenant-resource-quotas", "-"},
	}
	holdings = append([]holding{bindings}, ruleHoldings...)
)

func (h holding) parent(tenant string) apply.Parent {
	parent := parentOf(tenant)
	parent.UID = h.uid
	return parent
}

func (r *Reconciler) held(h holding, namespace string) []*ledger.Entry {
	return r.Ledger.InSlot(h.uid, ledger.Slot{Namespace: namespace})
}

// wanted is an object that a Tenant wants, under the name that it gets unless that is taken.
type wanted struct {
	*unstructured.Unstructured
	// key tells it from the others of its kind. version, if set, is a hash of its spec.
	key, version string
}

// origin is how the ledger records the key and the version. A role's name, which is a key, has no slash.
func (w wanted) origin() string { return strings.TrimSuffix(w.key+"/"+w.version, "/") }

func keyOf(entry *ledger.Entry) string {
	key, _, _ := strings.Cut(entry.Origin, "/")
	return key
}

// placement is the work on one Tenant's objects of one kind in one namespace.
type placement struct {
	holding
	tenant, namespace string
	// prompt prunes what is no longer wanted after each apply, whatever else fails. A binding grants access until then.
	prompt bool
}

// keep applies objects, and returns the other entries of their kind in the namespace. An object keeps the name
// that it has, and gets another if its name is taken.
func (r *Reconciler) keep(ctx context.Context, p placement, objects []wanted) (drops []*ledger.Entry, err error) {
	names := map[string]string{}
	for _, object := range objects {
		names[object.key] = object.GetName()
	}
	for _, entry := range r.held(p.holding, p.namespace) {
		if entry.Parent.Name == p.tenant && names[keyOf(entry)] != "" && entry.Failure.Stage != ledger.Pruning {
			names[keyOf(entry)] = entry.Target.Name
		}
	}
	batch := apply.Batch{
		Parent:      p.parent(p.tenant),
		Destination: ledger.Destination{Tenant: p.tenant, Namespace: p.namespace},
		Render: func(context.Context, bool) (rendering apply.Rendering, _ error) {
			for _, object := range objects {
				content := object.DeepCopy()
				content.SetName(names[object.key])
				rendering.Objects = append(rendering.Objects,
					apply.Object{Content: content, Origin: object.origin(), Manager: marks.TenantManager(p.tenant), Policy: ownPolicy})
			}
			return rendering, nil
		},
	}
	write := func() {
		drops, err = r.Applier.Apply(ctx, batch)
		// A name that was given up is pruned at once, so that the next sync does not return to it.
		r.Applier.Prune(ctx, batch.Parent, slices.DeleteFunc(slices.Clone(drops), func(drop *ledger.Entry) bool {
			return !p.prompt && drop.Claims() && !drop.Failure.Lingering
		}))
	}
	if write(); err == nil && r.renameBlocked(ctx, p, objects, names) {
		write()
	}
	if err != nil {
		return nil, err
	}
	return drops, failureOf(slices.DeleteFunc(r.held(p.holding, p.namespace), func(entry *ledger.Entry) bool {
		return !p.prompt && slices.ContainsFunc(drops, func(drop *ledger.Entry) bool { return drop.ID() == entry.ID() })
	}))
}

// renameBlocked adds a random suffix to each name that is already taken, either by somebody else's object or by
// one that is stuck terminating. The suffix is random so that nobody can take the new name in advance. It
// reports whether it changed any name.
func (r *Reconciler) renameBlocked(ctx context.Context, p placement, objects []wanted, names map[string]string) (renamed bool) {
	for _, entry := range r.held(p.holding, p.namespace) {
		if entry.Failure.Stage != ledger.Applying {
			continue
		}
		i := slices.IndexFunc(objects, func(object wanted) bool { return names[object.key] == entry.Target.Name })
		if i >= 0 && r.blocked(ctx, p.holding, entry) {
			names[objects[i].key], renamed = objects[i].GetName()+p.separator+rand.String(suffixLength), true
		}
	}
	return renamed
}

func (r *Reconciler) blocked(ctx context.Context, h holding, entry *ledger.Entry) bool {
	live, err := r.Metadata.Resource(h.GroupVersion().WithResource(h.Resource)).
		Namespace(entry.Target.Namespace).Get(ctx, entry.Target.Name, metav1.GetOptions{})
	return err == nil && (!entry.Claims() || live.DeletionTimestamp != nil)
}

// release prunes the objects in a namespace that are not the given Tenant's. tenant may be empty.
func (r *Reconciler) release(ctx context.Context, h holding, namespace, tenant string) error {
	foreign := func() []*ledger.Entry {
		return slices.DeleteFunc(r.held(h, namespace), func(entry *ledger.Entry) bool { return entry.Parent.Name == tenant })
	}
	r.Applier.Prune(ctx, h.parent(""), foreign())
	return failureOf(foreign())
}
