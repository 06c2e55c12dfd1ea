package blueprint

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// Wildcard stands for any group, version or kind.
const Wildcard = "*"

// coreVersion tells "v1" from a group that is named without a version.
var coreVersion = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)

// Pattern is the kinds that a context reference reads. Each part may be Wildcard.
type Pattern struct {
	Group, Version, Kind string
}

// PatternOf reads a reference's kind and apiVersion. Besides an exact version,
// that may be "apps" or "apps/*" for any version of a group, or "*" for any group.
func PatternOf(reference managed.Reference) Pattern {
	first, version, hasVersion := strings.Cut(reference.APIVersion, "/")
	switch {
	case hasVersion:
		return Pattern{Group: first, Version: version, Kind: reference.Kind}
	case first == "":
		return Pattern{Version: "v1", Kind: reference.Kind}
	case coreVersion.MatchString(first):
		return Pattern{Version: first, Kind: reference.Kind}
	}
	return Pattern{Group: first, Version: Wildcard, Kind: reference.Kind}
}

// Exact returns the one kind that a pattern without wildcards names.
func (p Pattern) Exact() (schema.GroupVersionKind, bool) {
	if p.Group == Wildcard || p.Version == Wildcard || p.Kind == Wildcard {
		return schema.GroupVersionKind{}, false
	}
	return schema.GroupVersionKind(p), true
}

// MatchesGroupVersion reports whether a kind of that group version could match.
func (p Pattern) MatchesGroupVersion(gv schema.GroupVersion) bool {
	return matches(p.Group, gv.Group) && matches(p.Version, gv.Version)
}

// Matches reports whether the pattern covers the kind.
func (p Pattern) Matches(gvk schema.GroupVersionKind) bool {
	return p.MatchesGroupVersion(gvk.GroupVersion()) && matches(p.Kind, gvk.Kind)
}

func matches(pattern, value string) bool {
	return pattern == Wildcard || pattern == value
}
