package registration

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestRolesOfTenancyAreTouchedOnlyWhileTheServerBindsThem(t *testing.T) {
	p := newPlatform(t)
	roles := p.cluster.RbacV1().ClusterRoles()
	_, err := roles.Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: capsule.NamespaceProvisionerRole},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"create", "patch"}}},
	}, metav1.CreateOptions{})
	p.must(err)
	expect := func(when string, want map[string][]string) {
		t.Helper()
		p.must(p.webhooks.Sync(t.Context()))
		got := map[string][]string{}
		for name := range tenancyRoles {
			if role, err := roles.Get(t.Context(), name, metav1.GetOptions{}); err == nil {
				got[name] = role.Rules[0].Verbs
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
	hooks := p.webhooks.Hooks
	p.webhooks.Hooks = nil
	expect("beside Capsule", map[string][]string{capsule.NamespaceProvisionerRole: {"create", "patch"}})
	p.webhooks.Hooks = hooks
	expect("with tenancy", map[string][]string{capsule.NamespaceProvisionerRole: {"create", "get"}, capsule.NamespaceDeleterRole: {"get", "patch", "delete"}})
}
