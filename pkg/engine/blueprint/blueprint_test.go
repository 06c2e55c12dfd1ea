package blueprint

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/versioned"
)

// read decodes the inside of a YAML flow mapping.
func read[T any](t testing.TB, fields string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func compiled(t testing.TB, fields string) *Blueprint {
	t.Helper()
	b, errs := Compile(read[addons.TemplateSpec](t, fields), specPath)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return b
}

func pathsOf(errs field.ErrorList) string {
	var paths []string
	for _, err := range errs {
		paths = append(paths, strings.TrimPrefix(err.Field, "spec."))
	}
	return strings.Join(paths, " ")
}

func TestCompileListsEveryFault(t *testing.T) {
	tests := []struct{ name, spec, want string }{
		{"template", "resources: [{template: ok}, {template: '{{ if }}'}]", "resources[1].template"},
		{"string and key of a target", "resources: [{targets: [{a: [x, '{{ env 1 }}'], '{{ end }}': 1}]}]", "resources[0].targets[0].a[1] resources[0].targets[0].{{ end }}"},
		{"target that is no object", "resources: [{targets: [[]]}]", "resources[0].targets[0]"},
		{"deep target", "resources: [{targets: [{a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}]}]", "resources[0].targets[0].a" + strings.Repeat("[0]", 200)},
		{"policy condition", "resources: [{policy: {condition: '1'}}]", "resources[0].policy.condition"},
		{"approval conditions", "approvals: {conditions: ['true', ' ', '1 + 1', 'nobody.name']}", "approvals.conditions[1] approvals.conditions[2] approvals.conditions[3]"},
		{"index named request", "context: {resources: [{index: request}]}", "context.resources[0].index"},
		{"repeated index", "context: {resources: [{index: a}, {index: a}]}", "context.resources[1].index"},
		{"index that repeats a position", "context: {resources: [{index: '1'}, {}]}", "context.resources[1].index"},
		{"index named like a parameter", "paramSchema: {properties: {a: {}}}, context: {resources: [{index: a}]}", "context.resources[0].index"},
		{"pipeline in a reference", "context: {resources: [{name: '{{ .a | upper }}', namespace: '{{ a'}]}", "context.resources[0].name context.resources[0].namespace"},
		{"text that no parameter mends", "context: {resources: [{name: 'a/{{ .a }}', namespace: 'A{{ a }}'}]}", "context.resources[0].name context.resources[0].namespace"},
		{"tag in a selector's value", "context: {resources: [{selector: {matchLabels: {a: '{{ .a }}'}}}]}", ""},
		{"tag in a selector's key", "context: {resources: [{selector: {matchLabels: {'{{ .a }}': a}}}]}", "context.resources[0].selector.matchLabels"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			b, errs := Compile(read[addons.TemplateSpec](t, test.spec), specPath)
			if got := pathsOf(errs); got != test.want || (b == nil) != (got != "") {
				t.Errorf("errors are at %q, want %q: %v", got, test.want, errs)
			}
		})
	}
}

func TestCompileBoundsItsErrors(t *testing.T) {
	_, errs := Compile(read[addons.TemplateSpec](t, "resources: ["+strings.Repeat("{template: '{{'},", 200)+"]"), specPath)
	if len(errs) != maxErrors {
		t.Errorf("got %d errors, want %d", len(errs), maxErrors)
	}
}

func TestCheckParams(t *testing.T) {
	b := compiled(t, "paramSchema: {type: object, properties: {count: {type: integer}}}, context: {resources: [{index: pods}]}")
	check := func(raw string) (map[string]any, field.ErrorList) {
		return b.CheckParams(t.Context(), &runtime.RawExtension{Raw: []byte(raw)}, specPath.Child("params"))
	}
	if values, errs := b.CheckParams(t.Context(), nil, specPath); len(values) > 0 || len(errs) > 0 {
		t.Errorf("no params give %v, %v", values, errs)
	}
	if values, errs := check(`{"count": 2000000}`); values["count"] != int64(2000000) {
		t.Errorf("got %#v, %v", values, errs)
	}
	for raw, want := range map[string]string{`{"pods": null}`: "params.pods", `{"request": 1}`: "params.request", `{"count": "x"}`: "params"} {
		if values, errs := check(raw); values != nil || !strings.HasPrefix(pathsOf(errs), want) {
			t.Errorf("%s gives %v, want an error at %s", raw, errs, want)
		}
	}
}

func TestCacheCompilesOncePerVersion(t *testing.T) {
	var cache Cache
	get := func(uid string, generation int64) *Blueprint {
		b, err := cache.Get(Offer{Meta: &metav1.ObjectMeta{UID: types.UID(uid), Generation: generation}, Spec: &addons.TemplateSpec{}})
		if err != nil {
			t.Error(err)
		}
		return b
	}
	var (
		wg   sync.WaitGroup
		same [8]*Blueprint
	)
	for i := range same {
		wg.Go(func() { same[i] = get("a", 1) })
	}
	wg.Wait()
	for _, b := range same {
		if b != same[0] {
			t.Error("one version was compiled twice")
		}
	}
	if unstored := get("", 1); get("a", 2) == same[0] || get("b", 1) == same[0] || get("", 1) == unstored {
		t.Error("different templates share a blueprint")
	}
	for i := range versioned.Capacity {
		get(strconv.Itoa(i), 1)
	}
	if get("a", 1) == same[0] {
		t.Error("the cache grows without bound")
	}
	_, err := cache.Get(Offer{Meta: &metav1.ObjectMeta{UID: "bad"}, Spec: read[addons.TemplateSpec](t, "resources: [{template: '{{'}]")})
	if err == nil || !strings.Contains(err.Error(), "spec.resources[0].template") {
		t.Errorf("a faulty template gives %v", err)
	}
}
