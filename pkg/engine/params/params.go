// Package params checks a permit's parameters against its template's schema.
package params

import (
	"context"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Schema is a compiled parameter schema. It is safe for concurrent use.
type Schema struct{ root *jsonschema.Schema }

// Compile checks a schema. An empty or null one passes any object.
func Compile(raw []byte, path *field.Path) (*Schema, field.ErrorList) {
	doc, fault := decode(raw, maxSchemaBytes, path)
	if fault != nil {
		return nil, field.ErrorList{fault}
	}
	if doc == nil {
		doc = true
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource("tenure:///schema", doc); err != nil {
		return nil, field.ErrorList{field.InternalError(path, err)}
	}
	root, err := c.Compile("tenure:///schema")
	if err != nil {
		return nil, tidy(field.ErrorList{invalid(path, "%v", err)}, path)
	}
	return &Schema{root}, nil
}

// Check decodes params and validates them.
func (s *Schema) Check(_ context.Context, raw []byte, path *field.Path) (map[string]any, field.ErrorList) {
	value, fault := decode(raw, maxParamsBytes, path)
	if fault != nil {
		return nil, field.ErrorList{fault}
	}
	if value == nil {
		value = map[string]any{}
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, field.ErrorList{invalid(path, "must be an object")}
	}
	if _, ok := object["request"]; ok {
		return nil, field.ErrorList{field.Forbidden(path.Child("request"), "the name is reserved")}
	}
	if err := s.root.Validate(object); err != nil {
		return nil, tidy(field.ErrorList{invalid(path, "%v", err)}, path)
	}
	return object, nil
}

// Properties returns the declared top-level names, sorted.
func (s *Schema) Properties() []string { return slices.Sorted(maps.Keys(s.root.Properties)) }
