package watch

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

// Object is all that the engine's decisions need to know of a live target.
type Object struct {
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Created         time.Time
	Deleting        bool
	Marks           marks.Set
	// OwnedByParent is set if Capsule left an owner reference to a GlobalTenantResource.
	OwnedByParent bool
	// Managers holds the engine's own field managers.
	Managers []Manager
}

// Manager is a field manager and a hash of the content fields that it owns.
type Manager struct {
	Name   string
	Fields string
}

// Summarize reduces an object's metadata to an Object.
func Summarize(object metav1.Object) *Object {
	summary := &Object{
		UID:             object.GetUID(),
		ResourceVersion: object.GetResourceVersion(),
		Generation:      object.GetGeneration(),
		Created:         object.GetCreationTimestamp().Time,
		Deleting:        object.GetDeletionTimestamp() != nil,
		Marks:           marks.Read(object.GetLabels(), object.GetAnnotations()),
		OwnedByParent:   slices.ContainsFunc(object.GetOwnerReferences(), IsParentReference),
	}
	for _, entry := range object.GetManagedFields() {
		if IsApply(entry) && marks.ManagerFamily(entry.Manager) != "" {
			summary.Managers = append(summary.Managers, Manager{Name: entry.Manager, Fields: hashFields(entry.FieldsV1)})
		}
	}
	return summary
}

// IsApply reports whether a managedFields entry is from a server-side apply to the object itself, not to a subresource.
func IsApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// IsParentReference reports whether an owner is a GlobalTenantResource.
func IsParentReference(owner metav1.OwnerReference) bool {
	return owner.Kind == "GlobalTenantResource" && strings.HasPrefix(owner.APIVersion, "capsule.clastix.io/")
}

// Fields is the hash of what a manager owns, or empty if it is not on the object.
func (o *Object) Fields(manager string) string {
	for _, m := range o.Managers {
		if m.Name == manager {
			return m.Fields
		}
	}
	return ""
}

// fieldHashes caches hashFields. The copies of one object have the same field set, so it is decoded only once.
var fieldHashes = lru.New(1024)

func hashFields(fields *metav1.FieldsV1) string {
	var raw []byte
	if fields != nil {
		raw = fields.GetRawBytes()
	}
	key := sha256.Sum256(raw)
	if hash, ok := fieldHashes.Get(key); ok {
		return hash.(string)
	}
	hash := hashWithoutMarks(raw)
	fieldHashes.Add(key, hash)
	return hash
}

// hashWithoutMarks hashes a field set without our own labels and annotations. Those
// move between field managers as claims come and go, which is no change of content.
func hashWithoutMarks(raw []byte) string {
	var set map[string]json.RawMessage
	if json.Unmarshal(raw, &set) != nil {
		return Hash(raw)
	}
	metadata := map[string]map[string]json.RawMessage{}
	if owned, ok := set["f:metadata"]; ok && json.Unmarshal(owned, &metadata) != nil {
		return Hash(raw)
	}
	for section, keys := range map[string][]string{"f:labels": marks.Labels, "f:annotations": marks.Annotations} {
		for _, key := range keys {
			delete(metadata[section], "f:"+key)
		}
		if len(metadata[section]) == 0 {
			delete(metadata, section)
		}
	}
	delete(set, "f:metadata")
	// Both were just decoded, so they encode.
	rest, _ := json.Marshal([]any{set, metadata})
	return Hash(rest)
}

// Hash is the short digest that the ledger stores.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}
