package namespaces

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const cordonMessage = "the namespace is cordoned (it has the label " + capsule.CordonedLabel +
	"), so users cannot write to it: ask an administrator to lift the cordon"

// cordonPolicy refuses users' writes in a cordoned namespace. As a policy it
// also covers the server's own kinds, and holds while the server is down.
func (g *gate) cordonPolicy(roster persona.Roster) *registrationv1.ValidatingAdmissionPolicySpec {
	var validations []registrationv1.Validation
	for _, listed := range celIsAmong(roster.Users()) {
		validations = append(validations, registrationv1.Validation{
			// A terminating namespace must be emptied, even if its controllers count as users.
			Expression: "!(" + listed + ") || has(namespaceObject.metadata.deletionTimestamp)",
			Message:    cordonMessage,
			Reason:     new(metav1.StatusReasonForbidden),
		})
	}
	if len(validations) == 0 {
		return nil
	}
	return &registrationv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(registrationv1.Fail),
		MatchConstraints: writesInCordonedNamespaces(),
		MatchConditions: slices.Concat(g.cordonExemptions(),
			noneOf("ignored", celIsIgnored(roster), ""), noneOf("administrator", celIsAmong(roster.Configuration.Administrators), "")),
		Validations: validations,
	}
}

func (g *gate) cordonExemptions() []registrationv1.MatchCondition {
	return []registrationv1.MatchCondition{g.notServer(), {
		// The engine must be able to clean up, even as an account that is a user.
		Name:       "not-engine",
		Expression: fmt.Sprintf(`!request.userInfo.?extra[?%q].hasValue()`, marks.EngineExtra),
	}, {
		Name:       "not-access-review",
		Expression: fmt.Sprintf(`request.resource.group != %q`, authorizationv1.GroupName),
	}}
}

func writesInCordonedNamespaces() *registrationv1.MatchResources {
	return &registrationv1.MatchResources{
		MatchPolicy:       new(registrationv1.Equivalent),
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{capsule.CordonedLabel: "true"}},
		ObjectSelector:    &metav1.LabelSelector{},
		ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update, registrationv1.Delete},
			Rule: registrationv1.Rule{
				APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}, Scope: new(registrationv1.NamespacedScope),
			},
		}}},
	}
}
