package tenantspec

import (
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// MetadataMarks names the annotations that hold the rules for a namespace's own labels, or for its annotations.
type MetadataMarks struct {
	// Kept and Forbidden list keys, separated by commas.
	Kept, Forbidden string
	// ForbiddenRegex matches further forbidden keys.
	ForbiddenRegex string
	// Required has a line "key=expression" for each required key.
	Required string
}

// The marks for labels and for annotations.
var (
	LabelMarks      = metadataMarks("labels")
	AnnotationMarks = metadataMarks("annotations")
)

// ManagedOnlyMark is present if the Tenant has managedMetadataOnly.
const ManagedOnlyMark = MarkPrefix + "namespace-managed-only"

func metadataMarks(field string) MetadataMarks {
	prefix := MarkPrefix + "namespace-" + field
	return MetadataMarks{Kept: prefix + "-kept", Forbidden: prefix + "-forbidden", ForbiddenRegex: prefix + "-forbidden-regex", Required: prefix + "-required"}
}

// namespaceMarks returns the annotations that hold the rules for a namespace itself.
func namespaceMarks(options capsule.NamespaceOptions, given capsule.AdditionalMetadata) map[string]string {
	var required capsule.RequiredMetadata
	if options.RequiredMetadata != nil {
		required = *options.RequiredMetadata
	}
	annotations := map[string]string{}
	LabelMarks.write(annotations, given.Labels, required.Labels, options.ForbiddenLabels)
	AnnotationMarks.write(annotations, given.Annotations, required.Annotations, options.ForbiddenAnnotations)
	if options.ManagedMetadataOnly != nil && *options.ManagedMetadataOnly {
		annotations[ManagedOnlyMark] = "true"
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	return annotations
}

func (m MetadataMarks) write(annotations, kept, required map[string]string, forbidden *capsule.ForbiddenList) {
	annotations[m.Kept] = strings.Join(slices.Sorted(maps.Keys(kept)), ",")
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(required)) {
		lines = append(lines, key+"="+onOneLine(required[key]))
	}
	annotations[m.Required] = strings.Join(lines, "\n")
	if forbidden != nil {
		annotations[m.Forbidden], annotations[m.ForbiddenRegex] = strings.Join(forbidden.Denied, ","), onOneLine(forbidden.DeniedRegex)
	}
}

// onOneLine returns an equivalent regular expression without a line break.
func onOneLine(expression string) string {
	if strings.Contains(expression, "\n") {
		if parsed, err := syntax.Parse(expression, syntax.Perl); err == nil {
			return parsed.String()
		}
	}
	return expression
}
