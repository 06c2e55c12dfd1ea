package tenant

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// grant is one ClusterRole of one subject.
type grant struct {
	subject v1beta2.Subject
	// namespace is that of a ServiceAccount written as in a RoleBinding.
	namespace string
	role      string
}

func ownerGrants(owners []v1beta2.Owner) []grant {
	var grants []grant
	for _, owner := range owners {
		for _, role := range owner.ClusterRoles {
			grants = append(grants, grant{subject: v1beta2.Subject{Kind: owner.Kind, Name: owner.Name}, role: role})
		}
	}
	return grants
}

func bindingGrants(bindings []v1beta2.AdditionalRoleBinding) []grant {
	var grants []grant
	for _, binding := range bindings {
		for _, s := range binding.Subjects {
			subject := v1beta2.Subject{Kind: v1beta2.OwnerKind(s.Kind), Name: s.Name}
			grants = append(grants, grant{subject: subject, namespace: s.Namespace, role: binding.ClusterRoleName})
		}
	}
	return grants
}

// additions holds the ClusterRoles that a write hands out, each with its first receiver.
type additions map[string]string

func (a additions) add(receiver string, roles ...string) {
	for _, role := range roles {
		if _, found := a[role]; !found {
			a[role] = receiver
		}
	}
}

// addNew adds the grants that were not there before.
func (a additions) addNew(grants, before []grant) {
	held := sets.New(before...)
	for _, g := range grants {
		if !held.Has(g) {
			a.add(describe(g.subject), g.role)
		}
	}
}
