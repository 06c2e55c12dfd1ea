package namespaces

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	authuser "k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// Kubernetes' own components do not become users through a group such as system:authenticated. Unlike protection,
// this covers every account in kube-system, since a cordon must not stop the cluster's network or storage either.
// An owner can neither make an account there nor impersonate one.

const nodePrefix = "system:node:"

var (
	components = []string{
		authuser.APIServerUser, authuser.KubeControllerManager, authuser.KubeScheduler, authuser.KubeProxy, "system:cloud-controller-manager",
	}
	systemAccountPrefix = serviceaccount.MakeUsername(metav1.NamespaceSystem, "")
)

func hasSystemName(username string) bool {
	return slices.Contains(components, username) || strings.HasPrefix(username, systemAccountPrefix)
}

// systemUsers returns the names that would be Kubernetes' own, had an operator not listed them as users one by one.
func systemUsers(roster persona.Roster) sets.Set[string] {
	names := sets.New[string]()
	for _, subject := range roster.Users() {
		if subject.Kind != capsule.OwnerGroup && hasSystemName(subject.Name) {
			names.Insert(subject.Name)
		}
	}
	return names
}

func (c caller) isKubernetes() bool {
	return strings.HasPrefix(c.Name, nodePrefix) && slices.Contains(c.Groups, authuser.NodesGroup) ||
		hasSystemName(c.Name) && !systemUsers(c.roster).Has(c.Name)
}

// celIsKubernetes is isKubernetes for the cluster to evaluate, so that it holds during an outage.
func celIsKubernetes(roster persona.Roster) string {
	expression := fmt.Sprintf(`%[1]s.startsWith(%[2]q) && %[3]q in %[4]s || (%[1]s in %[5]s || %[1]s.startsWith(%[6]q))`,
		celUsername, nodePrefix, authuser.NodesGroup, celGroups, celSets(sets.New(components...))[0], systemAccountPrefix)
	for _, set := range celSets(systemUsers(roster)) {
		expression += " && !(" + celUsername + " in " + set + ")"
	}
	return expression
}
