package tenantspec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// celUnchanged spares an update of only status or finalizers all further work, so no cost limit can refuse it.
const celUnchanged = `dyn(object).?spec == dyn(oldObject).?spec &&
object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations`

// celMarks is spelled out wherever it is needed, since each use of a variable costs as much as a short expression.
// A namespace may lack it, so it is read only after celMark has found a rule's key.
const celMarks = "namespaceObject.metadata.annotations"

// celMark is the optional value of a mark.
func celMark(key string) string {
	return fmt.Sprintf("namespaceObject.metadata.?annotations[?%q]", MarkPrefix+key)
}

// workloadPolicy holds the rules for some resources. Its name is also the mark that selects its namespaces.
type workloadPolicy struct {
	name, group string
	resources   []string
	// exempt is true for a request that may break the rules.
	exempt string
	rules  []workloadRule
}

// workloadRule is one field of a Tenant: how it is written to the marks, and how a policy reads it there.
// Its CEL must compile in the environment of Kubernetes 1.29, since 1.30 checks new expressions against that.
type workloadRule struct {
	// key names the rule's marks, and field is its path in the spec.
	key, field string
	// setting is nil for a Tenant that does not use the rule.
	setting func(*capsule.Tenant) *setting
	// values are what the rule judges. Those that the old object has too are left alone.
	values valueList
	// accepts is true for a value v that keeps the rule.
	accepts string
	// pairs is the key of a rule whose pairs are read by accepts.
	pairs string
	// usual, if set, is a quick test that is true for most objects that keep the rule, and for no others.
	usual string
	// noun and shown, which defaults to v, name a refused value in the message. kube-apiserver evaluates messages
	// for the requests that pass too, so a rule with a noun is evaluated twice. The rules for Pods have none.
	noun, shown string
}

// valueList is an expression in which OBJECT stands for the new or the old object. If it has a name, it is kept in
// variables. kube-apiserver sets up every variable three times for each request, so a list of one value has none.
type valueList struct {
	name, expression string
	// identity, if set, is the part of a value v by which it is found in the old object.
	identity string
}

// of returns the variable for object or oldObject.
func (l valueList) of(object string) registrationv1.Variable {
	expression := strings.ReplaceAll(l.expression, "OBJECT", "dyn("+object+")")
	if object == "oldObject" && l.identity != "" {
		expression = fmt.Sprintf("(%s).map(v, %s)", expression, l.identity)
	}
	return registrationv1.Variable{Name: object + "_" + l.name, Expression: expression}
}

// in returns an expression for the values of object or oldObject.
func (l valueList) in(object string) string {
	if l.name == "" {
		return l.of(object).Expression
	}
	return "variables." + l.of(object).Name
}

// WorkloadPolicies returns the policies that enforce Marks, by name and with every default filled in. They apply
// to the marked namespaces that also meet the requirement. globalPriorities names the PriorityClasses that
// kube-apiserver may give to a Pod that names none.
func WorkloadPolicies(namespaces metav1.LabelSelectorRequirement, globalPriorities []string) map[string]registrationv1.ValidatingAdmissionPolicySpec {
	specs := map[string]registrationv1.ValidatingAdmissionPolicySpec{}
	for _, policy := range workloadPolicies(globalPriorities) {
		specs[policy.name] = policy.spec(namespaces)
	}
	return specs
}

func workloadPolicies(globalPriorities []string) []workloadPolicy {
	return slices.Concat(podPolicies(globalPriorities), claimPolicies(), servicePolicies(), routePolicies())
}

// spec has no match conditions, for which kube-apiserver would convert the object once more.
func (p workloadPolicy) spec(namespaces metav1.LabelSelectorRequirement) registrationv1.ValidatingAdmissionPolicySpec {
	spec := registrationv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(registrationv1.Fail),
		MatchConstraints: &registrationv1.MatchResources{
			MatchPolicy: new(registrationv1.Equivalent),
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: MarkPrefix + p.name, Operator: metav1.LabelSelectorOpExists}, namespaces,
			}},
			ObjectSelector: &metav1.LabelSelector{},
			ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule: registrationv1.Rule{
					APIGroups: []string{p.group}, APIVersions: []string{"*"}, Resources: p.resources, Scope: new(registrationv1.NamespacedScope),
				},
			}}},
		},
		Variables: []registrationv1.Variable{{Name: "unchanged", Expression: celUnchanged}},
	}
	for _, rule := range p.rules {
		validation := rule.validation(p.exempt)
		for _, variable := range rule.variables() {
			if strings.Contains(validation.Expression, "variables."+variable.Name) && !slices.Contains(spec.Variables, variable) {
				spec.Variables = append(spec.Variables, variable)
			}
		}
		spec.Validations = append(spec.Validations, validation)
	}
	return spec
}

// variables returns those that the rule may use.
func (r workloadRule) variables() []registrationv1.Variable {
	variables := []registrationv1.Variable{r.values.of("object"), r.values.of("oldObject")}
	for _, key := range []string{r.key, r.pairs + pairsSuffix} {
		variables = append(variables, registrationv1.Variable{Name: celName(key), Expression: celMark(key) + `.orValue("").split(",")`})
	}
	return variables
}

func (r workloadRule) validation(exempt string) registrationv1.Validation {
	idle := celAnyOf("!"+celMark(r.key)+".hasValue()", r.usual, "oldObject != null && variables.unchanged")
	passes := fmt.Sprintf("oldObject != null && %s in %s || %s", cmp.Or(r.values.identity, "v"), r.values.in("oldObject"), r.accepts)
	message := celMark(r.key+messageSuffix) + `.orValue("")`
	if r.noun != "" {
		message = fmt.Sprintf(`%s ? "" : %s.map(v, !(%s), %q + strings.quote(%s) + " is refused: " + %s)[?0].orValue("")`,
			idle, r.values.in("object"), passes, r.noun+" ", cmp.Or(r.shown, "v"), message)
	}
	return registrationv1.Validation{
		Expression:        celAnyOf(idle, fmt.Sprintf("%s.all(v, %s)", r.values.in("object"), passes), exempt),
		MessageExpression: message,
		Message:           fmt.Sprintf("spec.%s of the namespace's Tenant does not allow this: see the namespace's annotation %s", r.field, MarkPrefix+r.key+messageSuffix),
		Reason:            new(metav1.StatusReasonForbidden),
	}
}

// celAnyOf leaves out the empty terms.
func celAnyOf(terms ...string) string {
	return strings.Join(slices.DeleteFunc(terms, func(term string) bool { return term == "" }), " || ")
}

func celName(key string) string { return strings.NewReplacer("-", "_", ".", "_").Replace(key) }

// celEntries is the rule's list without a variable. It is split again at each use, so it suits a short list or a single value.
func celEntries(key string) string { return fmt.Sprintf(`%s[%q].split(",")`, celMarks, MarkPrefix+key) }

// celListed is true for a value that the rule's list has or its regular expression matches, and never for "".
func celListed(key, value string) string {
	return fmt.Sprintf(`(%[1]s != "" && (%[1]s in variables.%[2]s || %[3]s))`, value, celName(key), celMatched(key, value))
}

// celMatched is true for a value that the rule's regular expression matches.
func celMatched(key, value string) string {
	return fmt.Sprintf(`%[1]q in %[2]s && %[3]s.matches(%[2]s[%[1]q])`, MarkPrefix+key+regexSuffix, celMarks, value)
}

// CELList returns a list literal. It relies on CEL reading Go's escapes.
func CELList(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// entriesOf lists a map's entries as [key, value].
func entriesOf(name, path string) valueList {
	return valueList{name: name, expression: fmt.Sprintf(`OBJECT.%s.orValue({}).map(k, [dyn(k), OBJECT.%s[k]])`, path, strings.ReplaceAll(path, "?", ""))}
}

var (
	labelEntries      = entriesOf("labels", "metadata.?labels")
	annotationEntries = entriesOf("annotations", "metadata.?annotations")
)

// celIsPair is true for an entry v that is among the rule's pairs.
func celIsPair(key string) string {
	return fmt.Sprintf(`v[0] + "=" + v[1].replace("%%", "%%25").replace(",", "%%2C") in variables.%s`, celName(key+pairsSuffix))
}

// pairsRule refuses another value for a key that the Tenant sets. It accepts a missing key: a webhook adds that,
// and an outage of the webhook must stop nothing.
func pairsRule(key, field string, entries valueList, pairs func(*capsule.TenantSpec) map[string]string) workloadRule {
	return workloadRule{
		key: key, field: field, values: entries, pairs: key,
		setting: func(t *capsule.Tenant) *setting { return requiring(pairs(&t.Spec)) },
		accepts: fmt.Sprintf("!(v[0] in variables.%s) || %s", celName(key), celIsPair(key)),
	}
}

func metadataRules(labelsKey, annotationsKey, field string, metadata func(*capsule.TenantSpec) *capsule.AdditionalMetadata) []workloadRule {
	return []workloadRule{
		pairsRule(labelsKey, field+".additionalMetadata.labels", labelEntries,
			func(s *capsule.TenantSpec) map[string]string { return orZero(metadata(s)).Labels }),
		pairsRule(annotationsKey, field+".additionalMetadata.annotations", annotationEntries,
			func(s *capsule.TenantSpec) map[string]string { return orZero(metadata(s)).Annotations }),
	}
}

// classRule requires each class that the expression lists to be allowed.
func classRule(key, field string, kind classKind, classes string) workloadRule {
	return workloadRule{
		key: key, field: field, setting: kind.setting, values: valueList{name: "classes", expression: classes},
		accepts: celListed(key, "v"), noun: "the " + kind.kind.Kind,
	}
}

// celClassAndAnnotation lists both places that can name a class, since controllers differ in which they prefer.
// An object that names none has the class "".
func celClassAndAnnotation(field, annotation string) string {
	inSpec, annotated := "OBJECT.spec.?"+field, fmt.Sprintf("OBJECT.metadata.?annotations[?%q]", annotation)
	return fmt.Sprintf(`[%[1]s.or(%[2]s).orValue(""), %[2]s.or(%[1]s).orValue("")]`, inSpec, annotated)
}
