package tenantspec

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// ObjectKind is a kind of which a Tenant keeps objects in each of its namespaces.
type ObjectKind struct {
	schema.GroupVersionKind
	Resource string
	// Field is the path of the Tenant's field that lists the objects.
	Field string
	// IndexLabel holds an object's position in that list.
	IndexLabel string
}

// The kinds. Their labels, and the names of their objects, are Capsule's.
var (
	NetworkPolicies = ObjectKind{networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), "networkpolicies", "spec.networkPolicies", "capsule.clastix.io/network-policy"}
	LimitRanges     = ObjectKind{corev1.SchemeGroupVersion.WithKind("LimitRange"), "limitranges", "spec.limitRanges", "capsule.clastix.io/limit-range"}
	ResourceQuotas  = ObjectKind{corev1.SchemeGroupVersion.WithKind("ResourceQuota"), "resourcequotas", "spec.resourceQuotas", "capsule.clastix.io/resource-quota"}
)

// Items returns the specs that a Tenant lists for the kind.
func (k ObjectKind) Items(tenant *capsule.Tenant) []runtime.RawExtension {
	switch spec := &tenant.Spec; {
	case k == NetworkPolicies && spec.NetworkPolicies != nil:
		return spec.NetworkPolicies.Items
	case k == LimitRanges && spec.LimitRanges != nil:
		return spec.LimitRanges.Items
	case k == ResourceQuotas && spec.ResourceQuotas != nil:
		return spec.ResourceQuotas.Items
	}
	return nil
}

// Objects returns a namespace's objects of one kind, in the order of the Tenant's list. usage is what Tally
// returned for the Tenant.
func Objects(tenant *capsule.Tenant, kind ObjectKind, namespace string, usage Usage) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, item := range kind.Items(tenant) {
		spec := map[string]any{}
		if err := utiljson.Unmarshal(item.Raw, &spec); err != nil {
			return nil, fmt.Errorf("read item %d: %w", i, err)
		}
		object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		object.SetGroupVersionKind(kind.GroupVersionKind)
		object.SetNamespace(namespace)
		object.SetName(fmt.Sprintf("capsule-%s-%d", tenant.Name, i))
		object.SetLabels(map[string]string{kind.IndexLabel: strconv.Itoa(i)})
		if kind == ResourceQuotas && i < len(usage) && len(usage[i].spec.Hard) > 0 {
			spec["hard"] = usage[i].hardIn(namespace)
			object.SetAnnotations(usage[i].totals())
		}
		objects = append(objects, object)
	}
	return objects, nil
}
