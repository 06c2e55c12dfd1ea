// Package policytest runs admission policies and match conditions with kube-apiserver's own code. An expression
// that does not compile or cannot be evaluated fails the test.
package policytest

import (
	"slices"
	"sync"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
)

var (
	// oldestCEL compiles as Kubernetes 1.30 does for a new policy or webhook.
	oldestCEL = environment.MustBaseEnvSet(version.MajorMinor(1, 29))
	declared  = cel.OptionalVariableDeclarations{HasAuthorizer: true}

	// compiled holds matchers and validators by their source, since compiling is slow.
	compiled sync.Map
)

// Matches reports whether a request meets all conditions.
func Matches(t testing.TB, conditions []registrationv1.MatchCondition, request *admission.VersionedAttributes, rights authorizer.Authorizer) bool {
	t.Helper()
	return !slices.ContainsFunc(conditions, func(condition registrationv1.MatchCondition) bool {
		matcher := cached(condition.String(), func() matchconditions.Matcher {
			evaluator := compile(t, cel.NewConditionCompiler(oldestCEL), (*matchconditions.MatchCondition)(&condition))
			return matchconditions.NewMatcher(evaluator, nil, "webhook", "admit", "test")
		})
		result := matcher.Match(t.Context(), request, nil, rights)
		if result.Error != nil {
			t.Fatal(result.Error)
		}
		return !result.Matches
	})
}

// Refusals returns the message of each validation that fails. The policy's match constraints are left to the caller.
func Refusals(t testing.TB, policy *registrationv1.ValidatingAdmissionPolicySpec, request *admission.VersionedAttributes,
	namespace *corev1.Namespace, rights authorizer.Authorizer,
) (messages []string) {
	t.Helper()
	if !Matches(t, policy.MatchConditions, request, rights) {
		return nil
	}
	validator := cached(policy.String(), func() validating.Validator { return NewValidator(t, policy) })
	for _, decision := range validator.Validate(t.Context(), request.GetResource(), request, nil, namespace, celconfig.RuntimeCELCostBudget, rights).Decisions {
		if decision.Evaluation == validating.EvalError {
			t.Fatal(decision.Message)
		}
		if decision.Action == validating.ActionDeny {
			messages = append(messages, decision.Message)
		}
	}
	return messages
}

func cached[T any](source string, build func() T) T {
	value, found := compiled.Load(source)
	if !found {
		value, _ = compiled.LoadOrStore(source, build())
	}
	return value.(T)
}

// NewValidator compiles a policy's variables and validations.
func NewValidator(t testing.TB, policy *registrationv1.ValidatingAdmissionPolicySpec) validating.Validator {
	t.Helper()
	compiler, err := cel.NewCompositedCompiler(oldestCEL)
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range policy.Variables {
		if result := compiler.CompileAndStoreVariable(&validating.Variable{Name: v.Name, Expression: v.Expression}, declared, environment.NewExpressions); result.Error != nil {
			t.Fatalf("variable %s: %v", v.Name, result.Error)
		}
	}
	var checks []cel.ExpressionAccessor
	messages := make([]cel.ExpressionAccessor, len(policy.Validations))
	for i, v := range policy.Validations {
		checks = append(checks, &validating.ValidationCondition{Expression: v.Expression, Message: v.Message})
		if v.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
		}
	}
	return validating.NewValidator(compile(t, compiler, checks...), nil, compile(t, compiler), compile(t, compiler, messages...), policy.FailurePolicy, nil)
}

func compile(t testing.TB, compiler cel.ConditionCompiler, expressions ...cel.ExpressionAccessor) cel.ConditionEvaluator {
	t.Helper()
	evaluator := compiler.CompileCondition(expressions, declared, environment.NewExpressions)
	for _, err := range evaluator.CompilationErrors() {
		t.Fatal(err)
	}
	return evaluator
}
