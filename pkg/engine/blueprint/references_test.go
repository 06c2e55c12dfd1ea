package blueprint

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestReferencesTakeParameters(t *testing.T) {
	b := compiled(t, `context: {resources: [{kind: Pod, name: '{{ .app }}-{{count}}', namespace: '{{ .in.the-team }}'},
		{kind: '*', index: all, selector: {matchLabels: {a: '{{ app }}'}, matchExpressions: [{key: b, operator: In, values: [x, '{{ .live }}']}]}}]}`)
	for _, app := range []string{"web", "db"} {
		got, err := b.References(map[string]any{"app": app, "count": int64(2000000), "live": true, "in": map[string]any{"the-team": "shop"}})
		want := read[managed.Context](t, "resources: [{kind: Pod, index: '0', name: "+app+"-2000000, namespace: shop}, "+
			"{kind: '*', index: all, selector: {matchLabels: {a: "+app+"}, matchExpressions: [{key: b, operator: In, values: [x, 'true']}]}}]")
		if diff := cmp.Diff(want.Resources, got); err != nil || diff != "" {
			t.Errorf("error %v, difference:\n%s", err, diff)
		}
	}
}

func TestParameterCannotWidenAQuery(t *testing.T) {
	everywhere := []any{nil, "*", "hush/x", "{{ .other }}", "hush\n", "..", []any{"hush"}, map[string]any{}, strings.Repeat("hush", 64)}
	for reference, more := range map[string][]any{
		"name: '{{ .p }}'":                         {"", "hush%2f", "hush*"},
		"namespace: '{{ .p }}'":                    {"", "hush.x"},
		"selector: {matchLabels: {a: '{{ .p }}'}}": {"hush,b=c"},
		"selector: {matchExpressions: [{key: a, operator: In, values: ['{{ .p }}']}]}": {"hush,b", "hush),b in (c"},
	} {
		b := compiled(t, "context: {resources: [{"+reference+"}]}")
		for _, value := range append(more, everywhere...) {
			got, err := b.References(map[string]any{"p": value, "other": "x"})
			if err == nil || strings.Contains(err.Error(), "hush") || !strings.HasPrefix(err.Error(), "spec.context.resources[0].") {
				t.Errorf("%s with %q gives %v, %v", reference, value, got, err)
			}
		}
	}
}

func TestPattern(t *testing.T) {
	kinds := []schema.GroupVersionKind{{Version: "v1", Kind: "A"}, {Version: "v1", Kind: "B"}, {Group: "apps", Version: "v1", Kind: "A"}, {Group: "apps", Version: "v2", Kind: "A"}}
	tests := []struct {
		apiVersion, kind string
		want             []schema.GroupVersionKind
		exact            bool
	}{
		{"", "A", kinds[:1], true},
		{"v1", "B", kinds[1:2], true},
		{"v1", "*", kinds[:2], false},
		{"apps/v2", "A", kinds[3:], true},
		{"apps", "A", kinds[2:], false},
		{"apps/*", "*", kinds[2:], false},
		{"*", "B", kinds[1:2], false},
		{"*", "*", kinds, false},
		{"velero.io", "*", nil, false},
	}
	for _, test := range tests {
		pattern := PatternOf(managed.Reference{APIVersion: test.apiVersion, Kind: test.kind})
		var got []schema.GroupVersionKind
		for _, kind := range kinds {
			if pattern.Matches(kind) {
				got = append(got, kind)
			}
		}
		if kind, exact := pattern.Exact(); !cmp.Equal(got, test.want) || exact != test.exact || exact && kind != test.want[0] {
			t.Errorf("%q %s matches %v, and is exactly %v", test.apiVersion, test.kind, got, kind)
		}
	}
}
