package blueprint

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestSelects(t *testing.T) {
	tests := []struct {
		name, selectors string
		want, fails     bool
	}{
		{"none", "", true, false},
		{"empty", "{}", true, false},
		{"no match", "{matchLabels: {env: prod}}", false, false},
		{"any one is enough", "{matchLabels: {env: prod}}, {matchLabels: {env: dev}}, {matchLabels: {a: b}}", true, false},
		{"malformed", "{}, {matchExpressions: [{key: a, operator: Near}]}", false, true},
	}
	for _, test := range tests {
		offer := Global(read[addons.GlobalResourcePermitTemplate](t, "spec: {namespaceSelectors: ["+test.selectors+"]}"))
		if got, err := offer.Selects(map[string]string{"env": "dev"}); got != test.want || (err != nil) != test.fails {
			t.Errorf("%s: got %t, %v", test.name, got, err)
		}
	}
}

func TestEffectiveDuration(t *testing.T) {
	const refused = "refused"
	tests := []struct{ asked, byDefault, limit, want managed.Duration }{
		{"", "", "", ""},
		{"", "0s", "0s", ""},
		{"", "1h", "2h", "1h"},
		{"", "0s", "2h", "2h"},
		{"120m", "1h", "2h", "120m"},
		{"0s", "1h", "0s", "0s"},
		{"0s", "1h", "2h", refused},
		{"2h1ns", "", "2h", refused},
		{"-1h", "", "", refused},
		{"1d", "", "", refused},
	}
	for _, test := range tests {
		offer := Local(&addons.ResourcePermitTemplate{})
		offer.Spec.DefaultDuration, offer.Spec.MaxDuration = test.byDefault, test.limit
		snapshot, err := offer.Snapshot(&addons.ResourcePermit{Spec: addons.ResourcePermitSpec{Duration: test.asked}})
		if fault, ok := errors.AsType[*field.Error](err); ok && fault.Field == "spec.duration" {
			snapshot = &addons.Snapshot{Duration: refused}
		}
		if snapshot == nil || snapshot.Duration != test.want || snapshot.MaxDuration == "0s" {
			t.Errorf("%+v: got %+v, %v", test, snapshot, err)
		}
	}
}

func TestSnapshotCopiesTheTerms(t *testing.T) {
	const terms = "maxDuration: 2h, keepFor: 1w, approvals: {conditions: ['true']}, "
	template := read[addons.ResourcePermitTemplate](t, "metadata: {name: db, namespace: shop, resourceVersion: '7'}, spec: {"+terms+
		"impersonation: {name: sa}, resources: [{policy: {protect: false}, targets: [{}]}, {template: x}]}")
	permit := read[addons.ResourcePermit](t, "spec: {startTime: '2030-01-01T00:00:00Z'}")
	got, err := Local(template).Snapshot(permit)
	if err != nil {
		t.Fatal(err)
	}
	template.Spec.Approvals.Conditions[0] = "false"
	*template.Spec.Resources[0].Policy.Protect = true
	permit.Spec.StartTime.Reset()
	want := read[addons.Snapshot](t, terms+"template: {kind: ResourcePermitTemplate, name: db, resourceVersion: '7'}, duration: 2h, "+
		"impersonation: {name: sa, namespace: shop}, startTime: '2030-01-01T00:00:00Z', resources: [{policy: {protect: false}}, {}]")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
