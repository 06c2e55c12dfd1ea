package replication

import (
	"testing"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestSpacesReachOnlyTemplatesThatNameThem(t *testing.T) {
	scenario(t, func(f *fixture) {
		generator := func(name, value string) string {
			return `resources: [{generators: [{template: '{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}, data: {v: {{ toJson ` + value + ` | quote }} } }'}]}]`
		}
		setStatus := func(change func(*capsule.TenantStatus)) {
			tenant := f.Directory.Tenant("shop").DeepCopy()
			change(&tenant.Status)
			f.tenantChanged(store(f, f.Directory.TenantInformer, "shop", tenant), tenant)
		}
		f.apply("spaces", generator("detail", `(get $.tenant.status "spaces")`))
		f.apply("status", generator("summary", "$.tenant.status"))
		f.did("apply ConfigMap a/detail", "apply ConfigMap a/summary", "apply ConfigMap b/detail", "apply ConfigMap b/summary")

		setStatus(func(status *capsule.TenantStatus) { status.Spaces = []capsule.Space{{Name: "a"}} })
		f.did("apply ConfigMap a/detail", "apply ConfigMap b/detail")
		setStatus(func(status *capsule.TenantStatus) { status.Classes.Storage = []string{"fast"} })
		f.did("apply ConfigMap a/summary", "apply ConfigMap b/summary")
	})
}
