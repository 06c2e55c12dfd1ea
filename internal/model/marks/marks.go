// Package marks names the labels and annotations by which the engine tracks
// and protects its targets. The engine writes them, and the protection policy
// reads them.
package marks

import (
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// Family is a class of parents. Parents of one family share what any of them created.
type Family string

// The families.
const (
	Replications Family = "resources"
	Permits      Family = "resource-permit"
	Tenants      Family = "tenant"

	// LegacyReplications is Capsule's other spelling of Replications. It is written only when a copy goes back to Capsule.
	LegacyReplications Family = "replications"
)

// Tracking labels.
const (
	// CreatedBy holds the family that created the target, while it has a claim.
	CreatedBy = "projectcapsule.dev/created-by"
	// ManagedBy holds the family with the earliest claim.
	ManagedBy = "projectcapsule.dev/managed-by"
	// ProtectedBy holds the family with the earliest protecting claim.
	ProtectedBy = "projectcapsule.dev/protected-by"
	// ReplicationProtection is "true" while a replication protects the target.
	ReplicationProtection = "protection.projectcapsule.dev/replications"
	// PermitProtection is "true" while a permit protects the target.
	PermitProtection = "protection.projectcapsule.dev/resource-permit"
	// LegacyCreatedBy, with any value, means that a replication created the target.
	LegacyCreatedBy = "capsule.clastix.io/resources"

	// AppManagedBy is a mark only while it holds PermitController. Otherwise it is content.
	AppManagedBy     = "app.kubernetes.io/managed-by"
	PermitController = "resource-permit-controller"
)

// Tracking annotations.
const (
	// Target holds TargetValue of the object that the marks were made for.
	// Marks on any other object mean nothing.
	Target = "tenure.dev/target"
	// Protector names the parent that protects the target, as "Kind name" or
	// "Kind namespace/name". A global parent comes before a namespaced one.
	Protector = "tenure.dev/protector"
	// Writers lists, separated by commas, the usernames that protection admits.
	Writers = "tenure.dev/writers"
	// PermitAccount holds the username of the earliest protecting permit's account.
	PermitAccount = "projectcapsule.dev/resourcepermit-service-account"
	// ActiveUntil holds the latest end among the permits, unless one has none.
	ActiveUntil = "projectcapsule.dev/active-until"
)

// EngineExtra is the user extra that the engine's impersonated requests carry.
const EngineExtra = "tenure.dev/engine"

// PermitCleanup is the value of EngineExtra while an ended permit is cleaned up, which no freeze may hold up.
const PermitCleanup = "permit-cleanup"

const permitFor = "permit-for:"

// PermitGrant is the value of EngineExtra while a permit's objects are applied. It names the permit's requestor.
func PermitGrant(requestor string) string { return permitFor + url.QueryEscape(requestor) }

// PermitRequestor returns the requestor that PermitGrant put in a user's extras, if any.
func PermitRequestor(extra map[string][]string) string {
	for _, value := range extra[EngineExtra] {
		if escaped, ok := strings.CutPrefix(value, permitFor); ok {
			requestor, _ := url.QueryUnescape(escaped) // What is malformed names nobody.
			return requestor
		}
	}
	return ""
}

// WindowManagerPrefix starts the name of every field manager that a change window patches as.
const WindowManagerPrefix = "change-window-"

// WindowRestore is a second value of a window's execution extra, beside its UID, while it restores an object. No freeze may refuse that.
const WindowRestore = "restore"

// Labels and Annotations list the keys that are always marks.
var (
	Labels      = []string{CreatedBy, ManagedBy, ProtectedBy, ReplicationProtection, PermitProtection, LegacyCreatedBy}
	Annotations = []string{Target, Protector, Writers, PermitAccount, ActiveUntil}
)

// IsLabel reports whether a label is a mark.
func IsLabel(key, value string) bool {
	return slices.Contains(Labels, key) || key == AppManagedBy && value == PermitController
}

// IsAnnotation reports whether an annotation is a mark.
func IsAnnotation(key string) bool {
	return slices.Contains(Annotations, key)
}

// TargetValue is "group/kind/namespace/name", with empty parts left empty. The server's own kinds have
// Capsule's group in it, so that the value stays right when an API changes its name.
func TargetValue(kind schema.GroupKind, namespace, name string) string {
	kind = names.CapsuleKind(kind.WithVersion(tenure.SchemeGroupVersion.Version)).GroupKind()
	return kind.Group + "/" + kind.Kind + "/" + namespace + "/" + name
}

// FamilyOf reads the value of a label that holds a family.
func FamilyOf(value string) Family {
	if Family(value) == LegacyReplications {
		return Replications
	}
	return Family(value)
}
