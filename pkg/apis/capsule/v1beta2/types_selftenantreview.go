package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=create
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// SelfTenantReview tells whoever creates it which Tenants they own. It is not stored.
type SelfTenantReview struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. It is not used.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// status is filled in by the server.
	// +optional
	Status SelfTenantReviewStatus `json:"status,omitzero"`
}

// SelfTenantReviewStatus is the answer to a SelfTenantReview.
type SelfTenantReviewStatus struct {
	// tenants are those that the caller owns, in the order of their names.
	// +optional
	// +listType=atomic
	Tenants []OwnedTenant `json:"tenants,omitempty"`
}

// OwnedTenant is what an owner may see of a Tenant.
type OwnedTenant struct {
	// name is the name of the Tenant.
	Name string `json:"name"`

	// state is Active, Cordoned or Terminating.
	// +optional
	State TenantState `json:"state,omitempty"`

	// namespaces are the sorted names of the member namespaces.
	// +optional
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// namespaceQuota is how many namespaces the Tenant may have. Unset, there is no limit.
	// +optional
	NamespaceQuota *int32 `json:"namespaceQuota,omitempty"`

	// resourceQuotas are those of the Tenant's spec.
	// +optional
	ResourceQuotas *ResourceQuotas `json:"resourceQuotas,omitempty"`
}
