package validation

import (
	"testing"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestNamespaceMetadataTakesTagsAndNoReservedKey(t *testing.T) {
	for _, c := range []struct {
		key, value string
		valid      bool
	}{
		{"example.org/{{namespace}}", "{{ tenant.name }}", true},
		{"projectcapsule.dev/backup", "true", true},
		{"app.kubernetes.io/managed-by", "helm", true},
		{"home", "{{ tenant.uid }}", false},
		{v1beta2.TenantLabel, "other", false},
		{v1beta2.CordonedLabel, "true", false},
		{"projectcapsule.dev/protected-by", "resources", false},
		{"rules.tenure.dev/{{namespace}}", "true", false},
	} {
		tenant := &v1beta2.Tenant{}
		metadata := v1beta2.AdditionalMetadata{Labels: map[string]string{c.key: c.value}}
		tenant.Spec.NamespaceOptions.AdditionalMetadataList = []v1beta2.SelectedMetadata{{AdditionalMetadata: metadata}}
		if _, findings := ReadTenant(tenant); (len(findings.Invalid) == 0) != c.valid {
			t.Errorf("%s=%s: got %v", c.key, c.value, findings.Invalid)
		}
	}
}
