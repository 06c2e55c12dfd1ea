package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionActive is True while a window is open. The other condition is managed.ConditionReady.
const ConditionActive = "Active"

// The reasons for which a window is not ready.
const (
	ReasonReconcileError = "ReconcileError"
	ReasonTerminating    = "Terminating"
	ReasonJournalLost    = "JournalLost"
	// ReasonWebhookRefused means that the cluster does not let a rule or warning be registered.
	ReasonWebhookRefused = "WebhookRefused"
)

// The reasons of the Active condition.
const (
	ReasonActive = "Active"
	// ReasonPlanned means that no window has been seen yet, and one is coming.
	ReasonPlanned = "Planned"
	// ReasonFinishing means that end steps are owed.
	ReasonFinishing = "Finishing"
	// ReasonFinished holds from the end of one window to the start of the next.
	ReasonFinished = "Finished"
	// ReasonUnscheduled means that no window has been seen, and none is coming.
	ReasonUnscheduled = "Unscheduled"
	ReasonSuspended   = "Suspended"
	// ReasonUnknown means that the spec cannot be used.
	ReasonUnknown = "Unknown"
)

// ChangeWindowStatus says where a window stands.
type ChangeWindowStatus struct {
	// observedGeneration is the generation that this status describes.
	// It is 0 until the engine has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// active is true while a window is open, and the object is neither suspended nor being
	// deleted.
	// +optional
	Active bool `json:"active"`

	// windowStart is the start of the open window, or else of the next one. It is absent if
	// unknown.
	// +optional
	WindowStart *metav1.Time `json:"windowStart,omitempty"`

	// windowEnd is the end of that window, if it is known.
	// +optional
	WindowEnd *metav1.Time `json:"windowEnd,omitempty"`

	// nextTransition is when the window next opens or closes.
	// +optional
	NextTransition *metav1.Time `json:"nextTransition,omitempty"`

	// pendingResources counts the pairs of action and object that have not ended yet.
	// +optional
	PendingResources int32 `json:"pendingResources"`

	// failures are the first 20 steps that are failing, and objects that were left out.
	// +optional
	// +listType=atomic
	Failures []Failure `json:"failures,omitempty"`

	// lastWindow is the last window that has finished. It is never run again.
	// +optional
	LastWindow *Span `json:"lastWindow,omitempty"`

	// conditions are Ready and Active. Stalled is for kstatus, and is present only while Ready is False.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// Span is a window that has finished.
type Span struct {
	// start is when it opened.
	// +optional
	Start metav1.Time `json:"start,omitzero"`

	// end is when it closed.
	// +optional
	End *metav1.Time `json:"end,omitempty"`
}

// Failure is a step that is failing for one object.
type Failure struct {
	// action is the name of the action.
	// +optional
	Action string `json:"action,omitempty"`

	// phase is start or end, or prepare for an object that was left out.
	// +optional
	Phase string `json:"phase,omitempty"`

	// kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// namespace is the object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`

	// reason says why, without any captured value.
	// +optional
	Reason string `json:"reason,omitempty"`
}
