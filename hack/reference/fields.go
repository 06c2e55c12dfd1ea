package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/tenure-k8s/tenure/pkg/generated/openapi"
)

// definitions holds schemas by names such as io.clastix.capsule.v1beta2.Tenant.
type definitions map[string]common.OpenAPIDefinition

// scalars names the types of Kubernetes that are not written as objects of a fixed shape.
var scalars = map[string]string{"Time": "time", "IntOrString": "integer or string", "RawExtension": "free-form"}

func writeFields(p *page) {
	d := definitions(openapi.GetOpenAPIDefinitions(spec.MustCreateRef))
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(d)), func(name string) bool { return !d.isKind(name) })
	slices.SortFunc(kinds, func(a, b string) int { return cmp.Compare(typeName(a), typeName(b)) })

	p.heading(1, "Fields")
	p.paragraph("This page lists every field of Tenure's kinds, with the text that `kubectl explain` shows. " +
		"In a path, `[]` stands for each entry of a list, and `*` for each key of a map. " +
		"A required field is needed only where the field that holds it is set. " +
		"Types with a capital letter, such as LabelSelector, are Kubernetes' own unless they are linked.")
	p.paragraph("Every kind also has the usual `apiVersion`, `kind` and `metadata`. " +
		"Where Tenure serves an API under its own name, the API version is `tenure.dev/v1` and the fields are the same.")
	var index [][]string
	for _, kind := range kinds {
		index = append(index, []string{link(typeName(kind), typeName(kind)), code(apiVersion(kind))})
	}
	p.table([]string{"Kind", "API version"}, index)

	for _, kind := range kinds {
		schema := d[kind].Schema
		schema.Properties = maps.Clone(schema.Properties)
		for _, usual := range []string{"apiVersion", "kind", "metadata"} {
			delete(schema.Properties, usual)
		}
		p.heading(2, typeName(kind))
		p.paragraph(prose(schema.Description))
		p.table([]string{"Field", "Type", "Meaning"}, d.rows("", schema))
	}
}

// rows lists the fields of an object, each followed by the fields that it holds.
func (d definitions) rows(prefix string, object spec.Schema) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		label, suffix, inner := d.describe(field)
		if slices.Contains(object.Required, name) {
			label += ", required"
		}
		rows = append(rows, []string{code(prefix + name), label, prose(field.Description)})
		rows = append(rows, d.rows(prefix+name+suffix+".", inner)...)
	}
	return rows
}

// describe names a field's type. If the field holds objects of ours, it also
// returns their schema, and the suffix that leads to them in a path.
func (d definitions) describe(field spec.Schema) (label, suffix string, inner spec.Schema) {
	switch name := field.Ref.String(); {
	case field.Items != nil:
		label, suffix, inner = d.describe(*field.Items.Schema)
		return "list of " + label, "[]" + suffix, inner
	case field.AdditionalProperties != nil:
		label, suffix, inner = d.describe(*field.AdditionalProperties.Schema)
		return "map of " + label, ".*" + suffix, inner
	case name == "":
		return cmp.Or(strings.Join(field.Type, " or "), "free-form"), "", field
	case fromKubernetes(name):
		return cmp.Or(scalars[typeName(name)], typeName(name)), "", inner
	case d.isKind(name):
		return link(typeName(name), typeName(name)), "", inner
	default:
		return d.describe(d[name].Schema)
	}
}

func (d definitions) isKind(name string) bool {
	properties := d[name].Schema.Properties
	_, typed := properties["apiVersion"]
	metadata := properties["metadata"]
	return !fromKubernetes(name) && typed && typeName(metadata.Ref.String()) == "ObjectMeta"
}

func fromKubernetes(name string) bool { return strings.HasPrefix(name, "io.k8s.") }

func typeName(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// apiVersion reads a definition's name, which is the group reversed, the version and the type.
func apiVersion(name string) string {
	parts := strings.Split(name, ".")
	slices.Reverse(parts)
	return strings.Join(parts[2:], ".") + "/" + parts[1]
}
