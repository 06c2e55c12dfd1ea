package namespaces

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// celMayNeedProvisioner is true for a create that may rest on the provisioner
// binding alone. Whoever has every verb on namespaces does not need that binding.
const celMayNeedProvisioner = `request.operation == "CREATE" && !authorizer.group("").resource("namespaces").check("*").allowed()`

// route is one reason to call the server. A webhook's conditions must all hold,
// so each reason takes a webhook of its own.
type route struct {
	name       string
	conditions []registrationv1.MatchCondition
}

func (g *gate) notServer() registrationv1.MatchCondition {
	return registrationv1.MatchCondition{Name: "not-server", Expression: fmt.Sprintf("%s != %q", celUsername, g.ServerUsername)}
}

func (g *gate) routes(roster persona.Roster) []route {
	notServer := g.notServer()
	changesLabels := celChangesLabels()
	routes := []route{{
		name:       "labels.namespaces." + review.GroupVersion.Group,
		conditions: []registrationv1.MatchCondition{notServer, {Name: "changes-labels", Expression: changesLabels}},
	}}
	add := func(name string, subjects []capsule.Subject, further []registrationv1.MatchCondition) {
		for i, listed := range celIsAmong(subjects) {
			routes = append(routes, route{
				name: fmt.Sprintf("%s-%d.namespaces.%s", name, i, review.GroupVersion.Group),
				conditions: append([]registrationv1.MatchCondition{
					notServer, {Name: "listed", Expression: listed}, {Name: "keeps-labels", Expression: "!(" + changesLabels + ")"},
				}, further...),
			})
		}
	}
	add("administrators", roster.Configuration.Administrators, nil)
	add("users", roster.Users(), noneOf("ignored", celIsIgnored(roster), celMayNeedProvisioner))
	return routes
}

// celIsIgnored returns expressions of which one is true for a caller who is no user, whatever groups are listed.
func celIsIgnored(roster persona.Roster) []string {
	return append(celIsInGroups(sets.New(roster.Configuration.IgnoreUserWithGroups...)), celIsKubernetes(roster))
}

func (g *gate) assigningWebhooks() (wanted review.Webhooks) {
	for _, route := range g.routes(g.directory.roster()) {
		wanted.Mutating = append(wanted.Mutating, registrationv1.MutatingWebhook{
			Name: route.name, MatchConditions: route.conditions,
			Rules: []registrationv1.RuleWithOperations{rule("namespaces", registrationv1.Create)},
		})
	}
	wanted.Mutating = slices.Concat(wanted.Mutating, g.ownerWebhooks(), g.metadataWebhooks())
	return wanted
}

func (g *gate) judgingWebhooks() review.Webhooks {
	roster := g.directory.roster()
	wanted := review.Webhooks{Policy: g.cordonPolicy(roster), Policies: g.metadataPolicies(roster), Provisioners: provisioners(roster)}
	for _, route := range g.routes(roster) {
		wanted.Validating = append(wanted.Validating, registrationv1.ValidatingWebhook{
			Name: route.name, MatchConditions: route.conditions,
			Rules: namespaceRules(registrationv1.Create, registrationv1.Update, registrationv1.Delete),
		})
	}
	return wanted
}

// namespaceRules also match the subresources status and finalize, which can change metadata.
func namespaceRules(operations ...registrationv1.OperationType) []registrationv1.RuleWithOperations {
	return []registrationv1.RuleWithOperations{
		rule("namespaces", operations...), rule("namespaces/status", registrationv1.Update), rule("namespaces/finalize", registrationv1.Update),
	}
}

func rule(resource string, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{Operations: operations, Rule: registrationv1.Rule{
		APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource},
	}}
}

// provisioners names a ServiceAccount by its username, so that RBAC and the match conditions compare the same text.
func provisioners(roster persona.Roster) (subjects []rbacv1.Subject) {
	seen := sets.New[rbacv1.Subject]()
	for _, listed := range slices.Concat(roster.Configuration.Administrators, roster.Users()) {
		subject := rbacSubject(rbacv1.UserKind, listed.Name)
		if listed.Kind == capsule.OwnerGroup {
			subject.Kind = rbacv1.GroupKind
		}
		if !seen.Has(subject) {
			seen.Insert(subject)
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

func rbacSubject(kind, name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}
