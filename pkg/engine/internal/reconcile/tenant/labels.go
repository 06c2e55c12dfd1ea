package tenant

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// labelManager is the field manager of the labels that are set on a Tenant's namespaces.
const labelManager = "tenure.dev/tenancy"

// syncLabels gives a namespace its member and cordon labels and the metadata and marks of its Tenant, in one
// write. tenant is nil if the namespace belongs to no Tenant.
func (r *Reconciler) syncLabels(ctx context.Context, namespace *corev1.Namespace, tenant *capsule.Tenant) error {
	namespaces := r.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	wanted, specErr := tenantspec.NamespaceMetadata(r.withClasses(tenant), &namespace.ObjectMeta, r.RulesOnlyWarn)
	changes, annotations := mergePatch(namespace.Labels, wanted.Labels), mergePatch(namespace.Annotations, wanted.Annotations)
	maps.Copy(changes, memberLabelChanges(namespace, tenant))
	cordoned, labelled := tenant != nil && tenant.Spec.Cordoned, namespace.Labels[capsule.CordonedLabel] == "true"
	if cordoned && !labelled {
		changes[capsule.CordonedLabel] = new("true")
	}
	if labelled && !cordoned {
		// The informer's cache has no managedFields, so read them from the API server.
		live, err := namespaces.Get(ctx, namespace.Name, metav1.GetOptions{})
		if err != nil {
			return labelError(namespace, err)
		}
		if onlyWeCordoned(live.ManagedFields) {
			changes[capsule.CordonedLabel] = nil
		}
	}
	if len(changes)+len(annotations) == 0 {
		return specErr
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": namespace.ResourceVersion, "labels": changes, "annotations": annotations,
	}})
	if err == nil {
		_, err = namespaces.Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: labelManager})
	}
	return cmp.Or(labelError(namespace, err), specErr)
}

// mergePatch maps each key that must change to its value, or to nil if it must go.
func mergePatch(have, want map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range have {
		if _, stays := want[key]; !stays {
			changes[key] = nil
		}
	}
	for key, value := range want {
		if current, found := have[key]; !found || current != value {
			changes[key] = &value
		}
	}
	return changes
}

func labelError(namespace *corev1.Namespace, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("label namespace %s: %w", namespace.Name, err)
}

// memberLabelChanges maps each label that must change to its value, or to nil if it must go.
func memberLabelChanges(namespace *corev1.Namespace, tenant *capsule.Tenant) map[string]*string {
	changes, labels := map[string]*string{}, namespace.Labels
	if tenant == nil {
		// We always set both labels. If only one is there, somebody else set it and it stays.
		if labels[capsule.MemberLabel] != "" && labels[capsule.MemberNameLabel] == namespace.Name {
			changes[capsule.MemberLabel], changes[capsule.MemberNameLabel] = nil, nil
		}
		return changes
	}
	for key, value := range map[string]string{capsule.MemberLabel: tenant.Name, capsule.MemberNameLabel: namespace.Name} {
		if labels[key] != value {
			changes[key] = &value
		}
	}
	return changes
}

// onlyWeCordoned reports whether we are the only field manager of the cordon label. A label that somebody set by
// hand must stay when the Tenant is uncordoned.
func onlyWeCordoned(managers []metav1.ManagedFieldsEntry) bool {
	ours := false
	for _, entry := range managers {
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+capsule.CordonedLabel+`"`)) {
			continue
		}
		if entry.Manager != labelManager {
			return false
		}
		ours = true
	}
	return ours
}
