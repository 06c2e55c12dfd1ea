package blueprint

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

const header = "apiVersion: v1\nkind: A\nmetadata: {name: a}\n"

// target and template return YAML for one object with this data.
func target(data string) string {
	return "{apiVersion: v1, kind: A, metadata: {name: a}, data: " + data + "}"
}

func template(data string) string { return strconv.Quote(header + "data: " + data + "\n") }

// inputWith puts value in every place that a requestor controls.
func inputWith(value string) Input {
	permit := &addons.ResourcePermit{Spec: addons.ResourcePermitSpec{Requestor: addons.Entity{Name: value, Groups: []string{value}}}}
	permit.Name, permit.Namespace = "fix", "shop"
	permit.CreationTimestamp = metav1.NewTime(time.Date(2030, 1, 2, 5, 0, 0, 0, time.FixedZone("east", 7200)))
	return Input{
		Permit:  permit,
		Params:  map[string]any{"p": value, "deep": map[string]any{"list": []any{value}}, "keys": map[string]any{value: int64(1)}},
		Context: map[string][]any{"found": {map[string]any{"token": "hush"}}, "empty": {}},
	}
}

func TestRenderSeesParamsContextAndRequest(t *testing.T) {
	const request = "{{ with .request }}{{ .name }} {{ .namespace }} {{ .username }} {{ .groups }} {{ .timestamp }}{{ end }}"
	b := compiled(t, "resources: [{targets: ["+target("['{{ .p }} {{ (first .found).token }} "+request+"', 3, null, {}]")+"], template: "+
		template("{{ .params.p }} {{ (first .context.resources.found).token }} "+request)+"}, {template: '# nothing'}]")
	const line = "dev hush fix shop dev [dev] 2030-01-02T03:00:00Z"
	object := func(data any) map[string]any {
		return map[string]any{"apiVersion": "v1", "kind": "A", "metadata": map[string]any{"name": "a"}, "data": data}
	}
	want := [][]map[string]any{{object([]any{line, int64(3), nil, map[string]any{}}), object(line)}, nil}
	in := inputWith("dev")
	for range 2 {
		got, err := b.Render(t.Context(), in)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("error %v, difference:\n%s", err, diff)
		}
		clear(got[0][0]["metadata"].(map[string]any))
	}
}

func TestFailedRenderKeepsTheRestAndQuotesNoValue(t *testing.T) {
	tests := []struct{ name, group, want string }{
		{"missing key", "targets: [" + target("'{{ .gone }}'") + "]", "targets[0].data"},
		{"missing key in a template", "template: " + template("{{ .params.gone }}"), "template"},
		{"index that matched nothing", "targets: [" + target("'{{ .empty }}'") + "]", "targets[0].data"},
		{"message of fail", "targets: [" + target("'{{ fail (first .found).token }}'") + "]", "targets[0].data"},
		{"value of the wrong type", "template: " + template("{{ (first .context.resources.found).token.x }}"), "template"},
		{"key that replaces another", "targets: [" + target("{hush-: 1, '{{ .p }}-': 2}") + "]", "targets[0].data.{{ .p }}-"},
		{"empty name", `targets: [{apiVersion: v1, kind: A, metadata: {name: '{{ "" }}'}}]`, "targets[0].metadata.name"},
		{"document without a kind", "template: 'apiVersion: {{ .params.p }}'", "template"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			good := "{targets: [" + target("1") + "]}"
			got, err := compiled(t, "resources: ["+good+", {"+test.group+"}, "+good+"]").Render(t.Context(), inputWith("hush"))
			if err == nil || !strings.HasPrefix(err.Error(), "spec.resources[1]."+test.want+": ") || strings.Contains(err.Error(), "hush") {
				t.Errorf("got the error %v", err)
			}
			if len(got) != 3 || len(got[0]) != 1 || len(got[1]) != 0 || len(got[2]) != 1 {
				t.Errorf("got the preview %v", got)
			}
		})
	}
}

func TestWholeRenderIsBounded(t *testing.T) {
	const megabyte = `{{ repeat 1000000 "x" }}`
	for _, spec := range []string{
		"resources: [{targets: [" + target("["+strings.Repeat("'"+megabyte+"',", 5)+"]") + "]}]",
		"resources: [" + strings.Repeat("{template: "+template(megabyte)+"},", 5) + "]",
	} {
		if _, err := compiled(t, spec).Render(t.Context(), inputWith("")); !errors.Is(err, errTooLarge) {
			t.Errorf("got %v, want %v", err, errTooLarge)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := compiled(t, "resources: [{targets: ["+target("1")+"]}]").Render(ctx, inputWith("")); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled render gives %v", err)
	}
}

func TestPlainValuesAndSerialisersPass(t *testing.T) {
	for data, values := range map[string][]string{
		"[{{ .params.p }}, {{ .request.username }}]": {"a", "system:serviceaccount:a:b", "dev@example.com", "a/b.c-d_"},
		"{{ toJSON .params }}":                       awkwardValues,
		"{{ toYAML .request | nindent 2 }}":          awkwardValues,
	} {
		b := compiled(t, "resources: [{template: "+template(data)+"}]")
		for _, value := range values {
			if got, err := b.Render(t.Context(), inputWith(value)); err != nil || len(got[0]) != 1 {
				t.Errorf("%s with %q gives %v, %v", data, value, got, err)
			}
		}
	}
}

var awkwardValues = []string{
	"plain", "two words", `a", "b`, "a', 'b", "a, b", "a: b", "a\n  - b", "a\nextra: b", "a\n---\n" + header, "a\n...\n", "a # b",
	"!!binary YQ==", "!tag a", "*base", "&other a", "[a]", "{a: b}", "a], b: [c", "|\n    a", "? a", `a\`, "{{ .p }}", "a\r  b: c",
}

func FuzzTargetStringsStayStrings(f *testing.F) {
	b := compiled(f, "resources: [{targets: ["+target("{'{{ .p }}': ['{{ first .deep.list }}', '{{ .request.username }}']}")+"]}]")
	for _, value := range awkwardValues {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got, err := b.Render(t.Context(), inputWith(value))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string]any{value: []any{value, value}}, got[0][0]["data"]); diff != "" {
			t.Error(diff)
		}
	})
}

func FuzzTemplateKeepsItsStructure(f *testing.F) {
	var blueprints []*Blueprint
	for _, action := range []string{
		"{{ .params.p }}", "{{ first .params.deep.list }}", "{{ range $key, $_ := .params.keys }}{{ $key }}{{ end }}",
		"{{ .request.username }}", "{{ range .request.groups }}{{ . }}{{ end }}",
	} {
		for _, place := range []string{"\n  - @", "\n  - \"@\"", "\n  - '@'", "[@]", "\n  @: 1", "{\"@\": 1}", "|\n  @"} {
			data := strings.Replace(place, "@", action, 1) + "\nbase: &base {a: b}"
			blueprints = append(blueprints, compiled(f, "resources: [{template: "+template(data)+"}]"))
		}
	}
	for _, value := range awkwardValues {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for i, b := range blueprints {
			want, err := b.Render(t.Context(), inputWith("plain"))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := b.Render(t.Context(), inputWith(value)); err == nil && shapeOf(got[0]) != shapeOf(want[0]) {
				t.Errorf("template %d with %q gives %v", i, value, got)
			}
		}
	})
}

// shapeOf describes objects without their scalars and keys.
func shapeOf(objects []map[string]any) string {
	var shape func(any) any
	shape = func(value any) any {
		parts := []any{}
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				parts = append(parts, shape(item))
			}
		case map[string]any:
			collections := 0
			for _, member := range value {
				if shape(member) != nil {
					collections++
				}
			}
			parts = append(parts, len(value), collections)
		default:
			return nil
		}
		return parts
	}
	var shapes []any
	for _, object := range objects {
		shapes = append(shapes, shape(object), shape(object["data"]))
	}
	return fmt.Sprint(shapes)
}
