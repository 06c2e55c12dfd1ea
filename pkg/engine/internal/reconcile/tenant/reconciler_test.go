package tenant

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	f := newFixture(t)
	f.putNamespace("db", map[string]string{capsule.TenantLabel: "oil"})
	f.putNamespace("other", nil)
	status := f.syncTenant()
	expect(t, "namespaces", status.Namespaces, []string{"db", "web"})
	expect(t, "size", status.Size, 2)
	expect(t, "state", status.State, capsule.TenantActive)
	f.syncTenant()
	expect(t, "requests", len(f.own.Actions()), 1)

	f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.Cordoned = true })
	expect(t, "state", f.syncTenant().State, capsule.TenantCordoned)
	f.editTenant(func(tenant *capsule.Tenant) { tenant.DeletionTimestamp = &metav1.Time{Time: f.clock.Now()} })
	expect(t, "state", f.syncTenant().State, capsule.TenantTerminating)
}

func TestTenantIsInProgressUntilItsSpecWasTriedInEveryNamespace(t *testing.T) {
	f := newFixture(t)
	abnormal := func() (types []string) {
		for _, condition := range f.syncTenant().Conditions[3:] {
			types = append(types, condition.Type)
		}
		return types
	}
	expect(t, "new", abnormal(), []string{managed.ConditionReconciling})
	expect(t, "still new", abnormal(), []string{managed.ConditionReconciling})
	must(t, f.syncWeb())
	expect(t, "bound", abnormal(), nil)

	setOwners(user("alice", "admin"))(f)
	f.refuse("prune")
	expect(t, "edited", abnormal(), []string{managed.ConditionReconciling})
	expect(t, "refused", f.syncWeb() != nil, true)
	expect(t, "failing", abnormal(), []string{managed.ConditionStalled})

	setOwners(user("alice", "admin"), user("bob", "view"))(f)
	expect(t, "mended, with the failure of the earlier spec", abnormal(), []string{managed.ConditionReconciling})
	must(t, f.syncWeb())
	expect(t, "mended", abnormal(), nil)

	f.putNamespace("db", map[string]string{capsule.TenantLabel: "oil"})
	expect(t, "with a new namespace", abnormal(), nil)
}

func TestFailedRevocationShowsInStatusUntilItSucceeds(t *testing.T) {
	f := newFixture(t)
	must(t, f.syncWeb())
	setOwners(user("alice", "admin"))(f)
	f.refuse("prune")
	expect(t, "retried", f.syncWeb() != nil, true)
	ready := meta.FindStatusCondition(f.syncTenant().Conditions, managed.ConditionReady)
	if ready.Status != metav1.ConditionFalse || !strings.Contains(ready.Message, "web/tenure:oil:view") {
		t.Errorf("Ready is %+v, want it to name the binding", ready)
	}
	f.applier.Before = nil
	must(t, f.syncWeb())
	expect(t, "Ready", meta.IsStatusConditionTrue(f.syncTenant().Conditions, managed.ConditionReady), true)
}

func TestWhichTenantChangesRequeueItsNamespaces(t *testing.T) {
	cases := map[string]struct {
		change func(*capsule.Tenant)
		queued int
	}{
		"status":      {func(tenant *capsule.Tenant) { tenant.Status.Size++ }, 0},
		"spec":        {func(tenant *capsule.Tenant) { tenant.Generation++ }, 1},
		"replacement": {func(tenant *capsule.Tenant) { tenant.UID = "another" }, 1},
		"termination": {func(tenant *capsule.Tenant) { tenant.DeletionTimestamp = &metav1.Time{} }, 1},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			before := f.Directory.Tenant("oil")
			after := before.DeepCopy()
			c.change(after)
			f.tenantChanged(before, after)
			expect(t, "queued", f.backlog.Len(), c.queued)
		})
	}
}

func TestConfigurationAndOwnerStatus(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.addTenant("gas")
	configurations := f.Client.CapsuleConfigurations()
	owner := &capsule.TenantOwner{ObjectMeta: metav1.ObjectMeta{Name: "carol", Labels: map[string]string{capsule.MemberLabel: "gas"}}}
	must(t, f.own.Tracker().Add(owner))
	must(t, f.Directory.OwnerInformer.GetStore().Add(owner))
	must(t, f.own.Tracker().Add(&capsule.CapsuleConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "spare"}}))

	// The first sync creates the default configuration, and the second reports on it.
	must(t, f.syncRoster(ctx, struct{}{}))
	ready := map[string]bool{capsule.DefaultConfigurationName: true, "spare": false}
	for name := range ready {
		configuration, err := configurations.Get(ctx, name, metav1.GetOptions{})
		must(t, err)
		must(t, f.Directory.ConfigurationInformer.GetStore().Add(configuration))
	}
	must(t, f.syncRoster(ctx, struct{}{}))
	for name, want := range ready {
		configuration, err := configurations.Get(ctx, name, metav1.GetOptions{})
		must(t, err)
		expect(t, name+" is Ready", meta.IsStatusConditionTrue(configuration.Status.Conditions, managed.ConditionReady), want)
	}
	owner, err := f.Client.TenantOwners().Get(ctx, "carol", metav1.GetOptions{})
	must(t, err)
	expect(t, "the owner's Tenants", owner.Status.Tenants, []string{"gas"})
}
