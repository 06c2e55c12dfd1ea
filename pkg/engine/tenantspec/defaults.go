package tenantspec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// These marks are labels, by which a webhook selects the namespaces that need it.
const (
	PodMetadataLabel     = MarkPrefix + podMetadataPolicy
	ServiceMetadataLabel = MarkPrefix + serviceMetadataPolicy
	DefaultStorageLabel  = MarkPrefix + storageKey + defaultSuffix
	DefaultIngressLabel  = MarkPrefix + ingressKey + defaultSuffix
	DefaultGatewayLabel  = MarkPrefix + gatewayKey + defaultSuffix
	// PodDefaultsLabel has one value for all namespaces whose defaults fill the same fields of a Pod's spec.
	PodDefaultsLabel = MarkPrefix + "pod-defaults"
	// CollisionScopeLabel holds the hostnameCollisionScope, unless that is Disabled.
	CollisionScopeLabel = MarkPrefix + "hostname-collisions"
)

// Defaults are what a Tenant fills into the objects of its namespaces.
type Defaults struct {
	PriorityClass, RuntimeClass, StorageClass, IngressClass, GatewayClass string

	NodeSelector map[string]string
	Pod, Service capsule.AdditionalMetadata
}

// ReadDefaults finds the defaults among the annotations of a namespace, where Marks put them.
func ReadDefaults(annotations map[string]string) Defaults {
	class := func(key string) string { return annotations[MarkPrefix+key+defaultSuffix] }
	pairs := func(key string) map[string]string { return readPairs(annotations[MarkPrefix+key+pairsSuffix]) }
	return Defaults{
		PriorityClass: class(priorityKey), RuntimeClass: class(runtimeKey), StorageClass: class(storageKey),
		IngressClass: class(ingressKey), GatewayClass: class(gatewayKey),
		NodeSelector: pairs(nodeSelectorKey),
		Pod:          capsule.AdditionalMetadata{Labels: pairs(podLabelsKey), Annotations: pairs(podAnnotationsKey)},
		Service:      capsule.AdditionalMetadata{Labels: pairs(serviceLabelsKey), Annotations: pairs(serviceAnnotationsKey)},
	}
}

// podFields returns the value of PodDefaultsLabel, or "" if the defaults fill no field of a Pod's spec.
func (d Defaults) podFields() string {
	if d.PriorityClass == "" && d.RuntimeClass == "" && len(d.NodeSelector) == 0 {
		return ""
	}
	sum := sha256.Sum256(fmt.Append(nil, d.PriorityClass != "", d.RuntimeClass != "", slices.Sorted(maps.Keys(d.NodeSelector))))
	return hex.EncodeToString(sum[:16])
}
