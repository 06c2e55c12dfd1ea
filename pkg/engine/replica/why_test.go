package replica

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestWhyNotNamesWhatExcludesANamespace(t *testing.T) {
	member := func(name, tenant, stage string) corev1.Namespace {
		return corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{capsule.TenantLabel: tenant, "stage": stage}}}
	}
	gold := map[string]string{"plan": "gold"}
	directory := NewDirectory(
		[]corev1.Namespace{member("live", "blue", "live"), member("test", "blue", "test"), member("other", "red", "live"), member("stray", "", "live")},
		[]capsule.Tenant{{ObjectMeta: metav1.ObjectMeta{Name: "blue", Labels: gold}}, {ObjectMeta: metav1.ObjectMeta{Name: "red"}}},
	)
	object := &capsule.GlobalTenantResource{}
	object.Spec.TenantSelector = &metav1.LabelSelector{MatchLabels: gold}
	object.Spec.Resources = []capsule.ResourceBlock{{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"stage": "live"}}}}
	object.Default()
	program, err := Compile(Global(object))
	if err != nil {
		t.Fatal(err)
	}
	plan := NewPlan(Global(object), program, directory)
	for namespace, want := range map[string]string{
		"live":   "",
		"test":   "namespace test does not match resources[0].namespaceSelector (stage=live)",
		"other":  "tenant red does not match tenantSelector (plan=gold)",
		"stray":  "namespace stray does not belong to a tenant",
		"absent": "namespace absent does not exist",
	} {
		if got := plan.WhyNot(namespace); got != want {
			t.Errorf("%s: got %q, want %q", namespace, got, want)
		}
	}
}
