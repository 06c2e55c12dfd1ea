package review

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPolicyForFewResourcesSelectsInItsBinding(t *testing.T) {
	marked := &metav1.LabelSelector{MatchLabels: map[string]string{"marked": "true"}}
	spec := registrationv1.ValidatingAdmissionPolicySpec{MatchConstraints: &registrationv1.MatchResources{NamespaceSelector: marked, ObjectSelector: marked}}
	hook := Hook{Webhooks: func() Webhooks { return Webhooks{Policies: []Policy{{Name: "pods", Spec: spec}}} }}
	// The second round shows that the first left the hook's spec alone.
	for range 2 {
		all := Configure([]Hook{hook})
		policy, binding := all.Policies[0].Spec.MatchConstraints, all.PolicyBindings[0].Spec.MatchResources
		if policy.NamespaceSelector.Size()+policy.ObjectSelector.Size() > 0 || binding.NamespaceSelector != marked || binding.ObjectSelector != marked {
			t.Errorf("the policy matches %v, and its binding %v", policy, binding)
		}
	}
}
