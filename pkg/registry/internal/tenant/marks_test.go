package tenant

import (
	"fmt"
	"testing"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestRulesMustFitANamespace(t *testing.T) {
	withRegistries := func(n int) *v1beta2.Tenant {
		list := &v1beta2.AllowedList{}
		for i := range n {
			list.Allowed = append(list.Allowed, fmt.Sprintf("%0100d", i))
		}
		return &v1beta2.Tenant{Spec: v1beta2.TenantSpec{ContainerRegistries: list}}
	}
	for _, c := range []struct {
		name        string
		tenant, old *v1beta2.Tenant
		faults      int
	}{
		{"within the limit", withRegistries(600), nil, 0},
		{"over the limit", withRegistries(700), nil, 1},
		{"stored over the limit", withRegistries(700), withRegistries(700), 0},
		{"growing further", withRegistries(701), withRegistries(700), 1},
	} {
		if errs := validateMarks(c.tenant, c.old); len(errs) != c.faults {
			t.Errorf("%s: got %v, want %d faults", c.name, errs, c.faults)
		}
	}
}
