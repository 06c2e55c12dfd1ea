package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// Rollout brings each new revision of a replication to its destinations in waves.
// A revision is made of resources, tenantSelector and serviceAccount.
type Rollout struct {
	// timeout is how long a destination may stay unhealthy before it counts as
	// failed. Defaults to 10m.
	// +optional
	Timeout managed.Duration `json:"timeout,omitempty"`

	// maxFailures is how many destinations may fail without stopping the rollout:
	// a number, or a percentage of those that it has reached. Defaults to 0.
	// +optional
	MaxFailures *intstr.IntOrString `json:"maxFailures,omitempty"`

	// onFailure says what happens when more destinations fail. Halt, the default, leaves each
	// on the revision that it has. Rollback returns them to the last complete revision.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// waves are taken in order. A destination belongs to the first wave that selects
	// it, and those that none selects form a last wave. There are at most 32.
	// +optional
	// +listType=atomic
	Waves []Wave `json:"waves,omitempty"`
}

// FailurePolicy says what a rollout does when too many destinations fail.
// +enum
type FailurePolicy string

const (
	// FailureHalt leaves every destination on the revision that it has.
	FailureHalt FailurePolicy = "Halt"
	// FailureRollback returns the destinations to the last complete revision.
	FailureRollback FailurePolicy = "Rollback"
)

// Wave is a group of destinations that get a revision together.
type Wave struct {
	// name is a DNS label that no other wave has.
	Name string `json:"name"`

	// tenantSelector picks destinations by the labels of their Tenant.
	// +optional
	TenantSelector *metav1.LabelSelector `json:"tenantSelector,omitempty"`

	// namespaceSelector picks destinations by the labels of their namespace. A
	// destination must match both selectors, and a wave with neither takes all that are left.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// soak is how long the wave must stay healthy before the rollout goes on. By default there
	// is no such wait.
	// +optional
	Soak managed.Duration `json:"soak,omitempty"`

	// maxParallel is how many destinations may have the new revision without being healthy
	// yet: a number, or a percentage of the wave, rounded up. Defaults to all.
	// +optional
	MaxParallel *intstr.IntOrString `json:"maxParallel,omitempty"`

	// approval is Automatic, the default, or Manual. A Manual wave waits for a promotion
	// before it starts.
	// +optional
	Approval WaveApproval `json:"approval,omitempty"`
}

// WaveApproval says what lets a wave start.
// +enum
type WaveApproval string

const (
	// ApprovalAutomatic starts a wave once the one before it has passed.
	ApprovalAutomatic WaveApproval = "Automatic"
	// ApprovalManual also waits for the promote subresource.
	ApprovalManual WaveApproval = "Manual"
)

// RemainingWave is the name of the last wave, which holds the destinations that no other selects.
const RemainingWave = "(remaining)"

// RolloutPhase is the state of a rollout.
// +enum
type RolloutPhase string

const (
	// RolloutProgressing is applying a wave, or waiting for its health or its soak.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutPaused waits for a promotion.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutHalted has stopped, and left each destination on the revision that it had reached.
	RolloutHalted RolloutPhase = "Halted"
	// RolloutRolledBack has stopped, and returned the destinations to the last complete revision.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutComplete has passed all waves.
	RolloutComplete RolloutPhase = "Complete"
)

// Reasons of the Ready condition while a rollout has not applied the spec to every destination.
const (
	// ReasonRollingOut goes with Ready=Unknown.
	ReasonRollingOut = "RollingOut"
	// ReasonRolloutHalted goes with Ready=False.
	ReasonRolloutHalted = "RolloutHalted"
	// ReasonRolledBack goes with Ready=False.
	ReasonRolledBack = "RolledBack"
)

// RolloutStatus describes the latest rollout.
type RolloutStatus struct {
	// id stands for this attempt. A new revision, an edit of the waves and a retry each get another.
	ID string `json:"id"`

	// observedGeneration is the generation of the spec that this describes.
	ObservedGeneration int64 `json:"observedGeneration"`

	// phase is Progressing, Paused, Halted, RolledBack or Complete.
	Phase RolloutPhase `json:"phase"`

	// revision is the number of the revision that the spec has.
	Revision int64 `json:"revision"`

	// completeRevision is the number of the last revision that passed all waves, if any has.
	// +optional
	CompleteRevision int64 `json:"completeRevision,omitempty"`

	// wave is the name of the wave that is under way, waits for a promotion, or was stopped.
	// +optional
	Wave string `json:"wave,omitempty"`

	// message says what the rollout waits for, or why it stopped.
	// +optional
	Message string `json:"message,omitempty"`

	RolloutCounts `json:",inline"`

	// waves are in the order in which they are taken. The one named (remaining) is listed only if it has destinations.
	// +optional
	// +listType=atomic
	Waves []WaveStatus `json:"waves,omitempty"`

	// request is the latest call of the subresources promote, abort and retry for this attempt.
	// +optional
	Request *RolloutRequest `json:"request,omitempty"`
}

// RolloutCounts counts destinations. Cordoned ones are left out.
type RolloutCounts struct {
	// total is the number of destinations.
	Total int32 `json:"total"`

	// updated counts those that have been given the revision.
	Updated int32 `json:"updated"`

	// healthy counts the updated ones that are applied and healthy.
	Healthy int32 `json:"healthy"`

	// failed counts the updated ones that have failed, or stayed unhealthy past the timeout.
	Failed int32 `json:"failed"`
}

// WaveStatus describes one wave.
type WaveStatus struct {
	// name is the wave's name.
	Name string `json:"name"`

	// phase is the state of the wave.
	Phase WavePhase `json:"phase"`

	RolloutCounts `json:",inline"`

	// soakUntil is when the soak ends, if the wave stays healthy.
	// +optional
	SoakUntil *metav1.Time `json:"soakUntil,omitempty"`
}

// WavePhase is the state of a wave.
// +enum
type WavePhase string

const (
	// WavePending has not been reached, or was rolled back.
	WavePending WavePhase = "Pending"
	// WavePaused waits for a promotion.
	WavePaused WavePhase = "Paused"
	// WaveProgressing has destinations that are not updated or not healthy yet.
	WaveProgressing WavePhase = "Progressing"
	// WaveSoaking is healthy, and waits for its soak to end.
	WaveSoaking WavePhase = "Soaking"
	// WavePassed is behind the rollout.
	WavePassed WavePhase = "Passed"
	// WaveStopped is the wave at which the rollout was halted or rolled back.
	WaveStopped WavePhase = "Stopped"
)

// RolloutVerb is the name of a subresource that steers a rollout.
// +enum
type RolloutVerb string

const (
	// RolloutPromote starts the wave that waits for a promotion.
	RolloutPromote RolloutVerb = "promote"
	// RolloutAbort rolls back an unfinished rollout, or halts it if no revision has been complete.
	RolloutAbort RolloutVerb = "abort"
	// RolloutRetry resumes a halted rollout, and starts one that was rolled back from its first wave.
	RolloutRetry RolloutVerb = "retry"
)

// RolloutRequest records a call that steers a rollout.
type RolloutRequest struct {
	// verb is the subresource that was called.
	Verb RolloutVerb `json:"verb"`

	// wave is the wave that the rollout had reached.
	// +optional
	Wave string `json:"wave,omitempty"`

	// user is the name of the caller.
	User string `json:"user"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// RolloutAction is posted to the subresources promote, abort and retry of a
// replication. The answer names the attempt and the wave that were acted on.
type RolloutAction struct {
	metav1.TypeMeta `json:",inline"`
	// metadata names the replication.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// id, if set, makes the call fail unless status.rollout.id has this value.
	// +optional
	ID string `json:"id,omitempty"`

	// wave, if set, makes the call fail unless status.rollout.wave has this value.
	// +optional
	Wave string `json:"wave,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// RolloutHistory is the revisions subresource of a replication.
type RolloutHistory struct {
	metav1.TypeMeta `json:",inline"`
	// metadata names the replication.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// revisions are the last ten, and older ones that destinations still have. The oldest is first.
	// +optional
	// +listType=atomic
	Revisions []Revision `json:"revisions,omitempty"`
}

// Revision is one version of what a replication renders from.
type Revision struct {
	// number counts the replication's revisions, from 1.
	Number int64 `json:"number"`

	// created is when its rollout first started.
	Created metav1.Time `json:"created"`

	// phase is the last that its rollout had. If that is Progressing or Paused and
	// there is a later revision, that one took over.
	Phase RolloutPhase `json:"phase"`

	// spec holds the fields of the replication's spec that make up the revision.
	Spec RevisionSpec `json:"spec"`
}

// RevisionSpec is the part of a replication's spec that a rollout stages.
type RevisionSpec struct {
	// resources are the blocks of objects.
	// +listType=atomic
	Resources []ResourceBlock `json:"resources"`

	// scope is that of a GlobalTenantResource, and Namespace for a TenantResource.
	Scope Scope `json:"scope"`

	// tenantSelector is that of a GlobalTenantResource.
	// +optional
	TenantSelector *metav1.LabelSelector `json:"tenantSelector,omitempty"`

	// serviceAccount is the account that the spec named, if any.
	// +optional
	ServiceAccount *managed.ServiceAccountReference `json:"serviceAccount,omitempty"`
}
