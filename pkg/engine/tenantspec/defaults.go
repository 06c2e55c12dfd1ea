package tenantspec

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// These marks are labels, by which a webhook selects the namespaces that need it.
const (
	PodMetadataLabel     = MarkPrefix + podMetadataPolicy
	ServiceMetadataLabel = MarkPrefix + serviceMetadataPolicy
	DefaultPriorityLabel = MarkPrefix + priorityKey + defaultSuffix
	DefaultRuntimeLabel  = MarkPrefix + runtimeKey + defaultSuffix
	DefaultStorageLabel  = MarkPrefix + storageKey + defaultSuffix
	DefaultIngressLabel  = MarkPrefix + ingressKey + defaultSuffix
	DefaultGatewayLabel  = MarkPrefix + gatewayKey + defaultSuffix
	// NodeSelectorLabel has one value for all node selectors that have the same keys.
	NodeSelectorLabel = MarkPrefix + nodeSelectorKey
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

func digestOfKeys(m map[string]string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(maps.Keys(m)), ",")))
	return hex.EncodeToString(sum[:16])
}
