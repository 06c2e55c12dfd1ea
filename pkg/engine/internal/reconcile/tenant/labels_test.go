package tenant

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func (f *fixture) giveLabels(labels map[string]string) {
	f.editTenant(func(tenant *capsule.Tenant) {
		tenant.Spec.NamespaceOptions.AdditionalMetadata = &capsule.AdditionalMetadata{Labels: labels}
	})
}

// settleWeb syncs "web", checks how many requests that took, and copies it from the cluster to the cache.
func (f *fixture) settleWeb(requests int) metav1.ObjectMeta {
	f.t.Helper()
	f.metadata.ClearActions()
	must(f.t, f.syncWeb())
	expect(f.t, "requests", len(f.metadata.Actions()), requests)
	object, err := f.metadata.Tracker().Get(namespaces, "", "web")
	must(f.t, err)
	stored := object.(*metav1.PartialObjectMetadata).ObjectMeta
	must(f.t, f.Directory.NamespaceInformer.GetStore().Update(&corev1.Namespace{ObjectMeta: stored}))
	return stored
}

func TestMetadataFollowsTheSpec(t *testing.T) {
	f := newFixture(t)
	f.giveLabels(map[string]string{"level": "restricted", "home": "{{ namespace }}"})
	expect(t, "home", f.settleWeb(1).Labels["home"], "web")
	f.settleWeb(0)

	f.giveLabels(map[string]string{"level": "baseline"})
	labels := map[string]string{capsule.TenantLabel: "oil", capsule.MemberLabel: "oil", capsule.MemberNameLabel: "web", "level": "baseline"}
	expect(t, "labels", f.settleWeb(1).Labels, labels)

	f.RulesOnlyWarn = true
	f.giveLabels(map[string]string{"other": "new"})
	web := f.settleWeb(1)
	expect(t, "labels while rules only warn", web.Labels, labels)
	expect(t, "marks while rules only warn", web.Annotations, map[string]string{tenantspec.LabelMarks.Kept: "other"})
}

func TestMarksGoOnlyWithADeletedTenant(t *testing.T) {
	f := newFixture(t)
	f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.Owners = nil })
	f.giveLabels(map[string]string{"level": "restricted"})
	f.settleWeb(1)
	tenant := f.Directory.Tenant("oil")
	f.loseTenant()
	f.settleWeb(0)

	f.tenantChanged(tenant, nil)
	web := f.settleWeb(1)
	expect(t, "labels", web.Labels, map[string]string{capsule.TenantLabel: "oil", "level": "restricted"})
	expect(t, "annotations", web.Annotations, nil)
}
