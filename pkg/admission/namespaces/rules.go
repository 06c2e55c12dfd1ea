package namespaces

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// half is the labels or the annotations of a namespace. Both have the same rules.
type half struct {
	// noun is singular.
	noun           string
	forbiddenField string
	marks          tenantspec.MetadataMarks
}

var halves = []half{{"label", "forbiddenLabels", tenantspec.LabelMarks}, {"annotation", "forbiddenAnnotations", tenantspec.AnnotationMarks}}

// cel fills a half into an expression. $name stands for its variable of that name, and $noun for its noun.
func (h half) cel(expression string) string {
	return strings.NewReplacer("$noun", h.noun, "$", "variables."+h.noun+"_").Replace(expression)
}

func (h half) variable(name, expression string) registrationv1.Variable {
	return registrationv1.Variable{Name: h.noun + "_" + name, Expression: h.cel(expression)}
}

// changes defines $old, $new and $changed, which lists the keys that a request sets, changes or removes.
func (h half) changes() []registrationv1.Variable {
	return []registrationv1.Variable{
		h.variable("old", celMetadata("oldObject", h.noun+"s")),
		h.variable("new", celMetadata("object", h.noun+"s")),
		h.variable("changed", `$new.filter(k, !(k in $old) || $old[k] != $new[k]) + $old.filter(k, !(k in $new))`),
	}
}

// metadataPolicies guard the marks of every namespace, and hold its other metadata to what the marks say.
func (g *gate) metadataPolicies(roster persona.Roster) []review.Policy {
	return []review.Policy{
		{Name: "namespace-marks", Spec: g.marksPolicy()},
		{Name: "namespace-rules", Spec: g.rulesPolicy(roster), OnlyWarn: g.RulesOnlyWarn},
	}
}

// marksPolicy leaves out a namespace that gets or changes its Tenant: the assigning webhook has written its marks.
func (g *gate) marksPolicy() registrationv1.ValidatingAdmissionPolicySpec {
	spec := g.metadataPolicy(&metav1.LabelSelector{}, registrationv1.MatchCondition{Name: "keeps-tenant", Expression: "!(" + celChanges(capsule.TenantLabel) + ")"})
	for _, h := range halves {
		spec.Variables = append(spec.Variables, h.variable("marks", fmt.Sprintf(`$changed.filter(k, k.startsWith(%q))`, tenantspec.MarkPrefix)))
		spec.Validations = append(spec.Validations, registrationv1.Validation{
			Expression: h.cel(`size($marks) == 0`), Reason: new(metav1.StatusReasonForbidden),
			MessageExpression: h.cel(`"only Tenure may set or remove the $noun " + string($marks[0]) + ", which holds a Tenant's rule: make the change in the Tenant"`),
			Message:           "only Tenure may set or remove keys under " + tenantspec.MarkPrefix,
		})
	}
	return spec
}

// rulesPolicy leaves out a move, which takes the right to change the rules themselves.
func (g *gate) rulesPolicy(roster persona.Roster) registrationv1.ValidatingAdmissionPolicySpec {
	members := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: capsule.TenantLabel, Operator: metav1.LabelSelectorOpExists}}}
	spec := g.metadataPolicy(members,
		registrationv1.MatchCondition{Name: "not-a-move", Expression: "oldObject == null || !(" + celChanges(capsule.TenantLabel) + ")"},
		registrationv1.MatchCondition{Name: "not-kubernetes", Expression: "!(" + celIsKubernetes(roster) + ")"})
	spec.Variables = slices.Concat(spec.Variables, callerVariables(roster), []registrationv1.Variable{
		{Name: "marks", Expression: `oldObject == null ? variables.annotation_new : variables.annotation_old`},
		{Name: "tenant", Expression: fmt.Sprintf(`"the Tenant " + string(variables.label_new[%q])`, capsule.TenantLabel)},
	})
	for _, h := range halves {
		spec.Variables = append(spec.Variables, h.ruleVariables()...)
		spec.Validations = append(spec.Validations, h.validations()...)
	}
	return spec
}

// metadataPolicy matches the writes that change a namespace's labels or annotations. It never looks at any other,
// so no amount of metadata can keep a namespace from being finalized.
func (g *gate) metadataPolicy(objects *metav1.LabelSelector, conditions ...registrationv1.MatchCondition) registrationv1.ValidatingAdmissionPolicySpec {
	spec := registrationv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(registrationv1.Fail),
		MatchConstraints: &registrationv1.MatchResources{
			MatchPolicy: new(registrationv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: objects,
		},
		MatchConditions: append(conditions, g.notServer(), registrationv1.MatchCondition{
			Name:       "changes-metadata",
			Expression: `oldObject == null || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations`,
		}),
	}
	for _, rule := range namespaceRules(registrationv1.Create, registrationv1.Update) {
		rule.Scope = new(registrationv1.AllScopes)
		spec.MatchConstraints.ResourceRules = append(spec.MatchConstraints.ResourceRules, registrationv1.NamedRuleWithOperations{RuleWithOperations: rule})
	}
	for _, h := range halves {
		spec.Variables = append(spec.Variables, h.changes()...)
	}
	return spec
}

// callerVariables end with restricted, which is true for a user and for whoever has their right to the namespace from
// a RoleBinding in it, since an owner can hand that right to any account. It is false for an administrator.
func callerVariables(roster persona.Roster) (variables []registrationv1.Variable) {
	anyOf := func(name string, expressions []string) string {
		terms := []string{"false"}
		for i, expression := range expressions {
			variables = append(variables, registrationv1.Variable{Name: fmt.Sprint(name, i), Expression: expression})
			terms = append(terms, fmt.Sprint("variables.", name, i))
		}
		return "(" + strings.Join(terms, " || ") + ")"
	}
	const clusterWide = `authorizer.group("").resource("namespaces").name(object.metadata.name)`
	restricted := fmt.Sprintf(`!%s && (%s && !%s || oldObject != null && !%s)`,
		anyOf("administrator", celIsAmong(roster.Configuration.Administrators)), anyOf("user", celIsAmong(roster.Users())), anyOf("ignored", celIsIgnored(roster)),
		anyOf("clusterWide", []string{clusterWide + `.check("patch").allowed()`, clusterWide + `.check("update").allowed()`}))
	return append(variables, registrationv1.Variable{Name: "restricted", Expression: restricted})
}

func celMark(key string) string { return fmt.Sprintf(`string(variables.marks[?%q].orValue(""))`, key) }

// ruleVariables read the marks, and list the keys that break each rule.
func (h half) ruleVariables() []registrationv1.Variable {
	return []registrationv1.Variable{
		h.variable("kept", celMark(h.marks.Kept)+`.split(",")`),
		h.variable("denied", celMark(h.marks.Forbidden)+`.split(",")`),
		h.variable("deniedRegex", celMark(h.marks.ForbiddenRegex)),
		h.variable("required", celMark(h.marks.Required)+`.split("\n").filter(line, line != "").map(line, line.split("=", 2))`),
		// chosen leaves out the keys that are not the caller's choice, or that other rules guard.
		h.variable("chosen", fmt.Sprintf(`$changed.filter(k, !(k in $kept || k in %s || k.matches(%q)))`,
			celSets(sets.New(marks.ReservedKeys...))[0], marks.OwnDomain)),
		h.variable("overridden", `oldObject == null ? [] : $changed.filter(k, k in $kept)`),
		h.variable("unmet", `$required.filter(r, (oldObject == null || r[0] in $changed) && !(r[0] in $new && $new[r[0]].matches(r[1])))`),
		h.variable("forbidden", `$denied == [""] && $deniedRegex == "" ? [] : $chosen.filter(k, k in $denied || $deniedRegex != "" && k.matches($deniedRegex))`),
		h.variable("unmanaged", fmt.Sprintf(`%s == "" ? [] : $chosen.filter(k, k in $new && !$required.exists(r, r[0] == k))`, celMark(tenantspec.ManagedOnlyMark))),
	}
}

func (h half) validations() []registrationv1.Validation {
	// kube-apiserver falls back on the plain message if the other is too long.
	rule := func(field, expression, message string) registrationv1.Validation {
		return registrationv1.Validation{
			Expression: h.cel(expression), Reason: new(metav1.StatusReasonForbidden),
			MessageExpression: h.cel("variables.tenant + " + message),
			Message:           fmt.Sprintf("the %ss of this namespace break its Tenant's %s", h.noun, field),
		}
	}
	return []registrationv1.Validation{
		rule("additionalMetadata or nodeSelector", `size($overridden) == 0`,
			`" manages the $noun " + string($overridden[0]) + " (additionalMetadata, additionalMetadataList or nodeSelector): leave it as it is, or have the Tenant changed"`),
		rule("requiredMetadata", `size($unmet) == 0`,
			`" requires the $noun " + string($unmet[0][0]) + " (requiredMetadata): give it a value that matches '" + string($unmet[0][1]) + "'"`),
		rule(h.forbiddenField, `size($forbidden) == 0 || !variables.restricted`,
			`" forbids setting or removing the $noun " + string($forbidden[0]) + " (`+h.forbiddenField+`): use keys that" +
  ($denied == [""] ? "" : " are not among " + $denied.join(", ") + ($deniedRegex == "" ? "" : " and")) +
  ($deniedRegex == "" ? "" : " do not match '" + $deniedRegex + "'")`),
		rule("managedMetadataOnly", `size($unmanaged) == 0 || !variables.restricted`,
			`" allows only the $nouns that it gives or requires (managedMetadataOnly): leave out " + string($unmanaged[0])`),
	}
}
