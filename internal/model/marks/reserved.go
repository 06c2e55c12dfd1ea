package marks

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// OwnDomain matches the keys under tenure.dev and its subdomains.
var OwnDomain = regexp.MustCompile(`^([^/]*\.)?tenure\.dev/`)

// ReservedKeys are the other labels and annotations of a namespace that Tenure or Kubernetes itself maintains.
var ReservedKeys = slices.Concat(Labels, Annotations, []string{
	capsule.TenantLabel, capsule.MemberLabel, capsule.MemberNameLabel, capsule.ManagedByLabel, capsule.CordonedLabel,
	corev1.LabelMetadataName, corev1.LastAppliedConfigAnnotation,
})

// IsReserved reports whether a label or annotation is one that a Tenant cannot put on its namespaces.
func IsReserved(key, value string) bool {
	return slices.Contains(ReservedKeys, key) || OwnDomain.MatchString(key) || IsLabel(key, value)
}
