package params

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

var schemaPath, paramsPath = field.NewPath("s"), field.NewPath("p")

// toJSON lets a test be written in YAML. Text that starts as JSON does is kept as it is.
func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	if text == "" || strings.HasPrefix(text, `{"`) {
		return []byte(text)
	}
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func mustCompile(t testing.TB, schema string) *Schema {
	t.Helper()
	s, errs := Compile(toJSON(t, schema), schemaPath)
	if len(errs) > 0 {
		t.Fatalf("Compile: %v", errs)
	}
	return s
}

func faultsOf(t *testing.T, schema, params string) field.ErrorList {
	t.Helper()
	_, errs := mustCompile(t, schema).Check(t.Context(), toJSON(t, params), paramsPath)
	return errs
}

func wantPaths(t *testing.T, errs field.ErrorList, want string) {
	t.Helper()
	var paths []string
	for _, err := range errs {
		paths = append(paths, err.Field)
	}
	if got := strings.Join(paths, " "); got != want {
		t.Errorf("faults at %q, want %q: %v", got, want, errs)
	}
}

func wantText(t *testing.T, errs field.ErrorList, want string) {
	t.Helper()
	if got := fmt.Sprint(errs); !strings.Contains(got, want) {
		t.Errorf("got %.400s, want %q in it", got, want)
	}
}

func join(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func TestKeywordsAreEnforced(t *testing.T) {
	for _, tc := range []struct{ schema, good, bad, paths string }{
		{`{if: {required: [a]}, then: {required: [b]}, else: {required: [c]}}`, `{c: 1}`, `{a: 1}`, "p.v.b"},
		{`{if: {required: [a]}, else: {required: [c]}}`, `{a: 1}`, `{}`, "p.v.c"},
		{`{allOf: [{minimum: 2}, {multipleOf: 2}]}`, `4`, `1`, "p.v p.v"},
		{`{anyOf: [{type: string}, {minimum: 2}]}`, `a`, `1`, "p.v"},
		{`{oneOf: [{minimum: 1}, {minimum: 2}]}`, `1`, `2`, "p.v"},
		{`{not: {const: a}}`, `b`, `a`, "p.v"},
		{`{enum: [a, 1]}`, `1`, `b`, "p.v"},
		{`{contains: {const: 1}}`, `[0, 1]`, `[0]`, "p.v"},
		{`{prefixItems: [{type: string}], unevaluatedItems: false}`, `[a]`, `[1, 1]`, "p.v[0] p.v[1]"},
		{`{items: [{type: string}], additionalItems: false}`, `[a, 1]`, `[1]`, "p.v[0]"},
		{`{$schema: "http://json-schema.org/draft-07/schema#", items: [{}], additionalItems: false}`, `[a]`, `[a, 1]`, "p.v[1]"},
		{`{$schema: "https://json-schema.org/draft/2020-12/schema", x-other: {type: 3}, type: string}`, `a`, `1`, "p.v"},
		{`{dependentRequired: {a: [b]}}`, `{b: 1}`, `{a: 1}`, "p.v.b"},
		{`{dependencies: {a: [b], c: {required: [d]}}}`, `{}`, `{a: 1, c: 1}`, "p.v.b p.v.d"},
		{`{dependentSchemas: {a: {required: [b]}}}`, `{}`, `{a: 1}`, "p.v.b"},
		{`{allOf: [{properties: {a: {}}}], unevaluatedProperties: false}`, `{a: 1}`, `{a: 1, b: 1}`, "p.v.b"},
		{`{additionalProperties: false}`, `{}`, `{"0": 1, a.b: 1, "c\n": 1}`, `p.v.0 p.v["c\n"] p.v[a.b]`},
		{`{items: {propertyNames: {maxLength: 1}}}`, `[{a: 1}]`, `[{ab: 1}, {}, {}]`, "p.v[0].ab"},
		{`{uniqueItems: true}`, `[1, -1, "1"]`, `[{a: 1, b: 2}, 0, {b: 2, a: 1}]`, "p.v[2]"},
		{`{pattern: "b+"}`, `abc`, `ac`, "p.v"},
		{`{maxLength: 1e+30, minLength: 2}`, `abc`, `a`, "p.v"},
		{`{format: date-time}`, `"2031-05-06T07:08:09Z"`, `soon`, "p.v"},
		{`{format: email}`, `a@example.com`, `a`, "p.v"},
		{`{format: uuid}`, `3f2b8c1e-1111-4222-8333-444455556666`, `a`, "p.v"},
		{`{format: ipv4}`, `192.0.2.1`, `192.0.2`, "p.v"},
		{`{format: cidr}`, `192.0.2.0/24`, `192.0.2.0`, "p.v"},
		{`{format: duration}`, `90m`, `long`, "p.v"},
		{`{format: k8s-short-name}`, `a-b`, `A`, "p.v"},
		{`{format: regex, type: string}`, `"("`, `1`, "p.v"},
		{`{format: json-pointer, type: string}`, `a`, `1`, "p.v"},
		{`{type: integer, format: int32}`, `7`, `3000000000`, "p.v"},
		{`{type: integer}`, `9223372036854775807`, `9223372036854775808`, "p.v"},
		{`{maximum: 9007199254740992}`, `9007199254740992`, `9007199254740993`, "p.v"},
		{`{$ref: "#/properties/v/$defs/a~1b%20%25", $defs: {"a/b %": {type: string}}}`, `a`, `1`, "p.v"},
		{`{$ref: "#/properties/v/definitions/a", definitions: {a: {type: string}}}`, `a`, `1`, "p.v"},
		{`{$ref: "#/properties/v/shared/a", shared: {a: {format: ipv4}}}`, `192.0.2.1`, `a`, "p.v"},
		{`{$ref: "#a", $defs: {a: {$anchor: a, type: string}}}`, `a`, `1`, "p.v"},
		{`{$id: "urn:example:v", $ref: "#/$defs/a", $defs: {a: {type: string}}}`, `a`, `1`, "p.v"},
		{`{$dynamicAnchor: t, type: array, items: {$dynamicRef: "#t"}}`, `[[]]`, `[[1]]`, "p.v[0][0]"},
		{`{$id: v, $ref: list, $defs: {s: {$dynamicAnchor: t, type: string}, l: {$id: list, items: {$dynamicRef: "#t"}, $defs: {t: {$dynamicAnchor: t}}}}}`, `[a]`, `[1]`, "p.v[0]"},
	} {
		t.Run(tc.schema, func(t *testing.T) {
			schema := "{properties: {v: " + tc.schema + "}}"
			wantPaths(t, faultsOf(t, schema, "{v: "+tc.good+"}"), "")
			wantPaths(t, faultsOf(t, schema, "{v: "+tc.bad+"}"), tc.paths)
		})
	}
}

func TestFaultySchemasAreRefusedWithTheirPath(t *testing.T) {
	for schema, paths := range map[string]string{
		`[]`: "s",
		`{properties: {a: {type: text}}, minItems: -1}`: "s.minItems s.properties[a].type",
		`{allOf: [{}, 1], not: a, properties: {a: []}}`: "s.allOf[1] s.not s.properties[a]",
		`{required: [a, 1]}`:                            "s.required[1]",
		`{items: [{}], prefixItems: [{}]}`:              "s.items",
		`{pattern: "(?=a)"}`:                            "s.pattern",
		`{patternProperties: {"(": {}}}`:                "s.patternProperties[(]",
		`{$ref: "#/$defs/absent"}`:                      "s.$ref",
		`{$defs: {unused: {$ref: "#absent"}}}`:          "s.$defs[unused].$ref",
		`{$ref: "#/a", a: {minimum: low}}`:              "s.a.minimum",
		`{$ref: "#"}`:                                   "s",
		`{$dynamicAnchor: a, not: {$dynamicRef: "#a"}}`: "s",
		`{$defs: {a: {anyOf: [{$ref: "#/$defs/a"}]}}}`:  "s.$defs[a]",
		`{"maximum": 1e999999999}`:                      "s.maximum",
	} {
		t.Run(schema, func(t *testing.T) {
			_, errs := Compile(toJSON(t, schema), schemaPath)
			wantPaths(t, errs, paths)
		})
	}
}

func TestNoFileOrURLIsOpened(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a URL was opened") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{server.URL, "file://" + file, file, "schema.json"} {
		for _, keyword := range []string{"$ref", "$dynamicRef", "$schema"} {
			_, errs := Compile(fmt.Appendf(nil, "{%q: %q}", keyword, target), schemaPath)
			wantPaths(t, errs, "s."+keyword)
		}
	}
}

func TestParamsComeBackAsSent(t *testing.T) {
	for _, schema := range []string{"", "null", `{properties: {d: {default: 1}}}`} {
		for raw, want := range map[string]map[string]any{
			"": {}, "null": {},
			`{"a": 2000000, "b": [2e6, 1.0, 0.5, 0e999999999], "c": {"request": 9007199254740993}}`: {
				"a": int64(2000000), "b": []any{int64(2000000), int64(1), 0.5, int64(0)}, "c": map[string]any{"request": int64(9007199254740993)},
			},
		} {
			got, errs := mustCompile(t, schema).Check(t.Context(), []byte(raw), paramsPath)
			if diff := cmp.Diff(want, got); diff != "" || len(errs) > 0 {
				t.Errorf("%q: %v\n%s", raw, errs, diff)
			}
		}
	}
	wantPaths(t, faultsOf(t, `{required: [d], properties: {d: {default: 1}}}`, ""), "p.d")
}

func TestSomeParamsPassNoSchema(t *testing.T) {
	for raw, paths := range map[string]string{
		`[]`: "p", `"a"`: "p", `1`: "p", `{`: "p", `{} {}`: "p",
		`{"request": null}`: "p.request", `{"a": 1, "a": 2}`: "p.a", `{"a": [1e999999999]}`: "p.a[0]", `{"a": 1e-999999999}`: "p.a",
	} {
		_, errs := mustCompile(t, "").Check(t.Context(), []byte(raw), paramsPath)
		wantPaths(t, errs, paths)
	}
}

func TestSizeAndDepthLimitsAreExact(t *testing.T) {
	sized := func(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }
	nested := func(n int) string { return strings.Repeat(`{"not":`, n-1) + "{}" + strings.Repeat("}", n-1) }
	mustCompile(t, sized(256<<10))
	mustCompile(t, nested(64))
	wantPaths(t, faultsOf(t, "", sized(64<<10)), "")
	wantPaths(t, faultsOf(t, "", nested(64)), "")
	wantText(t, faultsOf(t, "", sized(64<<10+1)), "65536")
	wantText(t, faultsOf(t, "", nested(65)), "64 deep")
	_, errs := Compile([]byte(sized(256<<10+1)), schemaPath)
	wantText(t, errs, "262144")
	_, errs = Compile([]byte(nested(65)), schemaPath)
	wantText(t, errs, "64 deep")
}

// doubling is a schema whose $defs each use the next one twice, as step says.
func doubling(levels int, step, root string) string {
	defs := join(levels, func(i int) string {
		return fmt.Sprintf(`"d%d":%s`, i, strings.ReplaceAll(step, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1)))
	})
	return fmt.Sprintf(`{%s"$ref":"#/$defs/d0","$defs":{%s,"d%d":{"required":["a"]}}}`, root, defs, levels)
}

func TestCostlySchemasAreRefused(t *testing.T) {
	many := func(n int, format string) string {
		return `{"allOf":[` + join(n, func(i int) string { return fmt.Sprintf(format, i) }) + `]}`
	}
	for want, schema := range map[string]string{
		"12000 subschemas": many(12001, `{"a":%d}`),
		"uses of $id":      many(300, `{"$id":"a%d"}`),
		"instructions":     many(300, `{"pattern":"%da{1000}"}`),
		"2048 bytes":       `{"properties":{"` + strings.Repeat("k", 3000) + `":{}}}`,
		"524288 bytes":     `{"properties":{"` + strings.Repeat("k", 2000) + `":` + many(300, `{"a":%d}`) + `}}`,
		"too many terms":   `{"x-kubernetes-validations":[{"rule":"` + strings.Repeat("[]==[]||", 1000) + `true"}]}`,
		"128 schemas":      doubling(200, "NEXT", ""),
		"fields in all":    doubling(40, `{"type":"object","properties":{"a":NEXT,"b":NEXT}}`, `"x-kubernetes-validations":[{"rule":"true"}],`),
		"256 rules":        `{"x-kubernetes-validations":[` + join(257, func(int) string { return `{"rule":"true"}` }) + `]}`,
		"too deeply":       `{"x-kubernetes-validations":[{"rule":"[1]` + strings.Repeat(".map(a,{a:a})", 40) + `.size() > 0"}]}`,
	} {
		t.Run(want, func(t *testing.T) {
			_, errs := Compile([]byte(schema), schemaPath)
			wantText(t, errs, want)
		})
	}
}

func TestCostlyChecksAreCutShort(t *testing.T) {
	for name, tc := range map[string][2]string{
		"allOf":     {doubling(40, `{"allOf":[NEXT,NEXT]}`, ""), `{"a":1}`},
		"anyOf":     {doubling(40, `{"anyOf":[NEXT,NEXT]}`, ""), `{}`},
		"recursion": {`{properties: {a: {$ref: "#"}}, patternProperties: {a: {$ref: "#"}}}`, strings.Repeat(`{"a":`, 60) + "1" + strings.Repeat("}", 60)},
		"pattern":   {`{properties: {a: {pattern: "(a?){1000}b"}}}`, `{"a":"` + strings.Repeat("a", 60000) + `"}`},
	} {
		t.Run(name, func(t *testing.T) { wantText(t, faultsOf(t, tc[0], tc[1]), "too much work") })
	}
}

func TestLargeInputWithinTheLimitsPasses(t *testing.T) {
	signs := join(1800, func(i int) string {
		return "[" + join(11, func(bit int) string { return fmt.Sprint(1 - 2*(i>>bit&1)) }) + "]"
	})
	wantPaths(t, faultsOf(t, `{properties: {a: {uniqueItems: true}}}`, `{"a":[`+signs+`]}`), "")
	ones := `{"a":[` + join(32000, func(int) string { return "1" }) + `]}`
	wantPaths(t, faultsOf(t, `{properties: {a: {items: {type: integer, minimum: 0, maximum: 9}}}}`, ones), "")
	mustCompile(t, `{"properties":{`+join(9000, func(i int) string { return fmt.Sprintf(`"p%d":{"type":"string"}`, i) })+`}}`)
}

func TestFaultsAreBoundedStableAndQuoteNoValue(t *testing.T) {
	s := mustCompile(t, `{additionalProperties: {pattern: "^a"}}`)
	raw := []byte("{" + join(2000, func(i int) string { return fmt.Sprintf(`"k%d":"hidden"`, i) }) + "}")
	_, first := s.Check(t.Context(), raw, paramsPath)
	if len(first) != maxErrors+1 || strings.Contains(fmt.Sprint(first), "hidden") {
		t.Fatalf("got %d faults: %.300v", len(first), first)
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, errs := s.Check(t.Context(), raw, paramsPath); !cmp.Equal(first, errs) {
				t.Error("a concurrent check gave other faults")
			}
		})
	}
	group.Wait()
}

func TestAnEndedContextIsNotAPass(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, errs := mustCompile(t, "{}").Check(ctx, nil, paramsPath); len(errs) != 1 || errs[0].Type != field.ErrorTypeInternal {
		t.Errorf("got %v", errs)
	}
}

func TestPropertiesIncludeComposedOnes(t *testing.T) {
	s := mustCompile(t, `{properties: {c: {properties: {x: {}}}}, allOf: [{$ref: "#/$defs/a"}], not: {properties: {z: {}}}, $defs: {a: {properties: {a: {}, c: {}}}}}`)
	if diff := cmp.Diff([]string{"a", "c"}, s.Properties()); diff != "" {
		t.Error(diff)
	}
}
