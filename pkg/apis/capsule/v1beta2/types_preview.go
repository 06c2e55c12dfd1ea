package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const (
	// DefaultPreviewLimit is how many destinations a page of a preview covers, unless it asks for another number.
	DefaultPreviewLimit = 200
	// MaxPreviewLimit is the most that it may ask for.
	MaxPreviewLimit = 1000
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ReplicationPreview asks what a pass would do with a proposed spec. It is
// posted to the preview subresource of a replication, which need not exist.
// Nothing is stored or changed.
type ReplicationPreview struct {
	metav1.TypeMeta `json:",inline"`
	// metadata names the replication. Its labels and annotations are added to those that are stored.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the proposal. The answer leaves it out, as it may hold Secrets.
	// +optional
	Spec ReplicationPreviewSpec `json:"spec,omitempty,omitzero"`

	// status is one page of the answer. Read-only.
	// +optional
	Status ReplicationPreviewStatus `json:"status,omitempty,omitzero"`
}

// ReplicationPreviewSpec is a proposed spec, and the page that is wanted.
type ReplicationPreviewSpec struct {
	// tenantResource is the proposed spec of a TenantResource.
	// +optional
	TenantResource *TenantResourceSpec `json:"tenantResource,omitempty"`

	// globalTenantResource is the proposed spec of a GlobalTenantResource.
	// +optional
	GlobalTenantResource *GlobalTenantResourceSpec `json:"globalTenantResource,omitempty"`

	// limit is the most destinations to cover. Defaults to 200, and is at most 1000. A page
	// starts no more of them after 10 seconds or 4 MiB. One destination is never split, so it
	// must fit in one request.
	// +optional
	Limit int32 `json:"limit,omitempty"`

	// continue is the status.continue of the previous page.
	// +optional
	Continue string `json:"continue,omitempty"`
}

// ReplicationPreviewStatus is what a pass would do for some of its destinations.
type ReplicationPreviewStatus struct {
	// serviceAccount is the account that the pass would run as.
	// +optional
	ServiceAccount *managed.ServiceAccountReference `json:"serviceAccount,omitempty"`

	// notes concern the whole replication, such as a dependency that it would wait for.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`

	// pruneAllowance is how many objects the pass could delete before maxPrune holds
	// its deletions. Compare it with the targets of all pages that have limited set.
	// It is absent if there is no limit.
	// +optional
	PruneAllowance *int32 `json:"pruneAllowance,omitempty"`

	// targets are the outcomes, destination by destination.
	// +optional
	// +listType=atomic
	Targets []PreviewTarget `json:"targets,omitempty"`

	// done counts the destinations of this page and of those before it.
	// +optional
	Done int32 `json:"done"`

	// total counts all destinations, those that would be cleaned up included.
	// +optional
	Total int32 `json:"total"`

	// continue asks for the next page. The last page has none.
	// +optional
	Continue string `json:"continue,omitempty"`
}

// PreviewAction is what a pass would do to a target.
// +enum
type PreviewAction string

const (
	// PreviewCreate makes an object that is absent.
	PreviewCreate PreviewAction = "Create"
	// PreviewUpdate changes an object that the replication already has.
	PreviewUpdate PreviewAction = "Update"
	// PreviewAdopt starts to manage an object that exists.
	PreviewAdopt PreviewAction = "Adopt"
	// PreviewUnchanged leaves an object that is as it should be.
	PreviewUnchanged PreviewAction = "Unchanged"
	// PreviewSkip leaves an object alone, because of a condition or a cordon.
	PreviewSkip PreviewAction = "Skip"
	// PreviewDelete deletes an object.
	PreviewDelete PreviewAction = "Delete"
	// PreviewRelease takes the replication's fields off an object that stays.
	PreviewRelease PreviewAction = "Release"
	// PreviewOrphan stops managing an object, and leaves its content.
	PreviewOrphan PreviewAction = "Orphan"
	// PreviewFail is a target, or a whole destination, that would fail.
	PreviewFail PreviewAction = "Fail"
)

// PreviewTarget is the outcome for one object. If it has no kind, it is the
// outcome for a whole destination.
type PreviewTarget struct {
	// action is what would happen. Create, Update and Adopt write the object. Unchanged
	// changes nothing. Skip leaves it alone, because its condition is false or its destination
	// is cordoned. Delete deletes it, Release takes the replication's fields off it, and
	// Orphan leaves it unmanaged. Fail means that it would fail. A target with no kind stands
	// for a whole destination.
	Action PreviewAction `json:"action"`

	// apiVersion is the object's group and version.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// namespace is the object's namespace, or else that of the destination.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`

	// clusterScoped is true if the object lives in no namespace.
	// +optional
	ClusterScoped bool `json:"clusterScoped,omitempty"`

	// limited is true for a deletion that counts against maxPrune.
	// +optional
	Limited bool `json:"limited,omitempty"`

	// tenant is the Tenant of the destination.
	// +optional
	Tenant string `json:"tenant,omitempty"`

	// wave is the wave of the destination, if the spec has a rollout.
	// +optional
	Wave string `json:"wave,omitempty"`

	// origin is the part of the spec that produces the object, or produced it.
	// +optional
	Origin string `json:"origin,omitempty"`

	// message is the cause of a failure or a skip. For a write, it tells of a recreation or a
	// change of protection.
	// +optional
	Message string `json:"message,omitempty"`

	// unchecked is true if the cluster could not try the write. The message says why.
	// +optional
	Unchecked bool `json:"unchecked,omitempty"`

	// diff holds the hunks of a unified diff of the object's YAML, cut at 64 KiB.
	// Values that may come from a Secret are hidden.
	// +optional
	Diff string `json:"diff,omitempty"`
}
