package params

import (
	"strings"
	"testing"
)

func TestFormsAreChecked(t *testing.T) {
	const good = `{x-capsule-form: {widget: kubernetes-resource,
		source: {apiVersion: absent.example.com/v1, kind: Gadget, namespace: request, labelSelector: "a in (b)", fieldSelector: a=b},
		option: {labelTemplate: "{{ .metadata.name | upper }}", valueTemplate: "{{ .metadata.uid }}"}}}`
	for _, tc := range []struct{ old, with, path string }{
		{"request", `"*"`, ""},
		{"request", "team-a", ""},
		{"absent.example.com/v1", "v1", ""},
		{"widget: kubernetes-resource,", "", ".widget"},
		{"kubernetes-resource", "slider", ".widget"},
		{"option:", "options:", ".options"},
		{"absent.example.com/v1", "apps", ".source.apiVersion"},
		{"absent.example.com/v1", `"apps/*"`, ".source.apiVersion"},
		{"Gadget", `"*"`, ".source.kind"},
		{"kind: Gadget,", "", ".source.kind"},
		{"request", "Team_A", ".source.namespace"},
		{"namespace:", "name:", ".source.name"},
		{"in (b)", "in (", ".source.labelSelector"},
		{"a=b", "a", ".source.fieldSelector"},
		{"a=b", "{a: b}", ".source.fieldSelector"},
		{"upper", "env", ".option.labelTemplate"},
		{"upper", "expandEnv", ".option.labelTemplate"},
		{"uid }}", "uid", ".option.valueTemplate"},
	} {
		_, errs := Compile(toJSON(t, strings.Replace(good, tc.old, tc.with, 1)), schemaPath)
		if tc.path != "" {
			tc.path = "s.x-capsule-form" + tc.path
		}
		wantPaths(t, errs, tc.path)
	}
	wantPaths(t, faultsOf(t, "{properties: {a: "+good+"}}", "{a: never offered}"), "")
}

func TestFormsAreFoundInSubschemasAndNotInData(t *testing.T) {
	check := func(keywords, holder, suffix string) {
		for keyword := range strings.FieldsSeq(keywords) {
			schema := "{" + keyword + ": " + strings.ReplaceAll(holder, "X", "{x-capsule-form: {widget: kubernetes-resource}}") + "}"
			_, errs := Compile(toJSON(t, schema), schemaPath)
			wantPaths(t, errs, "s."+keyword+suffix+".x-capsule-form.source")
		}
	}
	check("additionalProperties propertyNames items contains contentSchema not if then else unevaluatedItems unevaluatedProperties", "X", "")
	check("prefixItems allOf anyOf oneOf", "[X]", "[0]")
	check("properties patternProperties $defs definitions dependentSchemas", "{a: X}", "[a]")
	mustCompile(t, strings.ReplaceAll(`{properties: {x-capsule-form: {}}, const: X, enum: [X], default: X, examples: [X]}`, "X", "{x-capsule-form: 1}"))
}
