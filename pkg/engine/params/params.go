// Package params owns parameter schemas: JSON Schema 2020-12 with
// x-kubernetes-validations and x-capsule-form. It checks a schema when a
// template is written, and parameters when a permit is created.
//
// It is pure: it opens no file or URL. Schemas and parameters both come from
// users, so the work that either can cause is bounded.
package params

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// reservedName is where templates find the permit itself.
const reservedName = "request"

// Schema is a compiled parameter schema. It is safe for concurrent use.
type Schema struct {
	graph      *graph
	meter      *meter
	rules      ruleSet
	properties []string
}

// Compile checks a schema, given as JSON, and reports its faults under path.
// An empty or null schema passes any object.
func Compile(raw []byte, path *field.Path) (*Schema, field.ErrorList) {
	s, errs := compile(raw, path)
	if len(errs) > 0 {
		return nil, tidy(errs, path)
	}
	return s, nil
}

func compile(raw []byte, path *field.Path) (*Schema, field.ErrorList) {
	value, fault := decode(raw, maxSchemaBytes, path)
	if fault != nil {
		return nil, field.ErrorList{fault}
	}
	if value == nil {
		value = true
	}
	m := newMeter()
	doc := readDocument(value, path, m)
	if len(doc.errs) > 0 {
		return nil, append(doc.errs, checkForms(doc.nodes)...)
	}
	errs := checkForms(doc.nodes)
	g, faults := link(doc)
	if len(faults) > 0 {
		return nil, append(errs, faults...)
	}
	rules, faults := compileRules(g)
	if errs = append(errs, faults...); len(errs) > 0 {
		return nil, errs
	}
	for _, n := range g.nodes {
		addAssertions(n)
		m.install(n)
	}
	return &Schema{graph: g, meter: m, rules: rules, properties: g.properties()}, nil
}

// Check decodes parameters, given as JSON, and validates them. Empty or null
// input counts as an empty object, and integers come back as int64. Faults are
// sorted, bounded in number, and reported under path. If ctx ends first, the
// fault is of type field.ErrorTypeInternal.
func (s *Schema) Check(ctx context.Context, raw []byte, path *field.Path) (map[string]any, field.ErrorList) {
	value, fault := decode(raw, maxParamsBytes, path)
	if fault != nil {
		return nil, field.ErrorList{fault}
	}
	if value == nil {
		value = map[string]any{}
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, "must be an object")}
	}
	errs := s.meter.validate(ctx, s.graph.root().entry, object, path)
	if _, ok := object[reservedName]; ok {
		errs = append(errs, field.Forbidden(path.Child(reservedName), "this name is reserved for the permit's own data"))
	}
	if len(errs) == 0 {
		errs = s.rules.evaluate(ctx, s.graph, object, path)
	}
	if len(errs) > 0 {
		return nil, tidy(errs, path)
	}
	return object, nil
}

// Properties returns the top-level names that the schema declares, sorted. It
// includes those declared through references, composition, then and else.
func (s *Schema) Properties() []string { return slices.Clone(s.properties) }
