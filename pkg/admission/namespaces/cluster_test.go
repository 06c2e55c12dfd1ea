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
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/admission"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	authuser "k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
)

// oldestCEL compiles as Kubernetes 1.30 does for a new policy or webhook.
var oldestCEL = environment.MustBaseEnvSet(version.MajorMinor(1, 29))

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

	compiled map[string]admissioncel.ConditionEvaluator
	policies map[string]validating.Validator
}

func newCluster(t *testing.T, objects ...runtime.Object) *cluster {
	return &cluster{T: t, gate: newTestGate(t, nil, objects...), compiled: map[string]admissioncel.ConditionEvaluator{}, policies: map[string]validating.Validator{}}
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
		if message := c.judge(policy.Name, &policy.Spec, who, before, after); message != "" && !policy.OnlyWarn {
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

func (c *cluster) compile(compiler admissioncel.ConditionCompiler, expressions ...admissioncel.ExpressionAccessor) admissioncel.ConditionEvaluator {
	c.Helper()
	compiled := compiler.CompileCondition(expressions, admissioncel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions)
	for _, err := range compiled.CompilationErrors() {
		c.Fatal(err)
	}
	return compiled
}

func (c *cluster) matches(conditions []registrationv1.MatchCondition, who string, before, after *corev1.Namespace) bool {
	c.Helper()
	return !slices.ContainsFunc(conditions, func(condition registrationv1.MatchCondition) bool {
		if c.compiled[condition.Expression] == nil {
			c.compiled[condition.Expression] = c.compile(admissioncel.NewConditionCompiler(oldestCEL), (*matchconditions.MatchCondition)(&condition))
		}
		result := matchconditions.NewMatcher(c.compiled[condition.Expression], nil, "webhook", "admit", "test").
			Match(c.Context(), attributes(who, before, after), nil, onlySteward)
		must(c, result.Error)
		return !result.Matches
	})
}

// judge returns the message of the first validation that fails.
func (c *cluster) judge(name string, spec *registrationv1.ValidatingAdmissionPolicySpec, who string, before, after *corev1.Namespace) string {
	c.Helper()
	if !c.matches(spec.MatchConditions, who, before, after) {
		return ""
	}
	if c.policies[name] == nil {
		c.policies[name] = c.validator(spec)
	}
	attributes := attributes(who, before, after)
	for _, decision := range c.policies[name].Validate(c.Context(), attributes.GetResource(), attributes, nil, after, celconfig.RuntimeCELCostBudget, onlySteward).Decisions {
		if decision.Evaluation == validating.EvalError {
			c.Fatal(decision.Message)
		}
		if decision.Action == validating.ActionDeny {
			return decision.Message
		}
	}
	return ""
}

func (c *cluster) validator(spec *registrationv1.ValidatingAdmissionPolicySpec) validating.Validator {
	c.Helper()
	compiler, err := admissioncel.NewCompositedCompiler(oldestCEL)
	must(c, err)
	for _, v := range spec.Variables {
		variable := &validating.Variable{Name: v.Name, Expression: v.Expression}
		if result := compiler.CompileAndStoreVariable(variable, admissioncel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions); result.Error != nil {
			c.Fatalf("variable %s: %v", v.Name, result.Error)
		}
	}
	var checks, messages []admissioncel.ExpressionAccessor
	for _, v := range spec.Validations {
		checks = append(checks, &validating.ValidationCondition{Expression: v.Expression, Message: v.Message})
		messages = append(messages, nil)
		if v.MessageExpression != "" {
			messages[len(messages)-1] = &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
		}
	}
	return validating.NewValidator(c.compile(compiler, checks...), nil, c.compile(compiler), c.compile(compiler, messages...), spec.FailurePolicy, nil)
}
