package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Tenant is a group of namespaces with common owners. A namespace joins it
// through the label capsule.clastix.io/tenant.
type Tenant struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name must be a DNS label.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the Tenant.
	// +optional
	Spec TenantSpec `json:"spec"`

	// status is what the server last observed. Read-only.
	// +optional
	Status TenantStatus `json:"status,omitempty"`
}

// TenantSpec describes a Tenant. Fields other than those listed are stored and
// shown to templates, but have no effect. Lists of owners, bindings,
// roles and subjects hold at most 1024 entries.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type TenantSpec struct {
	// owners are the users, groups and ServiceAccounts that run the Tenant.
	// +optional
	// +listType=atomic
	Owners []Owner `json:"owners,omitempty"`

	// permissions selects further owners.
	// +optional
	Permissions Permissions `json:"permissions,omitzero"`

	// forceTenantPrefix has the name of a new namespace start with the Tenant's
	// name and a hyphen. Unset, the CapsuleConfiguration decides.
	// +optional
	ForceTenantPrefix *bool `json:"forceTenantPrefix,omitempty"`

	// namespaceOptions limits the Tenant's namespaces.
	// +optional
	NamespaceOptions NamespaceOptions `json:"namespaceOptions,omitzero"`

	// additionalRoleBindings are made in each of the Tenant's namespaces. Templates find them
	// in $.tenant.rbac. Their subjects do not become owners.
	// +optional
	// +listType=atomic
	AdditionalRoleBindings []AdditionalRoleBinding `json:"additionalRoleBindings,omitempty"`

	// nodeSelector is the node selector of every Pod in the Tenant's namespaces.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitzero" lenient:"true"`

	// resourceQuotas are kept in each of the Tenant's namespaces.
	// +optional
	ResourceQuotas *ResourceQuotas `json:"resourceQuotas,omitempty" lenient:"true"`

	// limitRanges are kept in each of the Tenant's namespaces.
	// +optional
	LimitRanges *ObjectSpecs `json:"limitRanges,omitempty" lenient:"true"`

	// networkPolicies are kept in each of the Tenant's namespaces.
	// +optional
	NetworkPolicies *ObjectSpecs `json:"networkPolicies,omitempty" lenient:"true"`

	// containerRegistries limits the registries that Pods take images from. An image must name
	// its registry, such as docker.io.
	// +optional
	ContainerRegistries *AllowedList `json:"containerRegistries,omitempty" lenient:"true"`

	// imagePullPolicies limits the pull policies of containers to some of Always, IfNotPresent
	// and Never. An empty list allows all.
	// +optional
	// +listType=atomic
	ImagePullPolicies []string `json:"imagePullPolicies,omitzero" lenient:"true"`

	// priorityClasses limits the PriorityClasses of Pods.
	// +optional
	PriorityClasses *DefaultedClasses `json:"priorityClasses,omitempty" lenient:"true"`

	// runtimeClasses limits the RuntimeClasses of Pods.
	// +optional
	RuntimeClasses *DefaultedClasses `json:"runtimeClasses,omitempty" lenient:"true"`

	// storageClasses limits the StorageClasses of PersistentVolumeClaims.
	// +optional
	StorageClasses *DefaultedClasses `json:"storageClasses,omitempty" lenient:"true"`

	// deviceClasses limits the DeviceClasses of ResourceClaims and their templates.
	// +optional
	DeviceClasses *AllowedClasses `json:"deviceClasses,omitempty" lenient:"true"`

	// podOptions changes the Tenant's Pods.
	// +optional
	PodOptions *PodOptions `json:"podOptions,omitempty" lenient:"true"`

	// serviceOptions limits and changes the Tenant's Services.
	// +optional
	ServiceOptions *ServiceOptions `json:"serviceOptions,omitempty" lenient:"true"`

	// ingressOptions limits the Tenant's Ingresses.
	// +optional
	IngressOptions *IngressOptions `json:"ingressOptions,omitempty" lenient:"true"`

	// gatewayOptions limits the Tenant's Gateways.
	// +optional
	GatewayOptions *GatewayOptions `json:"gatewayOptions,omitempty" lenient:"true"`

	// data is any JSON value. Templates read it as $.tenant.spec.data.
	// +optional
	Data *runtime.RawExtension `json:"data,omitempty"`

	// cordoned pauses the Tenant: nothing is replicated or cleaned up, it takes
	// no new namespace, and users cannot write in its namespaces. Defaults to false.
	// +optional
	Cordoned bool `json:"cordoned"`

	// preventDeletion refuses to delete the Tenant while true. Defaults to false.
	// +optional
	PreventDeletion bool `json:"preventDeletion"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// Permissions selects further owners.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type Permissions struct {
	// matchOwners selects TenantOwners by label. One matching selector is enough.
	// +optional
	// +listType=atomic
	MatchOwners []metav1.LabelSelector `json:"matchOwners,omitempty"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// NamespaceOptions limits a Tenant's namespaces.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type NamespaceOptions struct {
	// quota is how many namespaces the Tenant may have: at least 1. Unset, there is no limit.
	// +optional
	Quota *int32 `json:"quota,omitempty"`

	// additionalMetadata is kept on each namespace.
	// +optional
	AdditionalMetadata *AdditionalMetadata `json:"additionalMetadata,omitempty" lenient:"true"`

	// additionalMetadataList is kept on the namespaces that each entry selects. If two entries
	// have the same key, the first wins.
	// +optional
	// +listType=atomic
	AdditionalMetadataList []SelectedMetadata `json:"additionalMetadataList,omitzero" lenient:"true"`

	// requiredMetadata must be on each namespace.
	// +optional
	RequiredMetadata *RequiredMetadata `json:"requiredMetadata,omitempty" lenient:"true"`

	// forbiddenLabels are labels that users cannot set or remove on a namespace.
	// +optional
	ForbiddenLabels *ForbiddenList `json:"forbiddenLabels,omitempty" lenient:"true"`

	// forbiddenAnnotations are annotations that users cannot set or remove on a namespace.
	// +optional
	ForbiddenAnnotations *ForbiddenList `json:"forbiddenAnnotations,omitempty" lenient:"true"`

	// managedMetadataOnly lets users set no label or annotation on a namespace, except those of requiredMetadata.
	// +optional
	ManagedMetadataOnly *bool `json:"managedMetadataOnly,omitempty" lenient:"true"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// OwnerKind is the kind of subject that owns a Tenant.
// +enum
type OwnerKind string

const (
	// OwnerUser is a single user.
	OwnerUser OwnerKind = "User"
	// OwnerGroup is every member of a group.
	OwnerGroup OwnerKind = "Group"
	// OwnerServiceAccount is a ServiceAccount, named by its full username.
	OwnerServiceAccount OwnerKind = "ServiceAccount"
)

// The ClusterRoles that an owner holds by default.
const (
	AdminRole            = "admin"
	NamespaceDeleterRole = "capsule-namespace-deleter"
)

// NamespaceProvisionerRole is the ClusterRole that lets users and administrators create namespaces.
const NamespaceProvisionerRole = "capsule-namespace-provisioner"

// Owner is a subject that runs a Tenant.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type Owner struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind OwnerKind `json:"kind"`

	// name is the user or group name. For a ServiceAccount it is
	// system:serviceaccount:<namespace>:<name>.
	// +required
	Name string `json:"name"`

	// clusterRoles are the owner's roles in the Tenant's namespaces. Defaults
	// to admin and capsule-namespace-deleter; an empty list means none.
	// +optional
	// +listType=atomic
	ClusterRoles []string `json:"clusterRoles,omitzero"`

	// labels are added to the owner's RoleBindings.
	// +optional
	Labels map[string]string `json:"labels,omitzero" lenient:"true"`

	// annotations are added to the owner's RoleBindings.
	// +optional
	Annotations map[string]string `json:"annotations,omitzero" lenient:"true"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// AdditionalRoleBinding pairs a ClusterRole with subjects.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type AdditionalRoleBinding struct {
	// clusterRoleName is the name of the ClusterRole.
	// +required
	ClusterRoleName string `json:"clusterRoleName"`

	// subjects are those who hold the role.
	// +optional
	// +listType=atomic
	Subjects []RoleSubject `json:"subjects,omitempty"`

	// labels are added to the RoleBinding.
	// +optional
	Labels map[string]string `json:"labels,omitzero" lenient:"true"`

	// annotations are added to the RoleBinding.
	// +optional
	Annotations map[string]string `json:"annotations,omitzero" lenient:"true"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// RoleSubject is a subject, written as in a RoleBinding.
// +k8s:openapi-gen=x-kubernetes-preserve-unknown-fields:true
type RoleSubject struct {
	// apiGroup is the API group of the subject's kind.
	// +optional
	APIGroup string `json:"apiGroup,omitempty"`

	// kind is User, Group or ServiceAccount.
	// +required
	Kind string `json:"kind"`

	// name is the name of the subject.
	// +required
	Name string `json:"name"`

	// namespace is the namespace of a ServiceAccount.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Unknown holds the fields that this type does not declare.
	Unknown UnknownFields `json:"-"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// TenantList is a list of Tenants.
type TenantList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the Tenants.
	Items []Tenant `json:"items"`
}
