package windowspec

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/pkg/engine/schedule"
)

const (
	secret  = "hunter2"
	hostile = "x\nspec: {paused: true} # \"" + secret + "\" \\ <\x00\u007f\u0085\u2028\ufeff😀"
)

func nightData() Data {
	return Data{
		Target: object{"metadata": object{"name": "42", "namespace": "shop", "annotations": object{"note": hostile}}},
		Captured: object{
			"size": int64(1000000), "float": 1e6, "ratio": 0.5, "on": true, "none": nil, "secret": secret, "digits": "007",
			"hostile": hostile, "pair": "a, b: c", "ports": []any{int64(80), int64(443)}, "map": object{"a: b": hostile, "c d": int64(1)},
		},
		Window: schedule.Window{Start: noon.Add(-time.Minute), End: noon.Add(time.Hour)},
		Active: true,
		Now:    noon,
	}
}

func renderStep(ctx context.Context, t *testing.T, template string) (object, error) {
	t.Helper()
	step := compile(t, func(s *spec) { s.Actions[0].OnEnd.Apply.Template = template }).Actions[0].OnEnd
	return step.Render(ctx, nightData(), schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"})
}

func TestPatchGetsItsTypeAndName(t *testing.T) {
	want := object{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": object{"name": "42", "namespace": "shop"}, "spec": object{"replicas": int64(0)}}
	for _, template := range []string{
		"spec: {replicas: 0}",
		`{"spec": {"replicas": 0}}`,
		"---\nspec: {<<: {replicas: 1}, replicas: 0}\n---\n",
		"{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: {{ .target.metadata.name }}, namespace: shop}, spec: {replicas: 0}}",
	} {
		if got, err := renderStep(t.Context(), t, template); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %v, %v", template, got, err)
		}
	}
}

func TestValuesReachThePatchUnchanged(t *testing.T) {
	captured := nightData().Captured
	for action, want := range (object{
		".captured.size": int64(1000000), ".captured.ratio": 0.5, ".captured.on": true, ".captured.none": nil, ".captured.ports": captured["ports"],
		".captured.pair | quote": "a, b: c", ".captured.digits | quote": "007", ".captured.size | quote": "1000000", ".captured.float | quote": "1000000",
		".captured.on | quote": "true", ".captured.none | quote": "", ".captured.hostile | quote": hostile,
		".captured.hostile | toJson": hostile, ".captured.map | toJson": captured["map"], ".captured.none | toJson": nil,
		".window.start | quote": "2027-01-15T11:59:00Z", ".window.end": "2027-01-15T13:00:00Z",
		`index .target.metadata.annotations "note" | quote`: hostile, "slice .captured.secret 1 3": "un",
		"slice .captured.ports 1": []any{int64(443)}, `printf "%03d" (len .captured.ports) | quote`: "002", `urlquery "a b"`: "a+b",
	}) {
		for _, template := range []string{"v: {{ " + action + " }}", `{"v": {{ ` + action + ` }} }`} {
			if got, err := renderStep(t.Context(), t, template); err != nil || !cmp.Equal(got["v"], want) {
				t.Errorf("%s: got %#v, %v", template, got["v"], err)
			}
		}
	}
	if got, err := renderStep(t.Context(), t, "v: n{{ .captured.float }}"); err != nil || got["v"] != "n1000000" {
		t.Errorf("got %v, %v, want no exponent", got, err)
	}
}

func TestFailedRenderSaysWhyAndShowsNoData(t *testing.T) {
	tests := map[string]string{
		"v: {{ .captured.nope }}":                          `no entry for key "nope"`,
		"v: {{ .target.spec.replicas }}":                   `no entry for key "spec"`,
		"v: {{ range .captured.secret }}{{ end }}":         "range cannot iterate",
		"v: {{ lt .captured.secret 1 }}":                   "cannot compare",
		"v: {{ quote .captured.map }}":                     "use toJson",
		"v: {{ slice .captured.secret 99 }}":               "out of range",
		"v: {{ slice .captured.secret .captured.secret }}": "type of arguments",
		"# nothing":               "no object",
		"{}":                      "empty",
		"{{ .captured.secret }}":  "not an object",
		"[a]":                     "not an object",
		"a: 1\n---\nb: 2":         "more than one",
		`{"a": 1} {"b": 2}`:       "more than one",
		`{"a": {"b": 1, "b": 2}}`: "repeated",
		"{{ .captured.secret }}: 1\n{{ .captured.secret }}: 2":        "repeated",
		"v: *{{ .captured.secret }}":                                  "not valid YAML",
		"v: !!int {{ .captured.secret }}":                             "does not fit",
		"apiVersion: apps/v1":                                         `apiVersion is not "autoscaling/v1"`,
		"kind: {{ .captured.secret }}":                                `kind is not "Scale"`,
		"metadata: {name: {{ .captured.secret }} }":                   `name is not "42"`,
		"metadata: {namespace: kube-system}":                          `namespace is not "shop"`,
		"metadata: {{ .captured.secret }}":                            "metadata is not an object",
		"v: {a: {{ .captured.pair }} }":                               "leaves its YAML scalar",
		"v: {a: {{ slice .captured.pair 0 6 }} }":                     "leaves its YAML scalar",
		`v: {a: {{ printf "%s" .captured.pair }} }`:                   "leaves its YAML scalar",
		"v: {{ slice .target.metadata.annotations.note 0 22 }}":       "leaves its YAML scalar",
		"v: {{ range 65534 }}x{{ end }}":                              "larger than 65536 bytes",
		`{{ define "x" }}{{ template "x" }}{{ end }}{{template "x"}}`: "nested too deeply",
	}
	for _, key := range []string{"uid", "resourceVersion", "generateName", "managedFields", "deletionTimestamp"} {
		tests["metadata: {"+key+": null}"] = "metadata." + key
	}
	for template, says := range tests {
		if _, err := renderStep(t.Context(), t, template); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v, want %q and no data", template, err, says)
		}
	}
	if _, err := renderStep(t.Context(), t, "v: {{ range 65533 }}x{{ end }}"); err != nil {
		t.Errorf("an output at the limit: %v", err)
	}
}

func TestEndlessRenderStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := renderStep(ctx, t, "v: {{ range 1000000000000 }}{{ end }}"); err == nil || !strings.Contains(err.Error(), "deadline") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyBuiltInFunctionsAndTwoMoreExist(t *testing.T) {
	calling := func(function string) func(*spec) {
		return func(s *spec) { s.Actions[0].OnEnd.Apply.Template = "{{ " + function + " 1 }}" }
	}
	for function := range strings.FieldsSeq("and or not eq ne lt le gt ge len index slice call print printf println html js urlquery toJson quote") {
		compile(t, calling(function))
	}
	for function := range strings.FieldsSeq("default toYaml toJSON now env add _print") {
		checkRefused(t, calling(function), "actions[0].onEnd.apply.template", "not defined")
	}
}
