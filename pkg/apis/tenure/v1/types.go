package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:onlyVerbs=get,list,watch
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PermitRecord says who had what through one ResourcePermit, and when. Only the
// server writes it. It outlives the permit and its namespace until status.keepUntil.
// Its name is the time of the request and the permit's UID, so a list is in the order of the requests.
type PermitRecord struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what was asked for, and by whom.
	// +required
	Spec PermitRecordSpec `json:"spec"`

	// status is what became of the request.
	// +optional
	Status PermitRecordStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PermitRecordList is a list of PermitRecords.
type PermitRecordList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the records.
	Items []PermitRecord `json:"items"`
}

// PermitRecordSpec is a permit's request.
type PermitRecordSpec struct {
	// permit names the permit, which may no longer exist.
	// +required
	Permit PermitReference `json:"permit"`

	// tenant is the Tenant that the permit's namespace belonged to, if any.
	// +optional
	Tenant string `json:"tenant,omitempty"`

	// requestor is who created the permit.
	// +optional
	Requestor addons.Entity `json:"requestor,omitzero"`

	// requested is when they did.
	// +optional
	Requested metav1.Time `json:"requested,omitzero"`

	// template is the template that they chose.
	// +optional
	Template addons.TemplateReference `json:"template,omitzero"`

	// reason is the reason that they gave, cut at 16 KiB.
	// +optional
	Reason string `json:"reason,omitempty"`

	// params are the parameters that they gave.
	// +optional
	Params *runtime.RawExtension `json:"params,omitempty"`

	// objects are those that the template rendered, without their content. A binding has its
	// role and subjects.
	// +optional
	// +listType=atomic
	Objects []RecordedObject `json:"objects,omitempty"`
}

// PermitReference names a permit.
type PermitReference struct {
	// namespace is the permit's namespace.
	// +required
	Namespace string `json:"namespace"`

	// name is the permit's name.
	// +required
	Name string `json:"name"`

	// uid is the permit's UID.
	// +required
	UID types.UID `json:"uid"`
}

// RecordedObject is one object of a permit.
type RecordedObject struct {
	// apiVersion is the object's group and version.
	// +required
	APIVersion string `json:"apiVersion"`

	// kind is the object's kind.
	// +required
	Kind string `json:"kind"`

	// namespace is the object's namespace, if it has one.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +required
	Name string `json:"name"`

	// role is what a RoleBinding or ClusterRoleBinding binds, such as ClusterRole/view.
	// +optional
	Role string `json:"role,omitempty"`

	// subjects are those to whom it binds the role, such as User/alice or ServiceAccount/web/deployer.
	// +optional
	// +listType=atomic
	Subjects []string `json:"subjects,omitempty"`

	// orphaned is true if the object's policy leaves it in place at the end.
	// +optional
	Orphaned bool `json:"orphaned,omitempty"`
}

// PermitRecordStatus is a permit's history.
type PermitRecordStatus struct {
	// phase is the permit's phase. It is Expired if the permit was deleted.
	// +optional
	Phase addons.Phase `json:"phase,omitempty"`

	// review is the verdict, and who gave it.
	// +optional
	Review *addons.Review `json:"review,omitempty"`

	// extensions are the requests for more time that were decided, oldest first.
	// +optional
	// +listType=atomic
	Extensions []addons.Extension `json:"extensions,omitempty"`

	// transitions are the permit's changes of phase, oldest first. Of more than 100, the first and last 50 are kept.
	// +optional
	// +listType=atomic
	Transitions []addons.Transition `json:"transitions,omitempty"`

	// began is when the first object was applied. It is absent if nothing was granted.
	// +optional
	Began *metav1.Time `json:"began,omitempty"`

	// plannedEnd is when the permit was to expire, extensions included.
	// +optional
	PlannedEnd *metav1.Time `json:"plannedEnd,omitempty"`

	// ended is when the last of the permit's bindings stopped granting access. For a permit
	// without bindings, it is when its last object was removed. It is later than plannedEnd if
	// the server was down or a removal was refused.
	// +optional
	Ended *metav1.Time `json:"ended,omitempty"`

	// lastingAccess is what appeared between began and ended, and still granted
	// access afterwards. It is absent until the server has looked.
	// +optional
	LastingAccess *LastingAccess `json:"lastingAccess,omitempty"`

	// keepFor is how long the record is kept after the end.
	// +optional
	KeepFor addons.Retention `json:"keepFor,omitempty"`

	// keepUntil is when the record is deleted. Without it, the record goes with the permit.
	// +optional
	KeepUntil *metav1.Time `json:"keepUntil,omitempty"`
}

// LastingAccess lists bindings, ServiceAccounts and token Secrets, whoever created them.
type LastingAccess struct {
	// count is how many were found.
	// +optional
	Count int32 `json:"count"`

	// objects are the first 100 of them, bindings first.
	// +optional
	// +listType=atomic
	Objects []LastingObject `json:"objects,omitempty"`
}

// LastingObject is an object that grants access beyond a permit's end.
type LastingObject struct {
	// kind is ClusterRoleBinding, RoleBinding, ServiceAccount or Secret.
	// +required
	Kind string `json:"kind"`

	// namespace is the object's namespace, if it has one.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +required
	Name string `json:"name"`

	// created is when the object was created.
	// +optional
	Created metav1.Time `json:"created,omitzero"`
}
