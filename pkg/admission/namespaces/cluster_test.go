package namespaces

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	authuser "k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/tenure-k8s/tenure/internal/testing/policytest"
)

// onlySteward gives the caller steward, and kube-apiserver, every right in the whole cluster.
var onlySteward = authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	if name := a.GetUser().GetName(); name == "steward" || name == authuser.APIServerUser {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
})

// cluster runs what a gate registers with kube-apiserver's own code.
type cluster struct {
	*testing.T
	gate *gate
	// down fails every call to the gate.
	down bool
	// warnings are those of the last write.
	warnings []string
}

func newCluster(t *testing.T, objects ...runtime.Object) *cluster {
	return &cluster{T: t, gate: newTestGate(t, nil, objects...)}
}

// write returns the namespace as it would be stored, or the message of the refusal.
func (c *cluster) write(who string, before, sent *corev1.Namespace) (*corev1.Namespace, string) {
	c.Helper()
	after := sent.DeepCopy()
	c.warnings = nil
	for _, webhook := range c.gate.assigningWebhooks().Mutating {
		request := call(who, before, after)
		if !slices.Contains(webhook.Rules[0].Operations, registrationv1.OperationType(request.Operation)) || !c.matches(webhook.MatchConditions, who, before, after) {
			continue
		}
		if c.down && webhook.FailurePolicy == nil {
			return nil, "failed calling webhook"
		}
		if c.down {
			continue
		}
		response := c.gate.handler(c.gate.mutate)(c.Context(), request)
		if !response.Allowed {
			return nil, response.Result.Message
		}
		c.patch(after, response)
	}
	for _, policy := range c.gate.judgingWebhooks().Policies {
		selector, err := metav1.LabelSelectorAsSelector(policy.Spec.MatchConstraints.ObjectSelector)
		must(c, err)
		if !selector.Matches(labels.Set(after.Labels)) && (before == nil || !selector.Matches(labels.Set(before.Labels))) {
			continue
		}
		if message := c.judge(&policy.Spec, who, before, after); message != "" && !policy.OnlyWarn {
			return nil, message
		} else if message != "" {
			c.warnings = append(c.warnings, message)
		}
	}
	return after, ""
}

func (c *cluster) patch(namespace *corev1.Namespace, response *admissionv1.AdmissionResponse) {
	c.warnings = append(c.warnings, response.Warnings...)
	if response.Patch == nil {
		return
	}
	var operations []struct {
		Path  string
		Value map[string]string
	}
	must(c, json.Unmarshal(response.Patch, &operations))
	fields := map[string]*map[string]string{"/metadata/labels": &namespace.Labels, "/metadata/annotations": &namespace.Annotations}
	for _, operation := range operations {
		*fields[operation.Path] = operation.Value
	}
}

func attributes(who string, before, after *corev1.Namespace) *admission.VersionedAttributes {
	fields, kind := strings.Fields(who), corev1.SchemeGroupVersion.WithKind("Namespace")
	var old runtime.Object
	operation := admission.Create
	if before != nil {
		old, operation = before, admission.Update
	}
	return &admission.VersionedAttributes{
		Attributes: admission.NewAttributesRecord(after, old, kind, after.Name, after.Name, corev1.SchemeGroupVersion.WithResource("namespaces"),
			"", operation, nil, false, &authuser.DefaultInfo{Name: fields[0], Groups: fields[1:]}),
		VersionedKind: kind, VersionedObject: admission.NewLazyObject(after), VersionedOldObject: admission.NewLazyObject(old),
	}
}

func (c *cluster) matches(conditions []registrationv1.MatchCondition, who string, before, after *corev1.Namespace) bool {
	c.Helper()
	return policytest.Matches(c.T, conditions, attributes(who, before, after), onlySteward)
}

// judge returns the message of the first validation that fails.
func (c *cluster) judge(spec *registrationv1.ValidatingAdmissionPolicySpec, who string, before, after *corev1.Namespace) string {
	c.Helper()
	if refusals := policytest.Refusals(c.T, spec, attributes(who, before, after), after, onlySteward); len(refusals) > 0 {
		return refusals[0]
	}
	return ""
}
