package tenantspec_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/testing/policytest"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func BenchmarkAdmitPod(b *testing.B) {
	policy := tenantspec.WorkloadPolicies(metav1.LabelSelectorRequirement{}, nil)["pods"]
	validator := policytest.NewValidator(b, &policy)
	marks := marksOf(b, `containerRegistries: {allowed: [quay.io], allowedRegex: '^oil\.example\.org$'}, imagePullPolicies: [Always],
		priorityClasses: {allowed: [low]}, runtimeClasses: {allowed: [sandbox]}`)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: marks.Labels, Annotations: marks.Annotations}}
	pod := &corev1.Pod{Spec: corev1.PodSpec{PriorityClassName: "low", Containers: []corev1.Container{
		{Name: "app", Image: "oil.example.org/app", ImagePullPolicy: corev1.PullAlways},
		{Name: "proxy", Image: "quay.io/proxy", ImagePullPolicy: corev1.PullAlways},
	}, Volumes: []corev1.Volume{{Name: "token"}}}}
	request := &admission.VersionedAttributes{
		Attributes: admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "web", "it", schema.GroupVersionResource{}, "",
			admission.Create, nil, false, &user.DefaultInfo{Name: "alice"}),
		VersionedObject: admission.NewLazyObject(pod), VersionedOldObject: admission.NewLazyObject(nil),
	}
	b.ReportAllocs()
	for b.Loop() {
		for _, decision := range validator.Validate(b.Context(), request.GetResource(), request, nil, namespace, celconfig.RuntimeCELCostBudget, nil).Decisions {
			if decision.Action != validating.ActionAdmit {
				b.Fatal(decision.Message)
			}
		}
	}
}
