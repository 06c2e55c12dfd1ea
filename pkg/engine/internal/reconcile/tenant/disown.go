package tenant

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
)

// disownAll runs before any other work, because the garbage collector may be about to act on the references.
func (r *Reconciler) disownAll(ctx context.Context) {
	ctx = fair.NewContext(ctx, fair.Share{Owner: owner})
	names := r.Directory.NamespaceNames()
	workqueue.ParallelizeUntil(ctx, r.Concurrency, len(names), func(i int) {
		if r.disown(ctx, r.Directory.Namespace(names[i])) != nil {
			// The namespace's sync tries again, and reports the error.
			r.changed.Add(names[i])
		}
	})
}

// disown takes the owner references to Tenure's kinds off a namespace, which may be nil.
func (r *Reconciler) disown(ctx context.Context, namespace *corev1.Namespace) error {
	own := ownkinds.All
	if r.OwnKinds != nil {
		own = r.OwnKinds()
	}
	if namespace == nil || namespace.DeletionTimestamp != nil || !slices.ContainsFunc(namespace.OwnerReferences, own.IsOwner) {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(namespace.OwnerReferences), own.IsOwner)
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": namespace.ResourceVersion, "ownerReferences": kept}})
	if err == nil {
		_, err = r.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).
			Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: labelManager})
	}
	// After a conflict, the watch brings the newer namespace and queues it.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("remove owner references from namespace %s: %w", namespace.Name, err)
}
