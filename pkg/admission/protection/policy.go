// Package protection builds the ValidatingAdmissionPolicy that guards the
// engine's targets and their marks. The cluster evaluates it, so it holds while
// the server is down.
package protection

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

// PolicyName names the policy, and starts the name of each binding.
const PolicyName = "tenure-protection"

// Config says whose marks are guarded.
type Config struct {
	// Families are the families that this server runs. The marks of any other
	// family are ordinary metadata to the policy.
	Families []marks.Family
	// ServerUsername is the server's own identity, which removes stranded marks.
	ServerUsername string
	// BesideCapsule leaves Capsule's objects alone. They have the same labels as ours.
	BesideCapsule bool
}

// Policy returns the policy, with every default filled in.
func (c Config) Policy() *admissionv1.ValidatingAdmissionPolicy {
	constraints := matching(metav1.LabelSelector{})
	constraints.ResourceRules = []admissionv1.NamedRuleWithOperations{{
		RuleWithOperations: admissionv1.RuleWithOperations{
			// Creates pass, so that a backup can be restored.
			Operations: []admissionv1.OperationType{admissionv1.Update, admissionv1.Delete},
			Rule: admissionv1.Rule{
				APIGroups:   []string{"*"},
				APIVersions: []string{"*"},
				Resources:   []string{"*/*"},
				Scope:       new(admissionv1.AllScopes),
			},
		},
	}}
	rules := validations()
	conditions := []admissionv1.MatchCondition{{Name: "not-exempt", Expression: c.notExempt()}}
	if c.BesideCapsule {
		conditions = append(conditions, admissionv1.MatchCondition{Name: "not-capsules", Expression: namesItself()})
		rules = append(rules, notAppliedByCapsule())
	}
	return &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: PolicyName},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admissionv1.Fail),
			MatchConstraints: constraints,
			MatchConditions:  conditions,
			Variables:        c.variables(),
			Validations:      rules,
		},
	}
}

// Bindings returns one binding for each label that is a mark, because a selector cannot say "any of these labels".
// The first takes every target, and the others leave those out. They do not leave out each other's objects, which
// are rare, since kube-apiserver parses all of their selectors for each update and delete in the cluster.
func (c Config) Bindings() []*admissionv1.ValidatingAdmissionPolicyBinding {
	var bindings []*admissionv1.ValidatingAdmissionPolicyBinding
	labels := c.labels()
	for i, label := range labels {
		selector := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{label.present()}}
		if i > 0 {
			selector.MatchExpressions = append(selector.MatchExpressions, labels[0].absent())
		}
		bindings = append(bindings, &admissionv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: label.bindingName()},
			Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName:        PolicyName,
				MatchResources:    matching(selector),
				ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			},
		})
	}
	return bindings
}

// UnusedBindings names the bindings that only other families need. A server
// that once ran those families has left them in the cluster.
func (c Config) UnusedBindings() []string {
	var names []string
	for _, label := range c.allLabels() {
		if !label.guarded {
			names = append(names, label.bindingName())
		}
	}
	return names
}

func matching(objects metav1.LabelSelector) *admissionv1.MatchResources {
	return &admissionv1.MatchResources{
		MatchPolicy:       new(admissionv1.Equivalent),
		NamespaceSelector: &metav1.LabelSelector{},
		ObjectSelector:    &objects,
	}
}
