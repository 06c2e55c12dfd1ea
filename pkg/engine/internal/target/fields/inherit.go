package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
)

var (
	legacyLabel = fieldpath.MakePathOrDie("metadata", "labels", marks.LegacyCreatedBy)
	tenantLabel = fieldpath.MakePathOrDie("metadata", "labels", capsule.TenantLabel)
	// notInherited is left to nobody, so that it stays. Others may select by the label. The rest is never in a
	// replication's content, so it comes from another controller that is also called "manager".
	notInherited = fieldpath.NewSet(tenantLabel, fieldpath.MakePathOrDie("metadata", "finalizers"),
		fieldpath.MakePathOrDie("metadata", "ownerReferences"), fieldpath.MakePathOrDie("status"))
)

// IsLegacyUpdate reports whether Capsule 0.12 made an entry. Many controllers are called "manager", so
// it is known by the labels that it set. Later versions of Capsule remove only the first of them.
func IsLegacyUpdate(entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager != "manager" || entry.Operation != metav1.ManagedFieldsOperationUpdate || entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	owned := Paths(entry.FieldsV1.GetRawBytes())
	return owned.Has(legacyLabel) || owned.Has(tenantLabel)
}

// InheritLegacy gives a manager what Capsule 0.12 wrote by Update, as if it had applied that.
func InheritLegacy(entries []metav1.ManagedFieldsEntry, manager string) []metav1.ManagedFieldsEntry {
	if !slices.ContainsFunc(entries, IsLegacyUpdate) {
		return entries
	}
	var heir metav1.ManagedFieldsEntry
	var rest []metav1.ManagedFieldsEntry
	owned := &fieldpath.Set{}
	for _, entry := range entries {
		switch {
		case IsLegacyUpdate(entry):
			heir, owned = entry, owned.Union(Paths(entry.FieldsV1.GetRawBytes()).RecursiveDifference(notInherited))
		case entry.Manager == manager && watch.IsApply(entry):
			owned = owned.Union(OwnedBy([]metav1.ManagedFieldsEntry{entry}, manager))
		default:
			rest = append(rest, entry)
		}
	}
	// A set that was decoded encodes.
	encoded, _ := owned.ToJSON()
	heir.Manager, heir.Operation, heir.FieldsV1 = manager, metav1.ManagedFieldsOperationApply, metav1.NewFieldsV1(string(encoded))
	return append(rest, heir)
}
