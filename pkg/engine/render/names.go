package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	itemTag      = regexp.MustCompile(`\{\{\s*(?:tenant\.name|namespace)\s*\}\}`)
	referenceTag = regexp.MustCompile(`\{\{\s*\.?(?:tenant\.name|namespace)\s*\}\}`)
	anyTag       = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
)

// Names are the values of the fast-template tags in one iteration.
type Names struct{ Tenant, Namespace string }

// Expand replaces {{tenant.name}} and {{namespace}} in s, and leaves all other
// text, braces included, as it is.
func (n Names) Expand(s string) string {
	return n.expand(itemTag, s)
}

// ExpandReference is Expand for the name, namespace or selector of a
// reference, where a tag may also start with a dot.
func (n Names) ExpandReference(s string) string {
	return n.expand(referenceTag, s)
}

func (n Names) expand(tags *regexp.Regexp, s string) string {
	if !strings.Contains(s, "{{") {
		return s
	}
	return tags.ReplaceAllStringFunc(s, func(tag string) string {
		if strings.Contains(tag, "tenant") {
			return n.Tenant
		}
		return n.Namespace
	})
}

// ExpandObject returns a deep copy of o with every string and key expanded.
// If keys collide, one that held a tag wins over one that did not, and among
// those the last in sorted order.
func (n Names) ExpandObject(o map[string]any) map[string]any {
	if o == nil {
		return nil
	}
	expanded := make(map[string]any, len(o))
	renamed := map[string]string{}
	for key, value := range o {
		if name := n.Expand(key); name != key {
			renamed[key] = name
			continue
		}
		expanded[key] = n.expandValue(value)
	}
	for _, key := range slices.Sorted(maps.Keys(renamed)) {
		expanded[renamed[key]] = n.expandValue(o[key])
	}
	return expanded
}

func (n Names) expandValue(value any) any {
	switch value := value.(type) {
	case string:
		return n.Expand(value)
	case map[string]any:
		return n.ExpandObject(value)
	case []any:
		items := slices.Clone(value)
		for i, item := range items {
			items[i] = n.expandValue(item)
		}
		return items
	default:
		return value
	}
}

// CheckReference refuses text that holds a tag ExpandReference does not know.
func CheckReference(s string) error {
	const known = "only {{tenant.name}} and {{namespace}} are available"
	rest := referenceTag.ReplaceAllLiteralString(s, "_")
	if tag := anyTag.FindString(rest); tag != "" {
		return fmt.Errorf("unknown tag %.64q: %s", tag, known)
	}
	if strings.Contains(rest, "{{") || strings.Contains(rest, "}}") {
		return fmt.Errorf("unbalanced braces: %s", known)
	}
	return nil
}

// HasTags reports whether the text of a reference varies by iteration.
func HasTags(s string) bool {
	return strings.Contains(s, "{{") && referenceTag.MatchString(s)
}
