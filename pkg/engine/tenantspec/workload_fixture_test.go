package tenantspec_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/testing/policytest"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// marksOf returns the marks of the Tenant oil, whose status lists the class "selected" of each kind.
func marksOf(t testing.TB, spec string) capsule.AdditionalMetadata {
	t.Helper()
	selected := []string{"selected"}
	stored := &capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "oil"}, Status: capsule.TenantStatus{Classes: capsule.Classes{
		Storage: selected, Priority: selected, Runtime: selected, Device: selected, Ingress: selected, Gateway: selected,
	}}}
	if err := yaml.Unmarshal([]byte("{"+spec+"}"), &stored.Spec); err != nil {
		t.Fatal(err)
	}
	tenant, findings := validation.ReadTenant(stored)
	if warnings := findings.Warnings(); len(warnings) > 0 {
		t.Fatal(warnings)
	}
	return tenantspec.Marks(tenant)
}

// write is a request. It is a create unless old is set.
type write struct {
	name, resource, old, object, group string
	// refusal is a part of the message, or empty for a request that passes.
	refusal string
}

func parseObject(t *testing.T, fields string) runtime.Object {
	t.Helper()
	if fields == "" {
		return nil
	}
	object := map[string]any{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object); err != nil {
		t.Fatal(err)
	}
	if object["metadata"] == nil {
		object["metadata"] = map[string]any{}
	}
	return &unstructured.Unstructured{Object: object}
}

// judge runs the writes through the policies, in a namespace of a Tenant with that spec.
func judge(t *testing.T, spec, resource string, writes ...write) {
	t.Helper()
	policies := tenantspec.WorkloadPolicies(metav1.LabelSelectorRequirement{}, []string{"global"})
	marks := marksOf(t, spec)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: marks.Labels, Annotations: marks.Annotations}}
	for _, w := range writes {
		t.Run(w.name, func(t *testing.T) {
			attributes := &admission.VersionedAttributes{
				Attributes: admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "web", "it", schema.GroupVersionResource{}, "",
					admission.Create, nil, false, &user.DefaultInfo{Name: "alice", Groups: strings.Fields(w.group)}),
				VersionedObject: admission.NewLazyObject(parseObject(t, w.object)), VersionedOldObject: admission.NewLazyObject(parseObject(t, w.old)),
			}
			var refusals []string
			for _, name := range slices.Sorted(maps.Keys(policies)) {
				policy := policies[name]
				label, resources := policy.MatchConstraints.NamespaceSelector.MatchExpressions[0].Key, policy.MatchConstraints.ResourceRules[0].Resources
				if marks.Labels[label] != "" && slices.Contains(resources, cmp.Or(w.resource, resource)) {
					refusals = append(refusals, policytest.Refusals(t, &policy, attributes, namespace, nil)...)
				}
			}
			if got := strings.Join(refusals, "\n"); (got == "") != (w.refusal == "") || !strings.Contains(got, w.refusal) {
				t.Errorf("got the refusal %q, want %q", got, w.refusal)
			}
		})
	}
}
