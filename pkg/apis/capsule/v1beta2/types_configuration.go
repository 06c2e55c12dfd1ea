package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DefaultConfigurationName names the one CapsuleConfiguration that counts.
const DefaultConfigurationName = "default"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CapsuleConfiguration says who the users and administrators of Tenants are,
// and what their namespaces may be called. Only the one named default counts.
// The server creates it if it is missing, with the group projectcapsule.dev as its one
// user.
type CapsuleConfiguration struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the settings.
	// +optional
	Spec CapsuleConfigurationSpec `json:"spec"`

	// status is what the server last observed. Read-only.
	// +optional
	Status CapsuleConfigurationStatus `json:"status,omitempty"`
}

// CapsuleConfigurationSpec holds the settings. Fields other than those listed are stored
// with a warning, and have no effect. Each list holds at most 1024 entries.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type CapsuleConfigurationSpec struct {
	// users may create namespaces, and only in Tenants that they own.
	// +optional
	// +listType=atomic
	Users []Subject `json:"users,omitempty"`

	// administrators own every Tenant, and may create namespaces outside them.
	// +optional
	// +listType=atomic
	Administrators []Subject `json:"administrators,omitempty"`

	// ignoreUserWithGroups lists groups whose members are never users.
	// +optional
	// +listType=atomic
	IgnoreUserWithGroups []string `json:"ignoreUserWithGroups,omitempty"`

	// forceTenantPrefix has the name of a Tenant's new namespace start with the
	// Tenant's name and a hyphen. A Tenant can override it. Defaults to false.
	// +optional
	ForceTenantPrefix bool `json:"forceTenantPrefix"`

	// protectedNamespaceRegex, in RE2 syntax, matches the names that a Tenant's
	// new namespace may not have.
	// +optional
	ProtectedNamespaceRegex string `json:"protectedNamespaceRegex,omitempty"`

	// rbac holds the administrators' roles.
	// +optional
	RBAC RBACConfiguration `json:"rbac,omitzero"`

	// impersonation chooses the ServiceAccounts of replications that name none.
	// +optional
	Impersonation *Impersonation `json:"impersonation,omitempty" lenient:"true"`

	// userNames are users of kind User. Deprecated: use users.
	// +optional
	// +listType=atomic
	UserNames []string `json:"userNames,omitempty"`

	// userGroups are users of kind Group. Deprecated: use users.
	// +optional
	// +listType=atomic
	UserGroups []string `json:"userGroups,omitempty"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// Impersonation chooses the ServiceAccounts of replications that name none.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type Impersonation struct {
	// globalDefaultServiceAccount is the account of GlobalTenantResources.
	// +optional
	GlobalDefaultServiceAccount string `json:"globalDefaultServiceAccount,omitempty"`

	// globalDefaultServiceAccountNamespace is the namespace of that account. The two must be set together.
	// +optional
	GlobalDefaultServiceAccountNamespace string `json:"globalDefaultServiceAccountNamespace,omitempty"`

	// tenantDefaultServiceAccount is the account of a TenantResource, in its own namespace.
	// +optional
	TenantDefaultServiceAccount string `json:"tenantDefaultServiceAccount,omitempty"`
}

// RBACConfiguration holds the administrators' roles.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type RBACConfiguration struct {
	// administrationClusterRoles are an administrator's roles in every Tenant's
	// namespaces. Defaults to capsule-namespace-deleter; an empty list means none.
	// +optional
	// +listType=atomic
	AdministrationClusterRoles []string `json:"administrationClusterRoles,omitzero"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// Subject is a user, a group or a ServiceAccount.
type Subject struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind OwnerKind `json:"kind"`

	// name is the user or group name. For a ServiceAccount it is
	// system:serviceaccount:<namespace>:<name>.
	// +required
	Name string `json:"name"`
}

// CapsuleConfigurationStatus is the observed state of the configuration.
type CapsuleConfigurationStatus struct {
	// observedGeneration is the generation that this status describes.
	// It is 0 until the engine has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// users are the effective users, TenantOwners included, sorted by kind and name.
	// +optional
	// +listType=atomic
	Users []Subject `json:"users,omitempty"`

	// tenants are the sorted names of all Tenants.
	// +optional
	// +listType=atomic
	Tenants []string `json:"tenants,omitempty"`

	// conditions holds Ready. Stalled is for kstatus, and is present only while Ready is False.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CapsuleConfigurationList is a list of CapsuleConfigurations.
type CapsuleConfigurationList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the configurations.
	Items []CapsuleConfiguration `json:"items"`
}
