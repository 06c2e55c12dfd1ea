package tenantspec

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestNamespaceGetsWhatTheOthersLeave(t *testing.T) {
	type quotas = map[string][]*corev1.ResourceQuota
	quota := func(hard, used string, scopes ...corev1.ResourceQuotaScope) []*corev1.ResourceQuota {
		q := &corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"memory": resource.MustParse(hard)}, Scopes: scopes}}
		q.Labels = map[string]string{capsule.MemberLabel: "oil", ResourceQuotas.IndexLabel: "0"}
		if used != "" {
			q.Status.Used = corev1.ResourceList{"memory": resource.MustParse(used)}
		}
		return []*corev1.ResourceQuota{q}
	}
	cases := map[string]struct {
		scope capsule.ResourceQuotaScope
		live  quotas
		want  string
	}{
		"its own usage is not taken off": {"", quotas{"web": quota("1Gi", "3Gi"), "db": quota("1Gi", "512Mi")}, "9728Mi"},
		"a new namespace":                {"", quotas{"db": quota("10Gi", "4Gi"), "ci": quota("10Gi", "1Gi")}, "5Gi"},
		"a total below the usage":        {"", quotas{"web": quota("9Gi", "1Gi"), "db": quota("19Gi", "11Gi")}, "0"},
		"unknown usage raises nothing":   {"", quotas{"web": quota("2Gi", "0"), "db": quota("10Gi", "")}, "2Gi"},
		"a missing quota raises nothing": {"", quotas{"web": quota("2Gi", "0"), "db": nil}, "2Gi"},
		"other scopes are unknown usage": {"", quotas{"web": quota("2Gi", "0"), "db": quota("10Gi", "0", "Terminating")}, "2Gi"},
		"unknown usage still lowers":     {"", quotas{"web": quota("9Gi", "0"), "db": nil, "ci": quota("10Gi", "4Gi")}, "6Gi"},
		"its own usage may be unknown":   {"", quotas{"web": quota("2Gi", ""), "db": quota("10Gi", "1Gi")}, "9Gi"},
		"the scope Namespace":            {capsule.QuotaPerNamespace, quotas{"db": quota("10Gi", "4Gi")}, "10Gi"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			tenant := &capsule.Tenant{}
			tenant.Name = "oil"
			tenant.Spec.ResourceQuotas = &capsule.ResourceQuotas{Scope: c.scope, Items: []runtime.RawExtension{{Raw: []byte(`{"hard":{"memory":"10Gi"}}`)}}}
			objects, err := Objects(tenant, ResourceQuotas, "web", Tally(tenant, c.live))
			if err != nil {
				t.Fatal(err)
			}
			if got, _, _ := unstructured.NestedString(objects[0].Object, "spec", "hard", "memory"); got != c.want {
				t.Errorf("the limit is %s, want %s", got, c.want)
			}
		})
	}
}

func TestBindingMetadataIsMergedByRole(t *testing.T) {
	type values = map[string]string
	tenant := &capsule.Tenant{Spec: capsule.TenantSpec{
		Owners: []capsule.Owner{
			{ClusterRoles: []string{"view"}, Labels: values{"team": "first", marks.ProtectedBy: "x", capsule.MemberLabel: "gas"}, Annotations: values{marks.Writers: "eve"}},
			{ClusterRoles: []string{"admin"}, Labels: values{"other": "role"}},
		},
		AdditionalRoleBindings: []capsule.AdditionalRoleBinding{{
			ClusterRoleName: "view", Subjects: []capsule.RoleSubject{{Name: "audit"}},
			Labels: values{"team": "second", "audit": "yes"}, Annotations: values{"note": "kept", "huge": strings.Repeat("x", maxBindingAnnotationBytes)},
		}},
	}}
	for role, want := range map[string]capsule.AdditionalMetadata{
		"view": {Labels: values{"team": "first", "audit": "yes"}, Annotations: values{"note": "kept"}},
		"edit": {},
	} {
		if diff := cmp.Diff(want, BindingMetadata(tenant, role)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", role, diff)
		}
	}
}
