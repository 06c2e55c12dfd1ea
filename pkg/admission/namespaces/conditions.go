package namespaces

import (
	"fmt"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	// maxNamesBytes keeps an expression well below CEL's 100,000 characters.
	maxNamesBytes = 64 << 10

	celUsername = `request.userInfo.?username.orValue("")`
	celGroups   = `request.userInfo.?groups.orValue([])`
)

// celIsAmong returns expressions of which one is true for a caller who is among the subjects.
func celIsAmong(subjects []capsule.Subject) (expressions []string) {
	names, groups := sets.New[string](), sets.New[string]()
	for _, subject := range subjects {
		if subject.Kind == capsule.OwnerGroup {
			groups.Insert(subject.Name)
		} else {
			names.Insert(subject.Name)
		}
	}
	for _, set := range celSets(names) {
		expressions = append(expressions, celUsername+" in "+set)
	}
	return append(expressions, celIsInGroups(groups)...)
}

func celIsInGroups(groups sets.Set[string]) (expressions []string) {
	for _, set := range celSets(groups) {
		expressions = append(expressions, celGroups+".exists(g, g in "+set+")")
	}
	return expressions
}

// celSets spreads names over map literals, in which a lookup costs the same at
// any size. It relies on CEL reading Go's escapes.
func celSets(names sets.Set[string]) (literals []string) {
	var entries []string
	size, sorted := 0, sets.List(names)
	for i, name := range sorted {
		entry := strconv.Quote(name) + ":0"
		entries, size = append(entries, entry), size+len(entry)+1
		if size >= maxNamesBytes || i == len(sorted)-1 {
			literals = append(literals, "{"+strings.Join(entries, ",")+"}")
			entries, size = nil, 0
		}
	}
	return literals
}

// celChangesLabels is true when tenantsNamedByChanges would not be empty.
func celChangesLabels() string {
	return fmt.Sprintf(`object != null && (%s || %s.hasValue() && (%s))`,
		celChanges(namingLabels...), celLabel("object", capsule.TenantLabel), celChanges(memberLabels...))
}

// celChanges is true for a request that sets, changes or removes one of the labels.
func celChanges(labels ...string) string {
	var terms []string
	for _, key := range labels {
		terms = append(terms, celLabel("object", key)+" != "+celLabel("oldObject", key))
	}
	return strings.Join(terms, " || ")
}

func celLabel(object, key string) string {
	return fmt.Sprintf(`(%[1]s == null ? optional.none() : %[1]s.metadata.?labels[?%[2]q])`, object, key)
}

// celMetadata is the labels or the annotations of an object that may be null.
func celMetadata(object, field string) string {
	return fmt.Sprintf(`(%[1]s == null ? {} : %[1]s.metadata.?%[2]s.orValue({}))`, object, field)
}

// noneOf returns conditions that all hold if no expression is true, or if the exception is.
func noneOf(name string, expressions []string, exception string) (conditions []registrationv1.MatchCondition) {
	for i, expression := range expressions {
		expression = strings.TrimSuffix("!("+expression+") || "+exception, " || ")
		conditions = append(conditions, registrationv1.MatchCondition{Name: fmt.Sprintf("not-%s-%d", name, i), Expression: expression})
	}
	return conditions
}
