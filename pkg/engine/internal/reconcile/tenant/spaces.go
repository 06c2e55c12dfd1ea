package tenant

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/text"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/conditions"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// These keep status.spaces to a few hundred KiB, however large the Tenant is.
const (
	maxSpaces             = 500
	maxSpaceMessageBytes  = 256
	maxSpaceMetadataBytes = 128 << 10
	// entryOverhead is what JSON adds to a key and its value.
	entryOverhead = len(`"":"",`)

	reasonTerminating = "Terminating"
)

// spaces describes the Tenant's members, whose names are sorted. If there are too many, it prefers those that fail.
func (r *Reconciler) spaces(tenant *capsule.Tenant, members []string) (spaces []capsule.Space) {
	failures := r.members.failuresOf(tenant.Name)
	if len(members) > maxSpaces {
		var failing, others []string
		for _, name := range members {
			if failures[name] != "" {
				failing = append(failing, name)
			} else {
				others = append(others, name)
			}
		}
		members = append(failing, others...)[:maxSpaces]
		slices.Sort(members)
	}
	before := map[types.UID][]metav1.Condition{}
	for _, space := range tenant.Status.Spaces {
		before[space.UID] = space.Conditions
	}
	now, room := r.Clock.Now(), maxSpaceMetadataBytes
	for _, name := range members {
		namespace := r.Directory.Namespace(name)
		if namespace == nil {
			continue
		}
		space := capsule.Space{Name: name, UID: namespace.UID, Conditions: slices.Clone(before[namespace.UID])}
		ready := r.spaceReady(tenant, namespace, failures[name], space.Conditions)
		conditions.Set(&space.Conditions, 0, now, ready, conditions.Cordoned(namespace.Labels[capsule.CordonedLabel] == "true"))
		kept := tenantspec.Kept(&namespace.ObjectMeta)
		if size := metadataBytes(kept); size > 0 && size <= room && !r.RulesOnlyWarn {
			space.Metadata, room = &kept, room-size
		}
		spaces = append(spaces, space)
	}
	return spaces
}

// spaceReady leaves the stored condition as it is until the namespace has been synced, so a restart changes nothing.
func (r *Reconciler) spaceReady(tenant *capsule.Tenant, namespace *corev1.Namespace, failure string, stored []metav1.Condition) metav1.Condition {
	if namespace.DeletionTimestamp != nil {
		return metav1.Condition{Type: managed.ConditionReady, Status: metav1.ConditionFalse, Reason: reasonTerminating, Message: "is being deleted"}
	}
	if tried, ok := r.members.tried.Load(namespace.Name); failure != "" || ok && tried.(specVersion).uid == tenant.UID {
		return conditions.Ready(text.Truncate(failure, maxSpaceMessageBytes))
	}
	return *cmp.Or(meta.FindStatusCondition(stored, managed.ConditionReady),
		&metav1.Condition{Type: managed.ConditionReady, Status: metav1.ConditionUnknown, Reason: managed.ReasonReconciling, Message: "not synced yet"})
}

func metadataBytes(m capsule.AdditionalMetadata) (size int) {
	for _, entries := range []map[string]string{m.Labels, m.Annotations} {
		for key, value := range entries {
			size += len(key) + len(value) + entryOverhead
		}
	}
	return size
}

// failuresOf returns the error message of each of the Tenant's failing namespaces.
func (m *members) failuresOf(tenant string) map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.failures[tenant])
}
