package params

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The keywords that hold subschemas: one, a list, or a map by name.
var (
	schemaKeywords = []string{
		"additionalItems", "additionalProperties", "contains", "contentSchema", "else", "if", "items",
		"not", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	listKeywords = []string{"allOf", "anyOf", "items", "oneOf", "prefixItems"}
	mapKeywords  = []string{"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)

var (
	escapeToken   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

// Subschema is one schema within a document.
type Subschema struct {
	// Keywords is its content, or nil if it is true or false.
	Keywords map[string]any
	// Parent holds it under Keyword. Both are zero for the root.
	Parent  *Subschema
	Keyword string
	// Pointer is its JSON pointer from the root, and Path its field path.
	Pointer string
	Path    *field.Path
}

// Walk visits a decoded schema and its subschemas, parents first and in a fixed
// order. If visit returns false, what lies beneath that one is skipped. Walk
// follows no reference and enters no data, such as a default or an enum.
func Walk(schema any, path *field.Path, visit func(*Subschema) bool) {
	walk(schema, &Subschema{Path: path}, visit)
}

func walk(value any, s *Subschema, visit func(*Subschema) bool) {
	if !isSchema(value) {
		return
	}
	s.Keywords, _ = value.(map[string]any)
	if !visit(s) {
		return
	}
	for _, keyword := range sortedKeys(s.Keywords) {
		walkKeyword(s, keyword, visit)
	}
}

func walkKeyword(s *Subschema, keyword string, visit func(*Subschema) bool) {
	descend := func(value any, suffix string, path *field.Path) {
		walk(value, &Subschema{Parent: s, Keyword: keyword, Pointer: s.Pointer + "/" + keyword + suffix, Path: path}, visit)
	}
	value, path := s.Keywords[keyword], s.Path.Child(keyword)
	if slices.Contains(schemaKeywords, keyword) {
		descend(value, "", path)
	}
	if list, ok := value.([]any); ok && slices.Contains(listKeywords, keyword) {
		for i, item := range list {
			descend(item, "/"+strconv.Itoa(i), path.Index(i))
		}
	}
	if named, ok := value.(map[string]any); ok && slices.Contains(mapKeywords, keyword) {
		for _, name := range sortedKeys(named) {
			descend(named[name], "/"+escapeToken.Replace(name), keyPath(path, name))
		}
	}
}

func isSchema(value any) bool {
	switch value.(type) {
	case bool, map[string]any:
		return true
	}
	return false
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// locate follows the tokens of a JSON pointer. The value is nil if it is absent.
func locate(value any, path *field.Path, tokens []string) (any, *field.Path) {
	for _, token := range tokens {
		list, _ := value.([]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			value, path = list[i], path.Index(i)
			continue
		}
		object, _ := value.(map[string]any)
		value, path = object[token], child(path, token)
	}
	return value, path
}

func pointerTokens(pointer string) []string {
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		tokens[i] = unescapeToken.Replace(token)
	}
	return tokens
}
