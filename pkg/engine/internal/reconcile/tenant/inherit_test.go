package tenant

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func TestOnlyAnImportedTenantTakesOverWhatCapsuleKept(t *testing.T) {
	limitRanges := corev1.SchemeGroupVersion.WithResource("limitranges")
	for name, c := range map[string]struct {
		formerUID, index, target string
		taken                    bool
	}{
		"Capsule's object":       {formerUID: "old", index: "0", taken: true},
		"a Tenant that is new":   {index: "0"},
		"somebody else's object": {formerUID: "old"},
		"another parent's":       {formerUID: "old", index: "0", target: "/LimitRange/web/capsule-oil-0"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.editTenant(func(tenant *capsule.Tenant) {
				tenant.Annotations = map[string]string{account.FormerUID: c.formerUID}
				tenant.Spec.LimitRanges = &capsule.ObjectSpecs{Items: []runtime.RawExtension{{Raw: []byte(`{"limits":[{"type":"Pod","max":{"cpu":"1"}}]}`)}}}
			})
			must(t, f.metadata.Tracker().Create(limitRanges, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
				Namespace: "web", Name: "capsule-oil-0", Finalizers: []string{"example.com/hold"},
				Labels: map[string]string{tenantspec.LimitRanges.IndexLabel: c.index}, Annotations: map[string]string{marks.Target: c.target},
			}}, "web"))
			must(t, f.syncObjects(t.Context(), "web"))
			live, err := f.metadata.Resource(limitRanges).Namespace("web").Get(t.Context(), "capsule-oil-0", metav1.GetOptions{})
			must(t, err)
			expect(t, "marked as ours", live.Labels[marks.CreatedBy] != "", c.taken)
			expect(t, "the finalizer is gone", len(live.Finalizers) == 0, c.taken)
		})
	}
}
