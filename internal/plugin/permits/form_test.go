package permits

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/engine/params"
)

func compile(t *testing.T, text string) *params.Schema {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	compiled, errs := params.Compile(raw, paramsPath)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return compiled
}

// script holds the questions to expect, each as "title=answer". The answer "." keeps what is filled in.
type script []string

func (s *script) text(_ context.Context, q question, initial string) (string, error) {
	if len(*s) == 0 || !strings.HasPrefix((*s)[0], q.title+"=") {
		return "", errors.New("unexpected question " + q.title)
	}
	answer := strings.TrimPrefix((*s)[0], q.title+"=")
	if *s = (*s)[1:]; answer == "." {
		return initial, nil
	}
	return answer, nil
}

func (s *script) one(ctx context.Context, q question, labels []string, initial int) (int, error) {
	answer, err := s.text(ctx, q, labels[initial])
	return slices.Index(labels, answer), err
}

func (s *script) many(ctx context.Context, q question, labels []string, _ []int) (chosen []int, err error) {
	answer, err := s.text(ctx, q, "")
	for label := range strings.FieldsSeq(answer) {
		chosen = append(chosen, slices.Index(labels, label))
	}
	return chosen, err
}

func TestFormFollowsTheSchema(t *testing.T) {
	const picker = `{type: string, x-capsule-form: {widget: kubernetes-resource, source: {apiVersion: v1, kind: Pod}}}`
	const conditional = `{required: [mode], properties: {mode: {enum: [a, b]}}, if: {properties: {mode: {const: a}}},
  then: {required: [pod], properties: {pod: ` + picker + `}}, else: {properties: {count: {type: integer}}}}`
	for name, test := range map[string]struct {
		schema string
		script script
		want   string
	}{
		"defaults fill in and blanks are left out": {`{properties: {a: {type: integer, default: 2}, b: {title: Bee}, c: false}}`,
			script{"a, optional=.", "Bee (b), optional="}, `{"a":2}`},
		"then": {conditional, script{"mode=a", "pod=web"}, `{"mode":"a","pod":"web"}`},
		"else": {conditional, script{"mode=b", "count, optional=x", "count, optional=3"}, `{"count":3,"mode":"b"}`},
		"an answer settles the alternative": {`{required: [k], oneOf: [{properties: {k: {const: a}, x: {}}, required: [x]}, {properties: {k: {const: b}, z: {}}, required: [z]}]}`,
			script{"k=b", "z=1"}, `{"k":"b","z":"1"}`},
		"a later answer requires an earlier one": {`{properties: {a: {}, b: {}}, dependentRequired: {b: [a]}}`,
			script{"a, optional=", "b, optional=1", "a=2"}, `{"a":"2","b":"1"}`},
		"picker nested and referred to": {`{$defs: {p: ` + picker + `}, allOf: [{properties: {o: {properties: {pods: {type: array, items: {$ref: "#/$defs/p"}}}}}}]}`,
			script{"o, optional=fill in", "o.pods, optional=web db"}, `{"o":{"pods":["web","db"]}}`},
		"value that no picker offers": {`{required: [p], properties: {p: ` + picker + `}}`, script{"p=(type another value)", "p=new"}, `{"p":"new"}`},
		"list too short": {`{required: [l], properties: {l: {type: array, minItems: 1, items: {type: integer}}}}`,
			script{"l[0], optional=", "l[0], optional=1", "l[1], optional="}, `{"l":[1]}`},
		"recursion": {`{properties: {next: {$ref: "#"}}}`, script{"next, optional=fill in", "next.next, optional=(leave out)"}, `{"next":{}}`},
		"a failed rule keeps the answers": {`{type: object, required: [a, b], properties: {a: {type: integer}, b: {type: integer}}, x-kubernetes-validations: [{rule: self.a < self.b}]}`,
			script{"a=2", "b=1", "a=.", "b=3"}, `{"a":2,"b":3}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := &form{asker: &test.script, screen: &cli.Screen{Writer: io.Discard}, pick: func(context.Context, *params.Picker) ([]option, error) {
				return []option{{"web", "web"}, {"db", "db"}}, nil
			}}
			values, err := f.params(t.Context(), compile(t, test.schema))
			if got := valueText(values); err != nil || got != test.want || len(test.script) > 0 {
				t.Errorf("got %s, %v, with %q not asked; want %s", got, err, test.script, test.want)
			}
		})
	}
}

func TestPickerListsWhereItsSourceSaysAndHidesSecretValues(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, meta.RESTScopeNamespace)
	secret := func(namespace string) runtime.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "s", "namespace": namespace}, "data": map[string]any{"key": "c2VjcmV0"},
		}}
	}
	p := pickers{&cli.Cluster{Namespace: "own", Mapper: mapper, Dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), secret("own"), secret("far"))}}
	for namespace, want := range map[string][]string{"": {"own"}, "request": {"own"}, "far": {"far"}, "*": {"far", "own"}} {
		options, err := p.list(t.Context(), &params.Picker{
			APIVersion: "v1", Kind: "Secret", Namespace: namespace, LabelTemplate: "{{ .metadata.namespace }}", ValueTemplate: "{{ .data.key }}",
		})
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(labelsOf(options)))); err != nil || diff != "" {
			t.Fatalf("namespace %q: %v %s", namespace, err, diff)
		}
		if options[0].value != "REDACTED" {
			t.Errorf("the value is %q", options[0].value)
		}
	}
	if _, err := p.list(t.Context(), &params.Picker{APIVersion: "v1", Kind: "Absent"}); !meta.IsNoMatchError(err) {
		t.Errorf("a kind that is not installed gave %v", err)
	}
}
