package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// The annotations by which a template describes itself in a catalogue.
const (
	DescriptionAnnotation = "info.projectcapsule.dev/description"
	IconAnnotation        = "info.projectcapsule.dev/icon"
	// TagsAnnotation holds a comma-separated list.
	TagsAnnotation = "info.projectcapsule.dev/tags"
)

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ResourcePermitTemplate describes objects that permits in its own namespace may ask for.
type ResourcePermitTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is on offer, for how long, and who approves it.
	// +required
	Spec ResourcePermitTemplateSpec `json:"spec"`

	// status says whether the template can be used. Read-only.
	// +optional
	Status TemplateStatus `json:"status,omitempty"`
}

// ResourcePermitTemplateSpec is an offer within one namespace.
type ResourcePermitTemplateSpec struct {
	TemplateSpec `json:",inline"`

	// impersonation names the ServiceAccount, in this namespace, that reads the
	// context and writes the objects. The author must be allowed to impersonate it.
	// +required
	Impersonation managed.LocalReference `json:"impersonation"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ResourcePermitTemplateList is a list of ResourcePermitTemplates.
type ResourcePermitTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the templates.
	Items []ResourcePermitTemplate `json:"items"`
}

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// GlobalResourcePermitTemplate describes objects that permits in the selected namespaces may ask for.
type GlobalResourcePermitTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is on offer, where, for how long, and who approves it.
	// +required
	Spec GlobalResourcePermitTemplateSpec `json:"spec"`

	// status says whether and where the template can be used. Read-only.
	// +optional
	Status TemplateStatus `json:"status,omitempty"`
}

// GlobalResourcePermitTemplateSpec is an offer to many namespaces.
type GlobalResourcePermitTemplateSpec struct {
	TemplateSpec `json:",inline"`

	// impersonation names the ServiceAccount that reads the context and writes
	// the objects. The author must be allowed to impersonate it.
	// +required
	Impersonation managed.ServiceAccountReference `json:"impersonation"`

	// namespaceSelectors say where permits may use the template. A namespace
	// must match one of them. Without any, every namespace does.
	// +optional
	// +listType=atomic
	NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// GlobalResourcePermitTemplateList is a list of GlobalResourcePermitTemplates.
type GlobalResourcePermitTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the templates.
	Items []GlobalResourcePermitTemplate `json:"items"`
}

// TemplateSpec is what both kinds of template have.
type TemplateSpec struct {
	// resources are the objects that a permit gets, in at least one group.
	// +required
	// +listType=atomic
	Resources []ResourceGroup `json:"resources"`

	// paramSchema is the JSON Schema (2020-12) of a permit's params, of at most
	// 256 KiB. It may hold x-kubernetes-validations and x-capsule-form.
	// Without it, any params pass.
	// +optional
	ParamSchema *runtime.RawExtension `json:"paramSchema,omitempty"`

	// context loads objects for the templates. Here a reference reads the
	// permit's namespace by default, takes parameters as {{ .name }} in its
	// name, namespace and selector values, and may use * in kind and apiVersion.
	// +optional
	Context *managed.Context `json:"context,omitempty"`

	// defaultDuration is how long a permit lasts if it does not say. Defaults to maxDuration.
	// +optional
	DefaultDuration managed.Duration `json:"defaultDuration,omitempty"`

	// maxDuration is the longest that a permit may last. Unset or 0s means no limit.
	// +optional
	MaxDuration managed.Duration `json:"maxDuration,omitempty"`

	// keepFor is how long an expired permit and its PermitRecord are kept, such as 30d. It
	// takes the units d and w too. Without it, they are deleted as soon as the objects are.
	// +optional
	KeepFor Retention `json:"keepFor,omitempty"`

	// approvals say who may approve a permit.
	// +optional
	Approvals Approvals `json:"approvals,omitzero"`

	// maxOpenPerUser caps one requestor's permits of this template that are
	// neither Denied nor Expired. At least 1. Unset means no cap.
	// +optional
	MaxOpenPerUser *int32 `json:"maxOpenPerUser,omitempty"`
}

// ResourceGroup is objects under one policy. It needs targets, template or both.
type ResourceGroup struct {
	// policy says how the objects are owned, protected and cleaned up.
	// +optional
	Policy managed.Policy `json:"policy,omitzero"`

	// targets are whole objects. Each string and key in them is a Go template
	// of its own, and stays one string. A parameter p is .p, a context index i
	// is .i, and the permit is .request.
	// +optional
	// +listType=atomic
	Targets []runtime.RawExtension `json:"targets,omitempty"`

	// template is a Go template that prints YAML or JSON documents. It sees
	// .params, .context.resources and .request. The render fails if a parameter
	// leaves the YAML scalar that it is printed in.
	// +optional
	Template string `json:"template,omitempty"`
}

// Approvals is the policy for approving permits.
type Approvals struct {
	// auto approves without a reviewer. A permit that meets none of the
	// conditions cannot be created. Defaults to false.
	// +optional
	Auto bool `json:"auto,omitempty"`

	// approvers are those who may approve. Without any, everyone who may
	// update the permit's status does. Ignored under auto.
	// +optional
	// +listType=atomic
	Approvers []Approver `json:"approvers,omitempty"`

	// conditions are CEL expressions on request, requestor and reviewer. If there are any, one
	// of them must be true. An error counts as false.
	// +optional
	// +listType=atomic
	Conditions []string `json:"conditions,omitempty"`

	// allowSelfApproval lets the requestor approve their own permit. Defaults
	// to the server's setting, which is false unless changed.
	// +optional
	AllowSelfApproval *bool `json:"allowSelfApproval,omitempty"`

	// required is how many different reviewers must approve. Defaults to 1.
	// +optional
	Required *int32 `json:"required,omitempty"`

	// timeout expires a permit that is still undecided this long after it was
	// requested. Unset or 0s means never.
	// +optional
	Timeout managed.Duration `json:"timeout,omitempty"`
}

// Approver is somebody who may approve.
type Approver struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind EntityType `json:"kind"`

	// name is the name of the user or group, or
	// system:serviceaccount:<namespace>:<name>.
	// +required
	Name string `json:"name"`
}

// TemplateStatus says whether a template can be used.
type TemplateStatus struct {
	// observedGeneration is the generation that this status describes.
	// It is 0 until the engine has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// namespaces are the sorted names of the namespaces that a global template
	// selects, or * if it has no selectors.
	// +optional
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// conditions hold Ready. Stalled is for kstatus, and is present only while Ready is False.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}
