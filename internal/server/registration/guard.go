package registration

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

// Guard returns a hook that has only a policy, and so is not to be served. The policy refuses a CRD that one
// of the registered APIs would hide.
func (a *APIServices) Guard() review.Hook {
	return review.Hook{
		Resource: "api-names",
		Synced:   func() bool { return true },
		Webhooks: func() review.Webhooks { return review.Webhooks{Policy: guardPolicy(a.Registered())} },
	}
}

// guardPolicy lets a CRD that already serves one of the versions be edited.
func guardPolicy(apis []API) *admissionv1.ValidatingAdmissionPolicySpec {
	policy := &admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{
			MatchPolicy: new(admissionv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule: admissionv1.Rule{
					APIGroups: []string{apiextensionsv1.GroupName}, APIVersions: []string{"v1"},
					Resources: []string{"customresourcedefinitions"}, Scope: new(admissionv1.AllScopes),
				},
			}}},
		},
	}
	for _, api := range apis {
		serves := fmt.Sprintf(".spec.versions.exists(v, v.name == %q && v.served)", api.Version)
		policy.Validations = append(policy.Validations, admissionv1.Validation{
			Expression: fmt.Sprintf("object.spec.group != %q || !object%s || oldObject != null && oldObject%[2]s", api.Group, serves),
			Message:    fmt.Sprintf("Tenure serves %s, and would hide the objects of this definition: %s", api.GroupVersion, api.Room),
			Reason:     new(metav1.StatusReasonForbidden),
		})
	}
	return policy
}
