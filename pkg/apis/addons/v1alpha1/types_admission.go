package v1alpha1

import "github.com/tenure-k8s/tenure/pkg/apis/managed"

// When is a time relative to a window.
type When string

// The times. Rules and overrides take Active or Inactive; warnings take any but Inactive.
const (
	WhenActive      When = "Active"
	WhenInactive    When = "Inactive"
	WhenBeforeStart When = "BeforeStart"
	WhenBeforeEnd   When = "BeforeEnd"
)

// RuleAction is what a rule does to a request.
type RuleAction string

// RuleDeny is the only action.
const RuleDeny RuleAction = "Deny"

// Rule refuses writes.
type Rule struct {
	Match `json:",inline"`

	// when is Active (the default), or Inactive to refuse outside the window.
	// +optional
	When When `json:"when,omitempty"`

	// action is Deny, the default.
	// +optional
	Action RuleAction `json:"action,omitempty"`
}

// Config holds what does not change the outcome of a request.
type Config struct {
	// admission holds the warnings.
	// +optional
	Admission AdmissionConfig `json:"admission,omitzero"`
}

// AdmissionConfig holds the warnings.
type AdmissionConfig struct {
	// warnings are shown to those who write. At most 32.
	// +optional
	// +listType=map
	// +listMapKey=name
	Warnings []Warning `json:"warnings,omitempty"`
}

// Warning is shown to those who write.
type Warning struct {
	Match `json:",inline"`

	// when is BeforeStart, Active or BeforeEnd.
	// +required
	When When `json:"when"`

	// within is how long before the start or the end, at most 168h. It is
	// forbidden with Active, and otherwise required.
	// +optional
	Within managed.Duration `json:"within,omitempty"`
}

// Match says which requests a rule or warning is for.
type Match struct {
	// name identifies the entry.
	// +required
	Name string `json:"name"`

	// targets are names from spec.targets.
	// +required
	// +listType=atomic
	Targets []string `json:"targets"`

	// operations are CREATE, UPDATE or DELETE.
	// +required
	// +listType=atomic
	Operations []string `json:"operations"`

	// subresources are names, "" for the object itself, or * for all of its subresources.
	// Defaults to the object itself. A subresource is judged by the kind and labels of its
	// object. Nodes take only "".
	// +optional
	// +listType=atomic
	Subresources []string `json:"subresources,omitempty"`

	// audience says whose requests match. Defaults to everyone's.
	// +optional
	Audience Audience `json:"audience,omitzero"`

	// matchConditions are up to 64 CEL expressions that must all be true. One that is false
	// skips the entry. Otherwise an error in one fails the request with 500 in a rule, and is
	// shown in a warning.
	// +optional
	// +listType=map
	// +listMapKey=name
	MatchConditions []MatchCondition `json:"matchConditions,omitempty"`

	// message is a Go template that sees .target and .window. It and its output may each take
	// 4096 bytes. .target is the new object, or the old one on a delete. For a subresource it
	// has only the type, name, namespace and labels of the object. A rule may leave the
	// message out. If it is absent, fails or is blank, a text that names the window takes its
	// place. For a rule, that text also says until when it holds.
	// +optional
	Message string `json:"message,omitempty"`
}

// Audience says whose requests match.
type Audience struct {
	// include lists up to 64 subjects. Without any it means everyone,
	// administrators and autoscalers too.
	// +optional
	// +listType=atomic
	Include []Subject `json:"include,omitempty"`

	// exclude lists up to 64 subjects, and wins over include.
	// +optional
	// +listType=atomic
	Exclude []Subject `json:"exclude,omitempty"`
}

// Subject is a user, group or ServiceAccount.
type Subject struct {
	// kind is User, Group or ServiceAccount.
	// +required
	Kind string `json:"kind"`

	// name is the exact name.
	// +required
	Name string `json:"name"`

	// namespace is required for a ServiceAccount, and otherwise forbidden.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// MatchCondition narrows an entry by CEL.
type MatchCondition struct {
	// name identifies the condition. It is a DNS label.
	// +required
	Name string `json:"name"`

	// expression is a boolean, of at most 4096 bytes, on object, oldObject,
	// request and namespaceObject.
	// +required
	Expression string `json:"expression"`
}
