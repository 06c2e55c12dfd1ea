package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// ReplicationSpec is the part of the spec that both replication kinds share.
type ReplicationSpec struct {
	// resources are the blocks of objects to keep in place, applied in order.
	// The list may be empty, and holds at most 256 blocks.
	// +required
	// +listType=atomic
	Resources []ResourceBlock `json:"resources"`

	// resyncPeriod is the time between passes when nothing is seen to change,
	// such as 90s or 1h. 0s turns these passes off, and one that could find
	// nothing is left out. Defaults to 60s.
	// +optional
	ResyncPeriod managed.Duration `json:"resyncPeriod,omitempty"`

	// cordoned pauses the replication: nothing is applied or cleaned up,
	// unless it is deleted. Defaults to false.
	// +optional
	Cordoned bool `json:"cordoned"`

	// dependsOn names up to 64 other replications of the same kind and
	// namespace. Nothing is applied or cleaned up until all are Ready.
	// +optional
	// +listType=atomic
	DependsOn []managed.LocalReference `json:"dependsOn,omitempty"`

	// maxPrune is how many objects may be deleted within ten minutes: a number,
	// or a percentage of the replication's objects such as 10%. If more would be,
	// the deletions wait for confirmation. It never holds up the deletion of the
	// replication itself. Defaults to the server's --default-max-prune, and to no
	// limit without that.
	// +optional
	MaxPrune *intstr.IntOrString `json:"maxPrune,omitempty"`

	// health has the objects judged once they are applied, even if it is empty.
	// The condition Healthy then sums them up.
	// +optional
	Health *Health `json:"health,omitempty"`

	// rollout brings changes of the spec to the destinations in waves. It implies health.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`

	// settings seed the policy of blocks that have none. They are deprecated
	// in favour of resources[].policy.
	// +optional
	Settings ReplicationSettings `json:"settings"`

	// pruningOnDelete seeds the policy of blocks that have none: true gives
	// deletion Remove, false gives Orphan. Defaults to true. It is deprecated
	// in favour of resources[].policy.deletion.
	// +optional
	PruningOnDelete *bool `json:"pruningOnDelete,omitempty"`
}

// ReplicationSettings are the forerunners of a block's policy.
type ReplicationSettings struct {
	// adopt gives blocks without a policy the creation policy Merge. Defaults to false.
	// +optional
	Adopt bool `json:"adopt"`

	// force gives blocks without a policy force: true. Defaults to false.
	// +optional
	Force bool `json:"force"`
}

// ResourceBlock is a set of objects with one policy and one choice of
// namespaces. Each of its lists holds at most 1024 entries.
type ResourceBlock struct {
	// policy governs every object of the block. If it is left out, it is
	// filled in from settings and pruningOnDelete.
	// +optional
	Policy *managed.Policy `json:"policy,omitempty"`

	// namespaceSelector picks the destination namespaces by label. Without it,
	// every namespace of the Tenant is one. Scope AnyNamespace requires it;
	// scopes Tenant and None ignore it.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// namespacedItems are existing objects to copy into each destination. Scopes Tenant and
	// None ignore them. Each entry names one namespaced kind. In a GlobalTenantResource, an
	// entry with a name also needs a namespace.
	// +optional
	// +listType=atomic
	NamespacedItems []NamespacedItem `json:"namespacedItems,omitempty"`

	// rawItems are whole objects, each with apiVersion, kind and metadata.name.
	// The tags {{tenant.name}} and {{namespace}} are expanded in keys and strings.
	// +optional
	// +listType=atomic
	RawItems []runtime.RawExtension `json:"rawItems,omitempty"`

	// literal leaves the tags in rawItems as they are written. Defaults to false.
	// +optional
	Literal bool `json:"literal,omitempty"`

	// generators are Go templates that print objects.
	// +optional
	// +listType=atomic
	Generators []Generator `json:"generators,omitempty"`

	// context loads objects for this block's generators to read.
	// +optional
	Context *managed.Context `json:"context,omitempty"`

	// additionalMetadata is put on every object of the block, over what the
	// object already has.
	// +optional
	AdditionalMetadata *AdditionalMetadata `json:"additionalMetadata,omitempty"`
}

// NamespacedItem selects namespaced objects to copy.
type NamespacedItem struct {
	managed.Reference `json:",inline"`

	// as gives the copy another name, kind or set of keys than its source.
	// +optional
	As *Reshape `json:"as,omitempty"`
}

// Reshape describes how a copy differs from its source.
type Reshape struct {
	// name is the name of the copy. Defaults to that of the source.
	// +optional
	Name string `json:"name,omitempty"`

	// kind turns a Secret into a ConfigMap, or a ConfigMap into a Secret.
	// +optional
	Kind string `json:"kind,omitempty"`

	// keys maps keys of a source Secret or ConfigMap to keys of the copy. Other keys are
	// dropped, and a missing one is an error. It is required to turn a Secret into a
	// ConfigMap. A Secret that loses a key which its type needs becomes Opaque.
	// +optional
	Keys map[string]string `json:"keys,omitempty"`
}

// MissingKey says what a template prints for a key that does not exist.
// +enum
type MissingKey string

const (
	// MissingKeyZero prints nothing.
	MissingKeyZero MissingKey = "zero"
	// MissingKeyInvalid prints "<no value>".
	MissingKeyInvalid MissingKey = "invalid"
	// MissingKeyError fails the render.
	MissingKeyError MissingKey = "error"
)

// Generator produces objects from a template.
type Generator struct {
	// template is a Go template that prints YAML or JSON documents. It can read
	// $.tenant, $.namespace, $.replications and the block's context.
	// +optional
	Template string `json:"template,omitempty"`

	// missingKey decides what a missing key prints: nothing (zero), "<no value>"
	// (invalid), or whether it fails the render (error). Defaults to zero.
	// +optional
	MissingKey MissingKey `json:"missingKey,omitempty"`
}

// AdditionalMetadata is metadata for produced objects. The tags {{tenant.name}}
// and {{namespace}} are expanded in keys and values.
type AdditionalMetadata struct {
	// labels are added to each object.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are added to each object.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ReplicationStatus is the observed state of either replication kind.
type ReplicationStatus struct {
	// observedGeneration is the generation that the last finished pass saw.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// serviceAccount is the account as which objects are read and written.
	// +optional
	ServiceAccount *managed.ServiceAccountReference `json:"serviceAccount,omitempty"`

	// authority is what its author's rights were checked for when the replication
	// was last written. The server sets it. If the replication would now run in
	// another Tenant or as another account, it waits until it is applied again.
	// +optional
	Authority *ReplicationAuthority `json:"authority,omitempty"`

	// selectedTenants are the sorted names of the Tenants that a
	// GlobalTenantResource selects. A TenantResource has none.
	// +optional
	// +listType=atomic
	SelectedTenants []string `json:"selectedTenants,omitempty"`

	// size is the number of items, including failed and skipped ones.
	// +optional
	Size int32 `json:"size"`

	// processedItems lists every item while there are at most 1000. Beyond that it holds the
	// first 100 that have failed or are not healthy. The items subresource always has them
	// all.
	// +optional
	// +listType=atomic
	ProcessedItems []managed.ProcessedItem `json:"processedItems,omitempty"`

	// truncated is true if processedItems is incomplete.
	// +optional
	Truncated bool `json:"truncated,omitempty"`

	// maxPrune is the limit in force: that of the spec, or the server's default.
	// +optional
	MaxPrune *intstr.IntOrString `json:"maxPrune,omitempty"`

	// heldPrune is set while deletions wait because there are more than maxPrune.
	// +optional
	HeldPrune *HeldPrune `json:"heldPrune,omitempty"`

	// recentPrunes are the deletions that count against maxPrune at present.
	// +optional
	// +listType=atomic
	RecentPrunes []RecentPrune `json:"recentPrunes,omitempty"`

	// rollout describes the latest rollout, if the spec has one.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty"`

	// conditions are Ready and Cordoned, and Healthy if the spec has health or rollout.
	// Reconciling and Stalled are for kstatus, and are present only while they are True.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// ReplicationAuthority is what the author of a replication was allowed to use.
type ReplicationAuthority struct {
	// tenant is the Tenant of a TenantResource. If its namespace was in none, it
	// is the first that the namespace joins.
	// +optional
	Tenant string `json:"tenant,omitempty"`

	// tenantUID tells that Tenant from a later one with the same name.
	// +optional
	TenantUID types.UID `json:"tenantUID,omitempty"`

	// defaultAccount is set if the spec names no account. It is the username of
	// the server's default, "executor" for the Tenant's executor, or "*" if the
	// author may impersonate every ServiceAccount.
	// +optional
	DefaultAccount string `json:"defaultAccount,omitempty"`
}

const (
	// ReasonPruneHeld goes with Ready=False while deletions wait for confirmation.
	ReasonPruneHeld = "PruneHeld"
	// ConfirmPruneAnnotation lets held deletions go ahead if its value is status.heldPrune.id.
	ConfirmPruneAnnotation = "tenure.dev/confirm-prune"
)

// HeldPrune describes deletions that wait for confirmation. The items subresource lists them.
type HeldPrune struct {
	// id stands for exactly these objects. Put it in the annotation
	// tenure.dev/confirm-prune to have them deleted.
	ID string `json:"id"`

	// count is the number of objects that would be deleted.
	Count int32 `json:"count"`

	// of is the number of objects that the replication had before. A percentage refers to it.
	Of int32 `json:"of"`
}

// RecentPrune counts the deletions of about a minute.
type RecentPrune struct {
	// time is when the last of them was allowed.
	Time metav1.Time `json:"time"`

	// count is the number of objects.
	Count int32 `json:"count"`
}
