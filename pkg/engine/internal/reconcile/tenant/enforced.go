package tenant

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const maxEnforcedMessage = 8 << 10

// enforced returns the condition Enforced. failure is the error of a namespace whose sync fails, and spreading
// says that the spec has not been tried in every namespace.
func (r *Reconciler) enforced(tenant *capsule.Tenant, failure string, spreading bool) metav1.Condition {
	_, findings := validation.ReadTenant(tenant)
	findings.OnlyWarn = r.RulesOnlyWarn
	messages := findings.Warnings()
	var reason string
	switch {
	case len(findings.Invalid) > 0:
		reason = "InvalidValue"
	case len(findings.Ignored)+len(findings.Unknown)+len(findings.UnknownInItems) > 0:
		reason = "IgnoredFields"
	case len(messages) > 0:
		reason = "WarnOnly"
	case failure != "":
		reason = managed.ReasonFailed
	case spreading:
		reason, messages = managed.ReasonReconciling, []string{spreadingMessage}
	default:
		return metav1.Condition{Type: capsule.ConditionEnforced, Status: metav1.ConditionTrue, Reason: managed.ReasonSucceeded, Message: "every field is in force"}
	}
	if failure != "" {
		messages = append(messages, failure)
	}
	return metav1.Condition{
		Type: capsule.ConditionEnforced, Status: metav1.ConditionFalse, Reason: reason,
		Message: fmt.Sprintf("%.*s", maxEnforcedMessage, strings.Join(messages, "; ")),
	}
}
