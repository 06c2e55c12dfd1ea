package tenant

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestOwnersWatchOnlyTheirNamespacesByName(t *testing.T) {
	owners := []capsule.Owner{user("alice")}
	for _, members := range [][]string{nil, {"web"}} {
		var named []string
		for _, rule := range view("oil", owners, members)[0].(*rbacv1.ClusterRole).Rules {
			if rule.Resources[0] == "namespaces" && len(rule.ResourceNames) == 0 {
				t.Errorf("with the namespaces %q, the owners may list all", members)
			}
			named = append(named, rule.ResourceNames...)
		}
		expect(t, "named namespaces", named, members)
	}
}

func TestTenantRestoredWithoutOwnersEmptiesItsView(t *testing.T) {
	f := newFixture(t)
	f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.Owners = nil })
	must(t, f.syncView(t.Context(), "oil"))
	f.expectActions("with an empty ledger", "apply ClusterRole tenure:oil:owner", "apply ClusterRoleBinding tenure:oil:owner")
	expect(t, "subjects", view("oil", nil, []string{"web"})[1].(*rbacv1.ClusterRoleBinding).Subjects, nil)
}

func TestViewFollowsTheTenant(t *testing.T) {
	f := newFixture(t)
	for _, step := range []struct {
		what   string
		change func()
		want   []string
	}{
		{"a new Tenant", func() {}, []string{"apply ClusterRole tenure:oil:owner", "apply ClusterRoleBinding tenure:oil:owner"}},
		{"no change", func() {}, nil},
		{"a new member", func() { f.putNamespace("db", map[string]string{capsule.TenantLabel: "oil"}) }, []string{"apply ClusterRole tenure:oil:owner"}},
		{"a deleted Tenant", f.deleteTenant, []string{"prune ClusterRole tenure:oil:owner", "prune ClusterRoleBinding tenure:oil:owner"}},
	} {
		step.change()
		must(t, f.syncView(t.Context(), "oil"))
		f.expectActions(step.what, step.want...)
	}
}
