package tenantspec_test

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// compiledPolicy is a policy as kube-apiserver 1.30 compiles a new one.
type compiledPolicy struct {
	validating.Validator
	label     string
	resources []string
}

var compiledPolicies = sync.OnceValues(func() (policies []compiledPolicy, err error) {
	declared := cel.OptionalVariableDeclarations{}
	for _, spec := range tenantspec.WorkloadPolicies(metav1.LabelSelectorRequirement{}, []string{"global"}) {
		compiler, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(version.MajorMinor(1, 29)))
		if err != nil {
			return nil, err
		}
		for _, v := range spec.Variables {
			if result := compiler.CompileAndStoreVariable(&validating.Variable{Name: v.Name, Expression: v.Expression}, declared, environment.NewExpressions); result.Error != nil {
				return nil, result.Error
			}
		}
		var checks, messages []cel.ExpressionAccessor
		for _, v := range spec.Validations {
			checks = append(checks, &validating.ValidationCondition{Expression: v.Expression, Message: v.Message})
			messages = append(messages, &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression})
		}
		compile := func(all []cel.ExpressionAccessor) cel.ConditionEvaluator {
			return compiler.CompileCondition(all, declared, environment.NewExpressions)
		}
		check, message := compile(checks), compile(messages)
		if errs := append(check.CompilationErrors(), message.CompilationErrors()...); len(errs) > 0 {
			return nil, errs[0]
		}
		policies = append(policies, compiledPolicy{
			Validator: validating.NewValidator(check, nil, compile(nil), message, spec.FailurePolicy, nil),
			label:     spec.MatchConstraints.NamespaceSelector.MatchExpressions[0].Key, resources: spec.MatchConstraints.ResourceRules[0].Resources,
		})
	}
	return policies, nil
})

// marksOf returns the marks of the Tenant oil, whose status lists the class "selected" of each kind.
func marksOf(t *testing.T, spec string) capsule.AdditionalMetadata {
	t.Helper()
	selected := []string{"selected"}
	stored := &capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "oil"}, Status: capsule.TenantStatus{Classes: capsule.Classes{
		Storage: selected, Priority: selected, Runtime: selected, Device: selected, Ingress: selected, Gateway: selected,
	}}}
	if err := yaml.Unmarshal([]byte("{"+spec+"}"), &stored.Spec); err != nil {
		t.Fatal(err)
	}
	tenant, findings := validation.ReadTenant(stored)
	if warnings := findings.Warnings(); len(warnings) > 0 {
		t.Fatal(warnings)
	}
	return tenantspec.Marks(tenant)
}

// write is a request. It is a create unless old is set.
type write struct {
	name, resource, old, object, group string
	// refusal is a part of the message, or empty for a request that passes.
	refusal string
}

func parseObject(t *testing.T, fields string) runtime.Object {
	t.Helper()
	if fields == "" {
		return nil
	}
	object := map[string]any{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object); err != nil {
		t.Fatal(err)
	}
	if object["metadata"] == nil {
		object["metadata"] = map[string]any{}
	}
	return &unstructured.Unstructured{Object: object}
}

// judge runs the writes through the policies, in a namespace of a Tenant with that spec.
func judge(t *testing.T, spec, resource string, writes ...write) {
	t.Helper()
	policies, err := compiledPolicies()
	if err != nil {
		t.Fatal(err)
	}
	marks := marksOf(t, spec)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: marks.Labels, Annotations: marks.Annotations}}
	for _, w := range writes {
		t.Run(w.name, func(t *testing.T) {
			attributes := &admission.VersionedAttributes{
				Attributes: admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "web", "it", schema.GroupVersionResource{}, "",
					admission.Create, nil, false, &user.DefaultInfo{Name: "alice", Groups: strings.Fields(w.group)}),
				VersionedObject: admission.NewLazyObject(parseObject(t, w.object)), VersionedOldObject: admission.NewLazyObject(parseObject(t, w.old)),
			}
			var refusals []string
			for _, policy := range policies {
				if marks.Labels[policy.label] == "" || !slices.Contains(policy.resources, cmp.Or(w.resource, resource)) {
					continue
				}
				for _, decision := range policy.Validate(t.Context(), schema.GroupVersionResource{}, attributes, nil, namespace, celconfig.RuntimeCELCostBudget, nil).Decisions {
					if decision.Evaluation == validating.EvalError {
						t.Fatal(decision.Message)
					}
					if decision.Action == validating.ActionDeny {
						refusals = append(refusals, decision.Message)
					}
				}
			}
			if got := strings.Join(refusals, "\n"); (got == "") != (w.refusal == "") || !strings.Contains(got, w.refusal) {
				t.Errorf("got the refusal %q, want %q", got, w.refusal)
			}
		})
	}
}
