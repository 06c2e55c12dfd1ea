package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// Annotations that hold what a move has changed in a spec, for as long as the move lasts.
const (
	// wasCordoned is on the new replication, which is cordoned until the old one has gone.
	wasCordoned = "tenure.dev/was-cordoned"
	// wasPruning is on Capsule's replication, once pruningOnDelete has been turned off.
	wasPruning = "tenure.dev/was-pruning-on-delete"
)

// fromCapsule returns the replication that takes the place of one of Capsule's, and takes over its copies.
func fromCapsule(theirs *unstructured.Unstructured, gv schema.GroupVersion) *unstructured.Unstructured {
	ours := successor(theirs, gv)
	if was, err := strconv.ParseBool(theirs.GetAnnotations()[wasPruning]); err == nil {
		specOf(ours)["pruningOnDelete"] = was
	}
	ours.SetAnnotations(labels.Merge(ours.GetAnnotations(), labels.Set{marks.FromCapsule: "true"}))
	return ours
}

// toCapsule returns the replication of Capsule's that does what one of ours does. Capsule has one policy for
// all blocks, so that is refused if it differs. Capsule's own schema finds the other fields that it lacks.
func toCapsule(ours *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	theirs := successor(ours, capsule.SchemeGroupVersion)
	spec := specOf(theirs)
	blocks, _ := spec["resources"].([]any)
	var first *managed.Policy
	var lacking []string
	for i, block := range blocks {
		block, _ := block.(map[string]any)
		written, _ := block["policy"].(map[string]any)
		var policy managed.Policy
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(written, &policy); err != nil {
			return nil, fmt.Errorf("read spec.resources[%d].policy: %w", i, err)
		}
		if policy.Default(); first == nil {
			first = &policy
		}
		shared := map[string]bool{
			"creation": policy.Creation == first.Creation, "force": policy.Force == first.Force,
			"deletion": policy.Deletion == first.Deletion, "protect": policy.Protects(),
		}
		for _, field := range slices.Sorted(maps.Keys(written)) {
			if !shared[field] {
				lacking = append(lacking, fmt.Sprintf("spec.resources[%d].policy.%s", i, field))
			}
		}
		delete(block, "policy")
	}
	if first != nil {
		spec["settings"] = map[string]any{"adopt": first.Creation == managed.CreationMerge, "force": first.Force}
		spec["pruningOnDelete"] = first.Deletion == managed.DeletionRemove
	}
	if len(lacking) > 0 {
		return theirs, fmt.Errorf("there is no place in Capsule for %s: it has one creation, force and deletion for all blocks, "+
			"and protects all that it creates", strings.Join(lacking, ", "))
	}
	return theirs, nil
}

// successor copies the name, labels, annotations and spec of a replication.
func successor(old *unstructured.Unstructured, gv schema.GroupVersion) *unstructured.Unstructured {
	next := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSON(specOf(old))}}
	next.SetGroupVersionKind(gv.WithKind(old.GetKind()))
	next.SetNamespace(old.GetNamespace())
	next.SetName(old.GetName())
	next.SetLabels(old.GetLabels())
	next.SetAnnotations(old.GetAnnotations())
	dropped := []string{wasPruning, wasCordoned, marks.FromCapsule, marks.ToCapsule}
	if gv != old.GroupVersionKind().GroupVersion() {
		// A tool that tracks the old replication would prune the new one, and with it every copy.
		replica.DropIncidental(next)
		dropped = append(dropped, corev1.LastAppliedConfigAnnotation)
	}
	for _, key := range dropped {
		unstructured.RemoveNestedField(next.Object, "metadata", "annotations", key)
	}
	return next
}

// specOf returns the spec itself, not a copy.
func specOf(replication *unstructured.Unstructured) map[string]any {
	spec, _ := replication.Object["spec"].(map[string]any)
	if spec == nil {
		spec = map[string]any{}
		replication.Object["spec"] = spec
	}
	return spec
}

// statusOf reads the status of a replication, which has the same form in Capsule and in Tenure.
func statusOf(replication *unstructured.Unstructured) (status capsule.ReplicationStatus) {
	written, _ := replication.Object["status"].(map[string]any)
	// A status that cannot be read says nothing, so the replication does not count as Ready.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(written, &status)
	return status
}

// copiesIn lists the objects that a replication has written. When an apply fails, Capsule forgets
// the time of the last one, but not that it created the object.
func copiesIn(replication *unstructured.Unstructured) []managed.ProcessedItem {
	return slices.DeleteFunc(statusOf(replication).ProcessedItems, func(item managed.ProcessedItem) bool {
		return item.Status.LastApply.IsZero() && item.Failed() && !item.Status.Created
	})
}
