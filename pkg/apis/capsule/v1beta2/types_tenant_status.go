package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ConditionEnforced is True while everything that a Tenant asks for is in force.
const ConditionEnforced = "Enforced"

// TenantState summarises a Tenant.
// +enum
type TenantState string

const (
	// TenantActive is a Tenant in normal use.
	TenantActive TenantState = "Active"
	// TenantCordoned is a paused Tenant.
	TenantCordoned TenantState = "Cordoned"
	// TenantTerminating is a Tenant that is being deleted.
	TenantTerminating TenantState = "Terminating"
)

// TenantStatus is the observed state of a Tenant.
type TenantStatus struct {
	// observedGeneration is the generation that this status describes.
	// It is 0 until the engine has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// state is Active, Cordoned or Terminating.
	// +optional
	State TenantState `json:"state,omitempty"`

	// owners joins spec.owners, the TenantOwners of the Tenant and the administrators, sorted
	// by kind and name. A subject that appears twice gets the roles of both.
	// +optional
	// +listType=atomic
	Owners []Owner `json:"owners,omitempty"`

	// namespaces are the sorted names of the member namespaces. The list is always complete.
	// +optional
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// size is the number of member namespaces.
	// +optional
	Size int32 `json:"size"`

	// spaces describes each member namespace, in the order of their names. It has at most
	// 500 entries, and prefers the namespaces that fail.
	// +optional
	// +listType=atomic
	Spaces []Space `json:"spaces,omitempty"`

	// classes are the cluster's classes that the Tenant may use.
	// +optional
	Classes Classes `json:"classes"`

	// conditions are Ready, Cordoned and Enforced.
	// Reconciling and Stalled are for kstatus, and are present only while they are True.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// Space is the state of one of a Tenant's namespaces.
type Space struct {
	// name is the name of the namespace.
	Name string `json:"name"`

	// uid is the UID of the namespace.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// metadata holds the labels and annotations that the Tenant keeps on the namespace. It
	// leaves out the keys under rules.tenure.dev/, and is absent once the metadata of all
	// entries would pass 128 KiB.
	// +optional
	Metadata *AdditionalMetadata `json:"metadata,omitempty"`

	// conditions are Ready and Cordoned. Ready is Unknown until the first sync, and False
	// after a failed one or during deletion.
	// +optional
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Classes holds the sorted names of classes, by their kind.
type Classes struct {
	// storage names StorageClasses.
	// +optional
	// +listType=atomic
	Storage []string `json:"storage,omitempty"`

	// priority names PriorityClasses.
	// +optional
	// +listType=atomic
	Priority []string `json:"priority,omitempty"`

	// runtime names RuntimeClasses.
	// +optional
	// +listType=atomic
	Runtime []string `json:"runtime,omitempty"`

	// device names DeviceClasses.
	// +optional
	// +listType=atomic
	Device []string `json:"device,omitempty"`

	// ingress names IngressClasses.
	// +optional
	// +listType=atomic
	Ingress []string `json:"ingress,omitempty"`

	// gateway names GatewayClasses.
	// +optional
	// +listType=atomic
	Gateway []string `json:"gateway,omitempty"`
}
