package freeze

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

// maxWebhooks keeps the configuration well within what etcd stores.
const maxWebhooks = 128

// route is what the rules of one webhook have in common.
type route struct {
	policy              registrationv1.FailurePolicyType
	namespaces, objects *metav1.LabelSelector
	// condition is CEL, or empty.
	condition string
}

// endpoint is a resource or subresource, in every version.
type endpoint struct {
	group, resource string
	scope           registrationv1.ScopeType
}

// routes gathers endpoints by the name of the webhook that they will be in.
// Windows that select alike share a webhook, and so cost one call.
type routes map[string]*traffic

type traffic struct {
	route
	operations map[endpoint]sets.Set[string]
}

// name is shown with each refusal, and is the same on every replica.
func (r route) name() string {
	purpose := "freeze"
	if r.policy == registrationv1.Ignore {
		purpose = "warn"
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.namespaces.String(), r.objects.String(), r.condition))
	return fmt.Sprintf("%s-%x.%s", purpose, sum[:6], review.GroupVersion.Group)
}

func (rs routes) add(r route, at endpoint, operations ...string) {
	name := r.name()
	if rs[name] == nil {
		rs[name] = &traffic{route: r, operations: map[endpoint]sets.Set[string]{}}
	}
	rs[name].operations[at] = rs[name].operations[at].Union(sets.New(operations...))
}

// widened gives up all narrowing but by endpoint, which leaves a few webhooks.
func (rs routes) widened(systemNamespaces []string) routes {
	wide, everywhere := routes{}, excluding(metav1.LabelSelector{}, systemNamespaces)
	for _, t := range rs {
		r := route{policy: t.policy, namespaces: everywhere}
		if t.objects != nil {
			r.condition = `object.metadata.?labels != oldObject.metadata.?labels`
		}
		for at, operations := range t.operations {
			wide.add(r, at, operations.UnsortedList()...)
		}
	}
	return wide
}

func (rs routes) webhooks(exemptions []registrationv1.MatchCondition, systemNamespaces []string) (webhooks []registrationv1.ValidatingWebhook) {
	if len(rs) > maxWebhooks {
		rs = rs.widened(systemNamespaces)
	}
	for _, name := range slices.Sorted(maps.Keys(rs)) {
		t := rs[name]
		rules := rs.rules(t)
		if len(rules) == 0 {
			continue
		}
		conditions := slices.Clip(exemptions)
		if t.condition != "" {
			conditions = append(conditions, registrationv1.MatchCondition{Name: "targeted", Expression: t.condition})
		}
		webhooks = append(webhooks, registrationv1.ValidatingWebhook{
			Name: name, Rules: rules, FailurePolicy: new(t.policy),
			NamespaceSelector: t.namespaces, ObjectSelector: t.objects, MatchConditions: conditions,
		})
	}
	return webhooks
}

// rules leaves out of a warning's webhook what a freeze's sends anyway: every review returns the warnings.
func (rs routes) rules(t *traffic) (rules []registrationv1.RuleWithOperations) {
	strict := t.route
	strict.policy = registrationv1.Fail
	frozen := rs[strict.name()]
	order := func(a, b endpoint) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.scope, b.scope))
	}
	for _, at := range slices.SortedFunc(maps.Keys(t.operations), order) {
		operations := t.operations[at]
		if frozen != nil && frozen != t {
			operations = operations.Difference(frozen.operations[at])
		}
		rule := registrationv1.RuleWithOperations{Rule: registrationv1.Rule{
			APIGroups: []string{at.group}, APIVersions: []string{wildcard}, Resources: []string{at.resource}, Scope: new(at.scope),
		}}
		for _, operation := range sets.List(operations) {
			rule.Operations = append(rule.Operations, registrationv1.OperationType(operation))
		}
		if len(operations) > 0 {
			rules = append(rules, rule)
		}
	}
	return rules
}
