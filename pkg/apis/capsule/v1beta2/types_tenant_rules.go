package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// SelectedMetadata holds labels and annotations for some of a Tenant's namespaces.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type SelectedMetadata struct {
	// namespaceSelector picks the namespaces. Unset, it picks all.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	AdditionalMetadata `json:",inline"`
}

// RequiredMetadata names the labels and annotations that a namespace must have.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type RequiredMetadata struct {
	// labels maps each key to an expression, in RE2 syntax, that its value must match.
	// +optional
	Labels map[string]string `json:"labels,omitzero"`

	// annotations maps each key to an expression, in RE2 syntax, that its value must match.
	// +optional
	Annotations map[string]string `json:"annotations,omitzero"`
}

// ForbiddenList names the keys of labels or annotations that are refused.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type ForbiddenList struct {
	// denied are whole keys.
	// +optional
	// +listType=atomic
	Denied []string `json:"denied,omitzero"`

	// deniedRegex, in RE2 syntax, matches further keys. It is not anchored.
	// +optional
	DeniedRegex string `json:"deniedRegex,omitempty"`
}

// AllowedList names the values that are accepted.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type AllowedList struct {
	// allowed are whole values.
	// +optional
	// +listType=atomic
	Allowed []string `json:"allowed,omitzero"`

	// allowedRegex, in RE2 syntax, matches further values. It is not anchored.
	// +optional
	AllowedRegex string `json:"allowedRegex,omitempty"`
}

// AllowedClasses accepts classes by name or by their labels. One match is enough.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type AllowedClasses struct {
	AllowedList `json:",inline"`

	// matchLabels, together with matchExpressions, selects classes by their labels.
	// +optional
	MatchLabels map[string]string `json:"matchLabels,omitzero"`

	// matchExpressions, together with matchLabels, selects classes by their labels.
	// +optional
	// +listType=atomic
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitzero"`
}

// DefaultedClasses accepts classes, and can give one to objects that name none.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type DefaultedClasses struct {
	AllowedClasses `json:",inline"`

	// default is given to a new object that names no class, or the cluster's default one. It
	// is always accepted.
	// +optional
	Default string `json:"default,omitempty"`
}

// ResourceQuotaScope says what a quota is counted over.
// +enum
type ResourceQuotaScope string

const (
	// QuotaPerTenant shares each quota among all namespaces of the Tenant.
	QuotaPerTenant ResourceQuotaScope = "Tenant"
	// QuotaPerNamespace gives each namespace the whole of each quota.
	QuotaPerNamespace ResourceQuotaScope = "Namespace"
)

// ResourceQuotas describes the ResourceQuotas in a Tenant's namespaces.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type ResourceQuotas struct {
	// scope is Tenant, where the namespaces share each quota, or Namespace, where each gets
	// the whole of it. Unset, it is Tenant.
	// +optional
	Scope ResourceQuotaScope `json:"scope,omitempty"`

	// items holds the spec of each ResourceQuota. There are at most 64.
	// +optional
	// +listType=atomic
	Items []runtime.RawExtension `json:"items,omitzero"`
}

// ObjectSpecs describes objects of one kind, which are kept in each of a Tenant's namespaces.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type ObjectSpecs struct {
	// items holds the spec of each object. There are at most 64.
	// +optional
	// +listType=atomic
	Items []runtime.RawExtension `json:"items,omitzero"`
}

// PodOptions changes a Tenant's Pods.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type PodOptions struct {
	// additionalMetadata is added to each Pod.
	// +optional
	AdditionalMetadata *AdditionalMetadata `json:"additionalMetadata,omitempty"`
}

// ServiceOptions limits and changes a Tenant's Services.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type ServiceOptions struct {
	// additionalMetadata is added to each Service. Its entries are never forbidden.
	// +optional
	AdditionalMetadata *AdditionalMetadata `json:"additionalMetadata,omitempty"`

	// allowedServices can forbid types of Service.
	// +optional
	AllowedServices *AllowedServices `json:"allowedServices,omitempty"`

	// externalIPs limits the addresses in a Service's spec.externalIPs.
	// +optional
	ExternalIPs *ExternalIPs `json:"externalIPs,omitempty"`

	// forbiddenLabels are refused on a Service.
	// +optional
	ForbiddenLabels *ForbiddenList `json:"forbiddenLabels,omitempty"`

	// forbiddenAnnotations are refused on a Service.
	// +optional
	ForbiddenAnnotations *ForbiddenList `json:"forbiddenAnnotations,omitempty"`
}

// AllowedServices says which types of Service are accepted. Each is, unless it is set to false.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type AllowedServices struct {
	// nodePort accepts the type NodePort.
	// +optional
	NodePort *bool `json:"nodePort,omitempty"`

	// externalName accepts the type ExternalName.
	// +optional
	ExternalName *bool `json:"externalName,omitempty"`

	// loadBalancer accepts the type LoadBalancer.
	// +optional
	LoadBalancer *bool `json:"loadBalancer,omitempty"`
}

// ExternalIPs limits the external addresses of Services.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type ExternalIPs struct {
	// allowed are addresses and CIDR ranges, in IPv4 or IPv6. An empty list accepts none.
	// +optional
	// +listType=atomic
	Allowed []string `json:"allowed,omitzero"`
}

// HostnameCollisionScope says among which Ingresses a hostname and path must be unique.
// +enum
type HostnameCollisionScope string

const (
	// CollisionsInCluster compares with the Ingresses of all Tenants.
	CollisionsInCluster HostnameCollisionScope = "Cluster"
	// CollisionsInTenant compares with the Ingresses of the same Tenant.
	CollisionsInTenant HostnameCollisionScope = "Tenant"
	// CollisionsInNamespace compares with the Ingresses of the same namespace.
	CollisionsInNamespace HostnameCollisionScope = "Namespace"
	// CollisionsDisabled compares with none.
	CollisionsDisabled HostnameCollisionScope = "Disabled"
)

// IngressOptions limits a Tenant's Ingresses.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type IngressOptions struct {
	// allowedClasses limits the IngressClasses.
	// +optional
	AllowedClasses *DefaultedClasses `json:"allowedClasses,omitempty"`

	// allowedHostnames limits the hosts.
	// +optional
	AllowedHostnames *AllowedList `json:"allowedHostnames,omitempty"`

	// allowWildcardHostnames accepts hosts such as *.example.org. Unset, they are refused.
	// +optional
	AllowWildcardHostnames *bool `json:"allowWildcardHostnames,omitempty"`

	// hostnameCollisionScope is Cluster, Tenant, Namespace or Disabled. Within it, two
	// Ingresses cannot have the same host and path. Unset, it is Disabled. Cluster covers the
	// Ingresses of all Tenants.
	// +optional
	HostnameCollisionScope HostnameCollisionScope `json:"hostnameCollisionScope,omitempty"`
}

// GatewayOptions limits a Tenant's Gateways.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type GatewayOptions struct {
	// allowedClasses limits the GatewayClasses.
	// +optional
	AllowedClasses *DefaultedClasses `json:"allowedClasses,omitempty"`
}
