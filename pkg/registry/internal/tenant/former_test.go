package tenant

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestUpdateCannotChangeTheFormerUID(t *testing.T) {
	with := func(former string) *v1beta2.Tenant {
		tenant := &v1beta2.Tenant{ObjectMeta: metav1.ObjectMeta{UID: "own"}}
		if former != "" {
			tenant.Annotations = map[string]string{account.FormerUID: former}
		}
		return tenant
	}
	for _, c := range []struct{ stored, sent, want string }{{"old", "", "old"}, {"old", "other", "old"}, {"", "other", "own"}} {
		tenant := with(c.sent)
		strategy{}.Prepare(t.Context(), tenant, with(c.stored))
		if got := account.TenantUID(tenant); string(got) != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
