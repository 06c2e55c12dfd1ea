package render

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var solar = Names{Tenant: "solar", Namespace: "solar-dev"}

func TestFastTags(t *testing.T) {
	for _, tc := range []struct {
		text, item, reference string
		refused               bool
	}{
		{"plain", "plain", "plain", false},
		{"{{tenant.name}}/{{ \tnamespace  }}", "solar/solar-dev", "solar/solar-dev", false},
		{"{{.namespace}}-{{ .tenant.name }}", "{{.namespace}}-{{ .tenant.name }}", "solar-dev-solar", false},
		{"{{ $value }} {{namespace}}", "{{ $value }} solar-dev", "{{ $value }} solar-dev", true},
		{"{{ namespace | upper }}", "{{ namespace | upper }}", "{{ namespace | upper }}", true},
		{"{{ {{namespace}}", "{{ solar-dev", "{{ solar-dev", true},
		{"{{namespace}", "{{namespace}", "{{namespace}", true},
	} {
		t.Run(tc.text, func(t *testing.T) {
			if got := solar.Expand(tc.text); got != tc.item {
				t.Errorf("Expand = %q, want %q", got, tc.item)
			}
			if got := solar.ExpandReference(tc.text); got != tc.reference {
				t.Errorf("ExpandReference = %q, want %q", got, tc.reference)
			}
			if err := CheckReference(tc.text); (err != nil) != tc.refused {
				t.Errorf("CheckReference = %v, want refused: %v", err, tc.refused)
			}
			if got := HasTags(tc.text); got != (tc.text != tc.reference) {
				t.Errorf("HasTags = %v", got)
			}
		})
	}
}

func TestExpandObjectCopiesKeysAndStrings(t *testing.T) {
	build := func(name string) object {
		return object{name: []any{name, object{name: name}, int64(7), nil}}
	}
	source := build("{{namespace}}")
	if diff := cmp.Diff(build("solar-dev"), solar.ExpandObject(source)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(build("{{namespace}}"), source); diff != "" {
		t.Errorf("the source changed: %s", diff)
	}
}

func TestCollidingKeysResolveAlike(t *testing.T) {
	for range 20 {
		got := solar.ExpandObject(object{"solar": "a", "{{ tenant.name }}": "b", "{{tenant.name}}": "c"})
		if diff := cmp.Diff(object{"solar": "c"}, got); diff != "" {
			t.Fatal(diff)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"", "{{namespace}}", "{{{ tenant.name }}}", "{{.namespace}}}}{{", "{{ $x }}\xff", "{{name{{namespace}}space}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := solar.Expand(text); !HasTags(text) && got != text {
			t.Errorf("text without tags became %q", got)
		}
		if got, want := solar.Expand(text+"|{{namespace}}"), solar.Expand(text)+"|solar-dev"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := solar.ExpandReference(text); CheckReference(text) == nil && strings.Contains(got, "{{") {
			t.Errorf("an accepted reference keeps a tag: %q", got)
		}
	})
}
