package v1beta2

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestDefaults(t *testing.T) {
	const (
		written = `{"resources":[{"targets":[{"b": 1, "a": 9007199254740993}]},{"policy":{"protect":false,"deletion":"Orphan"}}],` +
			`"paramSchema":{"type": "object", "required": []},"context":{"resources":[{"kind":"Pod"},{"apiVersion":"*","kind":"*","optional":false}]}}`
		stored = `{"resources":[{"policy":{"creation":"Owner","protect":true,"force":false,"deletion":"Remove"},"targets":[{"a":9007199254740993,"b":1}]},` +
			`{"policy":{"creation":"Owner","protect":false,"force":false,"deletion":"Orphan"}}],"paramSchema":{"required":[],"type":"object"},` +
			`"context":{"resources":[{"apiVersion":"v1","kind":"Pod","optional":true},{"apiVersion":"*","kind":"*","optional":false}]}}`
	)
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	local, global, permit := &ResourcePermitTemplate{}, &GlobalResourcePermitTemplate{}, &ResourcePermit{}
	tests := []struct {
		name          string
		object        runtime.Object
		spec          any
		written, want string
	}{
		{"local template", local, &local.Spec.TemplateSpec, written, stored},
		{"global template", global, &global.Spec.TemplateSpec, written, stored},
		{"permit drops requester and sorts params", permit, &permit.Spec,
			`{"requester":{"name":"other"},"params":{"b": 2000000, "a": "x"}}`, `{"template":{"kind":"","name":""},"params":{"a":"x","b":2000000}}`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if err := json.Unmarshal([]byte(test.written), test.spec); err != nil {
				t.Fatal(err)
			}
			for range 2 {
				scheme.Default(test.object)
				got, err := json.Marshal(test.spec)
				if diff := cmp.Diff(test.want, string(got)); err != nil || diff != "" {
					t.Fatalf("error %v, difference (-want +got):\n%s", err, diff)
				}
			}
		})
	}
}
