package v1beta2

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

func TestDefaults(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	const standard = `"policy":{"creation":"Owner","protect":true,"force":false,"deletion":"Remove"}`
	const legacy = "settings: {adopt: true, force: true}, pruningOnDelete: false"
	tests := []struct {
		name       string
		object     runtime.Object
		spec, want string
	}{
		{"top level", &GlobalTenantResource{}, "resources: []",
			`{"resources":[],"resyncPeriod":"60s","cordoned":false,"settings":{"adopt":false,"force":false},"pruningOnDelete":true,"scope":"Namespace"}`},
		{"resync turned off", &TenantResource{}, "resyncPeriod: 0s", `"resyncPeriod":"0s"`},
		{"no policy", &TenantResource{}, "resources: [{}]", standard},
		{"deprecated settings become the policy", &TenantResource{}, legacy + ", resources: [{}]",
			`"policy":{"creation":"Merge","protect":true,"force":true,"deletion":"Orphan"}`},
		{"deprecated settings stay", &TenantResource{}, legacy, `"settings":{"adopt":true,"force":true},"pruningOnDelete":false`},
		{"empty policy ignores deprecated settings", &GlobalTenantResource{}, legacy + ", resources: [{policy: {}}]", standard},
		{"protection turned off", &TenantResource{}, "resources: [{policy: {protect: false}}]", `"protect":false`},
		{"copy", &TenantResource{}, "resources: [{namespacedItems: [{kind: Secret}]}]", `{"apiVersion":"v1","kind":"Secret","optional":true}`},
		{"required context", &TenantResource{}, "resources: [{context: {resources: [{kind: Secret, optional: false}]}}]",
			`{"apiVersion":"v1","kind":"Secret","optional":false}`},
		{"generator", &TenantResource{}, "resources: [{generators: [{}]}]", `"missingKey":"zero"`},
		{"owner", &Tenant{}, "owners: [{kind: User}]", `"clusterRoles":["admin","capsule-namespace-deleter"]`},
		{"owner with no roles", &Tenant{}, "owners: [{kind: User, clusterRoles: []}]", `"clusterRoles":[]`},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if err := yaml.UnmarshalStrict([]byte("spec: {"+tt.spec+"}"), tt.object); err != nil {
				t.Fatal(err)
			}
			scheme.Default(tt.object)
			got, err := json.Marshal(tt.object)
			if err != nil || !strings.Contains(string(got), tt.want) {
				t.Errorf("got %s, %v; want it to hold %s", got, err, tt.want)
			}
		})
	}
}

func TestFreeFormValuesGetOneSpelling(t *testing.T) {
	const written, want = `{ "z": 12345678901234567890, "a": "\u0078" }`, `{"a":"x","z":12345678901234567890}`
	tenant := Tenant{Spec: TenantSpec{Data: &runtime.RawExtension{Raw: []byte(written)}}}
	tenant.Default()
	var replication TenantResource
	replication.Spec.Resources = []ResourceBlock{{RawItems: []runtime.RawExtension{{Raw: []byte(written)}}}}
	replication.Default()
	for _, got := range [][]byte{tenant.Spec.Data.Raw, replication.Spec.Resources[0].RawItems[0].Raw} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
