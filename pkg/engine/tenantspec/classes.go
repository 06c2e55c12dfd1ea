package tenantspec

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/text"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// classKind ties a kind of class to its places in a Tenant's spec and status.
type classKind struct {
	kind   schema.GroupVersionKind
	limit  func(*capsule.TenantSpec) *capsule.DefaultedClasses
	status func(*capsule.Classes) *[]string
}

var (
	priorityClasses = classKind{
		schema.GroupVersionKind{Group: "scheduling.k8s.io", Version: "v1", Kind: "PriorityClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses { return s.PriorityClasses },
		func(c *capsule.Classes) *[]string { return &c.Priority },
	}
	runtimeClasses = classKind{
		schema.GroupVersionKind{Group: "node.k8s.io", Version: "v1", Kind: "RuntimeClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses { return s.RuntimeClasses },
		func(c *capsule.Classes) *[]string { return &c.Runtime },
	}
	storageClasses = classKind{
		schema.GroupVersionKind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses { return s.StorageClasses },
		func(c *capsule.Classes) *[]string { return &c.Storage },
	}
	deviceClasses = classKind{
		schema.GroupVersionKind{Group: "resource.k8s.io", Version: "v1", Kind: "DeviceClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses {
			if s.DeviceClasses == nil {
				return nil
			}
			return &capsule.DefaultedClasses{AllowedClasses: *s.DeviceClasses}
		},
		func(c *capsule.Classes) *[]string { return &c.Device },
	}
	ingressClasses = classKind{
		schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "IngressClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses { return orZero(s.IngressOptions).AllowedClasses },
		func(c *capsule.Classes) *[]string { return &c.Ingress },
	}
	gatewayClasses = classKind{
		schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "GatewayClass"},
		func(s *capsule.TenantSpec) *capsule.DefaultedClasses { return orZero(s.GatewayOptions).AllowedClasses },
		func(c *capsule.Classes) *[]string { return &c.Gateway },
	}

	classKinds = []classKind{priorityClasses, runtimeClasses, storageClasses, deviceClasses, ingressClasses, gatewayClasses}
)

// ClassKinds returns the kinds that status.classes lists.
func ClassKinds() (kinds []schema.GroupVersionKind) {
	for _, c := range classKinds {
		kinds = append(kinds, c.kind)
	}
	return kinds
}

// Classes returns the Tenant's status.classes. The function existing gives the labels of each class of a kind, by
// name. For a kind that it does not know yet, the Tenant keeps the names that it has.
func Classes(tenant *capsule.Tenant, existing func(schema.GroupVersionKind) (classes map[string]labels.Set, known bool)) capsule.Classes {
	status := tenant.Status.Classes
	for _, c := range classKinds {
		classes, known := existing(c.kind)
		if !known {
			continue
		}
		var names []string
		allows := classFilter(c.limit(&tenant.Spec))
		for name, set := range classes {
			if allows(name, set) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		*c.status(&status) = names
	}
	return status
}

func classFilter(limit *capsule.DefaultedClasses) func(string, labels.Set) bool {
	if limit == nil {
		return func(string, labels.Set) bool { return true }
	}
	selector := classSelector(limit)
	regex, err := regexp.Compile(limit.AllowedRegex)
	return func(name string, set labels.Set) bool {
		return name == limit.Default || slices.Contains(limit.Allowed, name) || selector != nil && selector.Matches(set) ||
			limit.AllowedRegex != "" && err == nil && regex.MatchString(name)
	}
}

// classSelector is nil if the Tenant selects no class by its labels.
func classSelector(limit *capsule.DefaultedClasses) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: limit.MatchLabels, MatchExpressions: limit.MatchExpressions})
	if err != nil || selector.Empty() {
		return nil
	}
	return selector
}

// setting takes names from the status only for a selector. Other Tenants' marks then stay as they are when classes change.
func (c classKind) setting(tenant *capsule.Tenant) *setting {
	limit := c.limit(&tenant.Spec)
	if limit == nil {
		return nil
	}
	names, selector := slices.Clone(limit.Allowed), classSelector(limit)
	if limit.Default != "" {
		names = append(names, limit.Default)
	}
	if selector != nil {
		names = append(names, *c.status(&tenant.Status.Classes)...)
	}
	set := allowing(&capsule.AllowedList{Allowed: names, AllowedRegex: limit.AllowedRegex})
	set.defaultClass = limit.Default
	if selector != nil {
		set.says += " (it selects classes by the labels " + text.Truncate(selector.String(), maxSaidBytes) + ")"
	}
	return set
}
