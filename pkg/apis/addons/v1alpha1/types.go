package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// +genclient
// +genclient:method=Preview,verb=create,subresource=preview,input=ChangeWindowPreview,result=ChangeWindowPreview
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ChangeWindow patches objects when a span of time begins and ends, and
// refuses or warns about writes to them.
type ChangeWindow struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says when the window is open, and what that does. While end steps
	// may be owed, only suspend, override, exemptNamespaces, endConflictPolicy
	// and maxParticipants can be changed.
	// +required
	Spec ChangeWindowSpec `json:"spec"`

	// status says where the window stands. Read-only.
	// +optional
	Status ChangeWindowStatus `json:"status,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ChangeWindowList is a list of ChangeWindows.
type ChangeWindowList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the windows.
	Items []ChangeWindow `json:"items"`
}

// ChangeWindowSpec says when a window is open, and what that does.
type ChangeWindowSpec struct {
	// namespaceSelectors say where the window applies. A namespace must match one, and {}
	// matches all. There are 1 to 16, or none if the only targets are Nodes. Kubernetes' own
	// namespaces and the server's are never selected.
	// +optional
	// +listType=atomic
	NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors,omitempty"`

	// schedules are up to 16 recurring spans. Spans that overlap or touch are
	// one window. At least one schedule or period is required.
	// +optional
	// +listType=map
	// +listMapKey=name
	Schedules []Schedule `json:"schedules,omitempty"`

	// periods are up to 64 one-off spans of any length.
	// +optional
	// +listType=map
	// +listMapKey=name
	Periods []Period `json:"periods,omitempty"`

	// targets name the objects that actions, rules and warnings refer to. 1 to 32.
	// +required
	// +listType=map
	// +listMapKey=name
	Targets []Target `json:"targets"`

	// serviceAccount reads and patches the objects. It is required with
	// actions, and the author must be allowed to impersonate it.
	// +optional
	ServiceAccount *managed.ServiceAccountReference `json:"serviceAccount,omitempty"`

	// actions patch objects at the start and at the end. At most 16.
	// +optional
	// +listType=map
	// +listMapKey=name
	Actions []Action `json:"actions,omitempty"`

	// admission holds up to 32 rules that refuse writes.
	// +optional
	// +listType=map
	// +listMapKey=name
	Admission []Rule `json:"admission,omitempty"`

	// config holds the warnings.
	// +optional
	Config Config `json:"config,omitzero"`

	// suspend runs the end steps that are owed, and silences every rule and
	// warning. It outranks override. Defaults to false.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// override forces the window open or closed for a while.
	// +optional
	Override *Override `json:"override,omitempty"`

	// exemptNamespaces take up to 64 namespaces out of the window for a while.
	// Their objects are restored at once, and rejoin with the next window, or
	// with lateJoin when the exemption ends.
	// +optional
	// +listType=map
	// +listMapKey=name
	ExemptNamespaces []Exemption `json:"exemptNamespaces,omitempty"`

	// endConflictPolicy says what an end step does if somebody else has taken
	// its field: Retry (the default) keeps trying, Skip keeps their value.
	// +optional
	EndConflictPolicy EndConflictPolicy `json:"endConflictPolicy,omitempty"`

	// maxParticipants is how many pairs of action and object the window may have,
	// from 1 to 50000. The journal may take 2 KiB for each. Defaults to the
	// server's --max-window-participants.
	// +optional
	MaxParticipants *int32 `json:"maxParticipants,omitempty"`

	// lateJoin lets objects join while the window is open: those that are created
	// or labelled, and those in a namespace whose exemption ends. Defaults to false.
	// +optional
	LateJoin bool `json:"lateJoin,omitempty"`

	// onPrepareError says what happens if an object cannot be read or its steps
	// cannot be rendered: Fail (the default) patches nothing, Skip leaves that object out.
	// +optional
	OnPrepareError PrepareErrorPolicy `json:"onPrepareError,omitempty"`
}

// Schedule is a recurring span of time.
type Schedule struct {
	// name identifies the schedule, in at most 63 characters.
	// +required
	Name string `json:"name"`

	// cron says when it starts, in five fields: minute, hour, day of month,
	// month and day of week, where Sunday is 0. L is the last day of a month,
	// and TUE#2 its second Tuesday.
	// +required
	Cron string `json:"cron"`

	// timeZone is the IANA zone that cron is read in. Defaults to UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty"`

	// duration is how long it lasts, in h, m and s, and at most 168h.
	// +required
	Duration managed.Duration `json:"duration"`

	// exceptDates are up to 366 local dates, as YYYY-MM-DD, on which it does not start. An
	// occurrence that began the day before runs on.
	// +optional
	// +listType=atomic
	ExceptDates []string `json:"exceptDates,omitempty"`

	// wallClock measures duration on the local clock, so that the end keeps its
	// hour when the clocks change. Defaults to false: elapsed time.
	// +optional
	WallClock bool `json:"wallClock,omitempty"`
}

// Period is a span of time that happens once.
type Period struct {
	// name identifies the period.
	// +required
	Name string `json:"name"`

	// start is its first instant, in RFC 3339.
	// +required
	Start metav1.Time `json:"start"`

	// end is the first instant after it.
	// +required
	End metav1.Time `json:"end"`
}

// Target is a named set of objects.
type Target struct {
	// name is how actions, rules and warnings refer to the set.
	// +required
	Name string `json:"name"`

	// apiVersion defaults to v1. For rules and warnings it may be a bare group, or hold *.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// kind is a namespaced kind. For rules and warnings it may be Node, or hold *.
	// +required
	Kind string `json:"kind"`

	// selector narrows the set by label. Defaults to all objects. When a rule or warning
	// judges an update, it may match the old or the new labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Action patches each object of some targets. It needs onStart, onEnd or both.
type Action struct {
	// name identifies the action.
	// +required
	Name string `json:"name"`

	// targets are names from spec.targets.
	// +required
	// +listType=atomic
	Targets []string `json:"targets"`

	// capture names up to 32 values to read before any patch. Templates see them as .captured.
	// +optional
	Capture map[string]Capture `json:"capture,omitempty"`

	// onStart runs when the window opens.
	// +optional
	OnStart *Step `json:"onStart,omitempty"`

	// onEnd runs when the window closes, is suspended or is deleted.
	// +optional
	OnEnd *Step `json:"onEnd,omitempty"`
}

// Capture is a value to remember.
type Capture struct {
	// path is a JSON pointer, such as /spec/replicas. A Scale without spec.replicas gives 0.
	// +required
	Path string `json:"path"`

	// subresource is read in place of the object itself, if set.
	// +optional
	Subresource string `json:"subresource,omitempty"`

	// optional makes a missing value null, where it would be an error. Defaults to false.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// Step is what an action does at one end of a window.
type Step struct {
	// apply is a server-side apply.
	// +required
	Apply Apply `json:"apply"`
}

// Apply is a server-side apply to an object that exists.
type Apply struct {
	// template is a Go template, of at most 65536 bytes, that prints one YAML or JSON object.
	// It sees .target, .captured and .window, and is rendered once, before any patch. Its
	// output may take 65536 bytes too.
	// +required
	Template string `json:"template"`

	// subresource is written in place of the object itself, if set.
	// +optional
	Subresource string `json:"subresource,omitempty"`

	// force takes over fields that another manager owns. Defaults to false.
	// +optional
	Force bool `json:"force,omitempty"`
}

// Override forces a window's state.
type Override struct {
	// state is Active or Inactive.
	// +required
	State When `json:"state"`

	// until is when the schedule takes over again, at most 168h ahead.
	// +required
	Until metav1.Time `json:"until"`

	// reason says why, in at most 256 characters.
	// +optional
	Reason string `json:"reason,omitempty"`

	// setBy is the user who last changed it. The server sets it.
	// +optional
	SetBy string `json:"setBy,omitempty"`
}

// Exemption takes a namespace out of a window.
type Exemption struct {
	// name is the namespace.
	// +required
	Name string `json:"name"`

	// until is when the exemption ends, at most 168h ahead.
	// +required
	Until metav1.Time `json:"until"`

	// reason says why, in at most 256 characters.
	// +optional
	Reason string `json:"reason,omitempty"`

	// setBy is the user who last changed it. The server sets it.
	// +optional
	SetBy string `json:"setBy,omitempty"`
}

// EndConflictPolicy says what an end step does about a field that somebody else has taken.
type EndConflictPolicy string

// The end conflict policies.
const (
	EndConflictRetry EndConflictPolicy = "Retry"
	EndConflictSkip  EndConflictPolicy = "Skip"
)

// PrepareErrorPolicy says what a window does about an object that it cannot prepare.
type PrepareErrorPolicy string

// The prepare error policies.
const (
	PrepareErrorFail PrepareErrorPolicy = "Fail"
	PrepareErrorSkip PrepareErrorPolicy = "Skip"
)
