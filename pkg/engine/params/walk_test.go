package params

import (
	"reflect"
	"testing"
)

func FuzzWalk(f *testing.F) {
	f.Add(toJSON(f, withRules(`[{rule: "self.i > 0", fieldPath: .s}]`)), []byte(`{"i":0,"again":{"l":[1]}}`))
	f.Add([]byte(doubling(3, `{"anyOf":[NEXT,NEXT]}`, "")), []byte(`{}`))
	f.Add([]byte(`{"$id":"a","properties":{"a/~":{"items":[true],"$ref":"#/b"}},"b":{"x-capsule-form":{}}}`), []byte(`{"a/~":[1]}`))
	f.Fuzz(func(t *testing.T, schema, params []byte) {
		value, _ := decode(schema, maxSchemaBytes, schemaPath)
		seen := map[string]bool{}
		Walk(value, schemaPath, func(s *Subschema) bool {
			found, _ := locate(value, schemaPath, pointerTokens(s.Pointer))
			if keywords, _ := found.(map[string]any); !isSchema(found) || !reflect.DeepEqual(keywords, s.Keywords) {
				t.Errorf("%q does not lead to the subschema", s.Pointer)
			}
			if seen[s.Pointer] || (s.Parent != nil && !seen[s.Parent.Pointer]) {
				t.Errorf("%q was visited twice, or before its parent", s.Pointer)
			}
			seen[s.Pointer] = true
			return true
		})
		s, errs := Compile(schema, schemaPath)
		if (s == nil) == (len(errs) == 0) {
			t.Fatalf("Compile gave %v and %v", s, errs)
		}
		if s == nil {
			return
		}
		if got, errs := s.Check(t.Context(), params, paramsPath); (got == nil) == (len(errs) == 0) || len(errs) > maxErrors+1 {
			t.Errorf("Check gave %v and %v", got, errs)
		}
	})
}
