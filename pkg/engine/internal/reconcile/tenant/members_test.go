package tenant

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const (
	applyAdmin = "apply RoleBinding web/tenure:oil:admin"
	pruneAdmin = "prune RoleBinding web/tenure:oil:admin"
	pruneView  = "prune RoleBinding web/tenure:oil:view"
)

func memberLabels() map[string]string {
	return map[string]string{capsule.TenantLabel: "oil", capsule.MemberLabel: "oil", capsule.MemberNameLabel: "web"}
}

func setOwners(owners ...capsule.Owner) func(*fixture) {
	return func(f *fixture) { f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.Owners = owners }) }
}

func TestBindingsAndLabelsFollowTheTenant(t *testing.T) {
	cases := map[string]struct {
		change  func(*fixture)
		actions []string
		member  string
	}{
		"reordering owners changes nothing":                              {setOwners(user("bob", "view"), user("alice", "admin")), nil, "oil"},
		"a removed owner loses the binding":                              {setOwners(user("alice", "admin")), []string{pruneView}, "oil"},
		"a replaced owner changes the subjects":                          {setOwners(user("carol", "admin"), user("bob", "view")), []string{applyAdmin}, "oil"},
		"a deleted Tenant keeps nothing":                                 {(*fixture).deleteTenant, []string{pruneAdmin, pruneView}, ""},
		"bindings in the ledger prove that a missing Tenant was deleted": {(*fixture).loseTenant, []string{pruneAdmin, pruneView}, ""},
		"a terminating Tenant keeps nothing": {func(f *fixture) {
			f.editTenant(func(tenant *capsule.Tenant) { tenant.DeletionTimestamp = &metav1.Time{Time: f.clock.Now()} })
		}, []string{pruneAdmin, pruneView}, ""},
		"a namespace that moves drops the old owners": {func(f *fixture) {
			f.addTenant("gas", user("carol", "admin"))
			labels := memberLabels()
			labels[capsule.TenantLabel] = "gas"
			f.putNamespace("web", labels)
		}, []string{"apply RoleBinding web/tenure:gas:admin", pruneAdmin, pruneView}, "gas"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			must(t, f.syncWeb())
			f.expectActions("first sync", applyAdmin, "apply RoleBinding web/tenure:oil:view")
			expect(t, "labels", f.labels(), memberLabels())
			f.putNamespace("web", f.labels())

			c.change(f)
			must(t, f.syncWeb())
			f.expectActions("second sync", c.actions...)
			expect(t, "member label", f.labels()[capsule.MemberLabel], c.member)
		})
	}
}

func TestAbsentTenantIsNotADeletedOne(t *testing.T) {
	cases := map[string]struct {
		then    func(*fixture)
		actions []string
		member  string
	}{
		"it stays away": {func(*fixture) {}, nil, "oil"},
		"it returns without a role": {func(f *fixture) {
			must(f.t, f.Client.Tenants().Delete(f.t.Context(), "oil", metav1.DeleteOptions{}))
			f.addTenant("oil", user("alice", "admin"))
		}, []string{applyAdmin, pruneView}, "oil"},
		"its deletion is seen": {func(f *fixture) {
			f.tenantChanged(&capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "oil"}}, nil)
		}, []string{pruneAdmin, pruneView}, ""},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.loseTenant()
			f.putNamespace("web", memberLabels())
			f.applier.unclaimed = map[ledger.Target]*watch.Object{bindingTarget("tenure:oil:admin"): {}, bindingTarget("tenure:oil:view"): {}}
			f.recoverHoldings(t.Context())
			must(t, f.syncWeb())
			f.expectActions("while it is absent")

			c.then(f)
			must(t, f.syncWeb())
			f.expectActions("afterwards", c.actions...)
			expect(t, "member label", f.labels()[capsule.MemberLabel], c.member)
		})
	}
}

func TestDeletionIsRememberedUntilTheLabelsAreRemoved(t *testing.T) {
	f, conflict := newFixture(t), true
	f.metadata.PrependReactor("patch", "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) {
		if conflict {
			return true, nil, apierrors.NewConflict(namespaces.GroupResource(), "web", errRefused)
		}
		return false, nil, nil
	})
	f.putNamespace("web", memberLabels())
	f.deleteTenant()
	expect(t, "retried quietly", errors.Is(f.syncWeb(), loop.ErrRetry), true)
	conflict = false
	must(t, f.syncWeb())
	expect(t, "labels", f.labels(), map[string]string{capsule.TenantLabel: "oil"})
}

func TestCordonLabel(t *testing.T) {
	cases := map[string]struct {
		cordoned bool
		setBy    []string
		want     string
	}{
		"a cordoned Tenant sets it":       {cordoned: true, want: "true"},
		"ours is removed with the cordon": {setBy: []string{labelManager}},
		"one set by hand stays":           {setBy: []string{"kubectl"}, want: "true"},
		"one set by both stays":           {setBy: []string{labelManager, "kubectl"}, want: "true"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f, labels := newFixture(t), memberLabels()
			var managers []metav1.ManagedFieldsEntry
			for _, manager := range c.setBy {
				fields := &metav1.FieldsV1{}
				must(t, json.Unmarshal([]byte(`{"f:metadata":{"f:labels":{"f:`+capsule.CordonedLabel+`":{}}}}`), fields))
				labels[capsule.CordonedLabel], managers = "true", append(managers, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: fields})
			}
			f.putNamespace("web", labels, managers...)
			f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.Cordoned = c.cordoned })
			must(t, f.syncWeb())
			expect(t, "label", f.labels()[capsule.CordonedLabel], c.want)
		})
	}
}

func TestBindingIsRenamedOnlyIfItsNameIsTaken(t *testing.T) {
	for name, taken := range map[string]bool{"taken": true, "free": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			setOwners(user("alice", "admin"))(f)
			if taken {
				must(t, f.metadata.Tracker().Create(rbacv1.SchemeGroupVersion.WithResource("rolebindings"),
					&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "tenure:oil:admin"}}, "web"))
			}
			f.applier.Before = func(_ string, target ledger.Target, _ string) error {
				if target.Name == "tenure:oil:admin" {
					return errRefused
				}
				return nil
			}
			expect(t, "succeeded", f.syncWeb() == nil, taken)
			actions := f.applier.Take()
			expect(t, "renamed", len(actions) == 1 && strings.HasPrefix(actions[0], applyAdmin+":"), taken)
			expect(t, "succeeded again", f.syncWeb() == nil, taken)
			f.expectActions("the name is kept")
		})
	}
}

func TestLongBindingNamesStayDistinct(t *testing.T) {
	role := strings.Repeat("r", maxNameLength)
	a, b := bindingName("oil", role+"a"), bindingName("oil", role+"b")
	if a == b || len(a) > maxNameLength {
		t.Errorf("the names are %q and %q", a, b)
	}
}

func TestSubjectsAreMergedByRole(t *testing.T) {
	got := subjectsByRole([]capsule.Owner{user("bob", "view"), user("alice", "admin", "view")}, []capsule.AdditionalRoleBinding{{
		ClusterRoleName: "view",
		Subjects:        []capsule.RoleSubject{{Kind: "User", Name: "bob"}, {Kind: "ServiceAccount", Name: "local"}, {Kind: "ServiceAccount", Namespace: "ci", Name: "runner"}},
	}}, "web")
	alice := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: "User", Name: "alice"}
	expect(t, "subjects", got, map[string][]rbacv1.Subject{"admin": {alice}, "view": {
		{Kind: "ServiceAccount", Namespace: "ci", Name: "runner"}, {Kind: "ServiceAccount", Namespace: "web", Name: "local"},
		alice, {APIGroup: rbacv1.GroupName, Kind: "User", Name: "bob"},
	}})
}
