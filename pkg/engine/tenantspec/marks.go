package tenantspec

import capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"

// MarkPrefix starts the labels and annotations that hold a Tenant's rules on its namespaces. The policies read
// the rules there, so one policy serves every Tenant. Only the server may change them.
const MarkPrefix = "rules.tenure.dev/"

// Marks returns the labels and annotations that hold the Tenant's rules for workloads and the network. They
// follow from its spec and from status.classes.
func Marks(tenant *capsule.Tenant) capsule.AdditionalMetadata {
	return capsule.AdditionalMetadata{}
}
