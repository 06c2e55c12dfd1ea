package tenants

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func TestUsageIsSummedOverTheQuotasScope(t *testing.T) {
	using := func(namespace, index, memory string) corev1.ResourceQuota {
		return corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{tenantspec.ResourceQuotas.IndexLabel: index}},
			Status:     corev1.ResourceQuotaStatus{Used: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}},
		}
	}
	live := []corev1.ResourceQuota{using("db", "0", "1Gi"), using("web", "0", "512Mi"), using("web", "1", "1Ti")}
	const namespaces = "oil namespaceOptions <all> namespaces 2 3"
	for scope, want := range map[capsule.ResourceQuotaScope][]string{
		"":                        {namespaces, "oil resourceQuotas[0] <all> memory 1536Mi 4Gi"},
		capsule.QuotaPerNamespace: {namespaces, "oil resourceQuotas[0] db memory 1Gi 4Gi", "oil resourceQuotas[0] web memory 512Mi 4Gi"},
	} {
		rows, err := quotaRows(capsule.OwnedTenant{
			Name: "oil", Namespaces: []string{"db", "web"}, NamespaceQuota: new(int32(3)),
			ResourceQuotas: &capsule.ResourceQuotas{Scope: scope, Items: []runtime.RawExtension{{Raw: []byte(`{"hard":{"memory":"4Gi"}}`)}}},
		}, live)
		var got []string
		for _, row := range rows {
			got = append(got, strings.Join(row.cells(), " "))
		}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("scope %q: %v\n%s", scope, err, diff)
		}
	}
}
