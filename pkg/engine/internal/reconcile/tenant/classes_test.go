package tenant

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// catalog holds the known classes by the name of their kind.
type catalog map[string]map[string]labels.Set

func (catalog) Run(context.Context, []schema.GroupVersionKind, func()) {}

func (c catalog) Of(kind schema.GroupVersionKind) (map[string]labels.Set, bool) {
	classes, known := c[kind.Kind]
	return classes, known
}

func TestStatusListsTheClassesThatATenantMayUse(t *testing.T) {
	f := newFixture(t)
	gold := labels.Set{"tier": "gold"}
	f.Classes = catalog{
		"StorageClass":  {"selected": gold, "listed": nil, "ssd-1": nil, "usual": nil, "other": nil},
		"PriorityClass": {"low": nil, "high": nil},
		"RuntimeClass":  {"kata": nil, "runc": nil},
	}
	f.editTenant(func(tenant *capsule.Tenant) {
		tenant.Spec.RuntimeClasses = &capsule.DefaultedClasses{Default: "kata"}
		tenant.Spec.StorageClasses = &capsule.DefaultedClasses{Default: "usual", AllowedClasses: capsule.AllowedClasses{
			AllowedList: capsule.AllowedList{Allowed: []string{"listed", "absent"}, AllowedRegex: "^ssd-"}, MatchLabels: gold,
		}}
	})
	want := capsule.Classes{Storage: []string{"listed", "selected", "ssd-1", "usual"}, Priority: []string{"high", "low"}, Runtime: []string{"kata"}}
	expect := func(when string, got capsule.Classes) {
		t.Helper()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
	expect("for namespaces, before the status is written", f.withClasses(f.Directory.Tenant("oil")).Status.Classes)
	expect("in the status", f.syncTenant().Classes)

	f.Classes = catalog{"PriorityClass": nil}
	want.Priority = nil
	expect("with one kind empty and the others unknown", f.syncTenant().Classes)
}
