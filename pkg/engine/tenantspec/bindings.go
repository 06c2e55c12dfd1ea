package tenantspec

import (
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// maxBindingAnnotationBytes leaves room for the marks. A binding that is too large to write could not lose a subject.
const maxBindingAnnotationBytes = apivalidation.TotalAnnotationSizeLimitB / 2

// BindingMetadata returns the labels and annotations of a role's RoleBinding: those of all the owners and
// additional bindings that hold the role. If two set a key, the first wins, and owners come first.
func BindingMetadata(tenant *capsule.Tenant, role string) capsule.AdditionalMetadata {
	var merged capsule.AdditionalMetadata
	room := maxBindingAnnotationBytes
	add := func(labels, annotations map[string]string) {
		for key, value := range labels {
			if !marks.IsLabel(key, value) && key != capsule.MemberLabel && key != capsule.ManagedByLabel {
				setIfAbsent(&merged.Labels, key, value)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if size := len(key) + len(annotations[key]); !marks.IsAnnotation(key) && size <= room && setIfAbsent(&merged.Annotations, key, annotations[key]) {
				room -= size
			}
		}
	}
	for _, owner := range tenant.Spec.Owners {
		if slices.Contains(owner.ClusterRoles, role) {
			add(owner.Labels, owner.Annotations)
		}
	}
	for _, binding := range tenant.Spec.AdditionalRoleBindings {
		if binding.ClusterRoleName == role && len(binding.Subjects) > 0 {
			add(binding.Labels, binding.Annotations)
		}
	}
	return merged
}

func setIfAbsent(values *map[string]string, key, value string) bool {
	if _, found := (*values)[key]; found {
		return false
	}
	if *values == nil {
		*values = map[string]string{}
	}
	(*values)[key] = value
	return true
}
