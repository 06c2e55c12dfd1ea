package registration

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

func TestProvisionersAreBoundOnlyWhileWebhooksCheckThem(t *testing.T) {
	bindings := fake.NewSimpleClientset().RbacV1().ClusterRoleBindings()
	bound := func() (names string) {
		if live, err := bindings.Get(t.Context(), review.ProvisionerBinding, metav1.GetOptions{}); err == nil {
			for _, subject := range live.Subjects {
				names += subject.Name
			}
		}
		return names
	}
	for _, step := range []struct {
		name, wanted, during, after string
		failure                     error
	}{
		{"first", "ab", "", "ab", nil},
		{"one replaced", "bc", "b", "bc", nil},
		{"webhooks fail", "bcd", "bc", "", errors.New("refused")},
		{"recovered", "d", "", "d", nil},
		{"switched off", "", "", "", nil},
	} {
		p := provisioners{bindings: bindings, owner: metav1.OwnerReference{Kind: "ClusterRole", Name: ownerName}}
		for _, name := range step.wanted {
			p.wanted = append(p.wanted, rbacv1.Subject{Kind: rbacv1.UserKind, Name: string(name)})
		}
		var during string
		err := p.syncAround(t.Context(), func() error {
			during = bound()
			return step.failure
		})
		if diff := cmp.Diff([]string{step.during, step.after}, []string{during, bound()}); diff != "" || !errors.Is(err, step.failure) {
			t.Errorf("%s: got %v; bound during and after (-want +got):\n%s", step.name, err, diff)
		}
	}
}
