package tenant

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestEnforcedNamesWhatIsNotInForce(t *testing.T) {
	for _, c := range []struct {
		spec, failure       string
		onlyWarn, spreading bool
		want, names         string
	}{
		{spec: "imagePullPolicies: [Always]", want: "True Succeeded"},
		{spec: "rules: [], cordoned: true", onlyWarn: true, want: "True Succeeded"},
		{spec: "rules: [{}]", want: "False IgnoredFields", names: "spec.rules"},
		{spec: "nodeSelecter: {}", want: "False IgnoredFields", names: "did you mean nodeSelector"},
		{spec: "nodeSelector: 5, rules: [{}]", want: "False InvalidValue", names: "must be a map, but is of type number; these fields are stored, but not enforced: spec.rules"},
		{spec: "imagePullPolicies: [Always]", onlyWarn: true, want: "False WarnOnly", names: "spec.imagePullPolicies"},
		{failure: "refused", want: "False Failed", names: "refused"},
		{spec: "limitRanges: {items: [{limit: []}]}", failure: "refused", want: "False IgnoredFields", names: "(did you mean limits?); refused"},
		{spreading: true, want: "False Reconciling"},
	} {
		var tenant capsule.Tenant
		must(t, yaml.Unmarshal([]byte("spec: {"+c.spec+"}"), &tenant))
		r := &Reconciler{Config: Config{RulesOnlyWarn: c.onlyWarn}}
		got := r.enforced(&tenant, c.failure, c.spreading)
		if string(got.Status)+" "+got.Reason != c.want || !strings.Contains(got.Message, c.names) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
