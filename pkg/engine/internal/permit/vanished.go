package permit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/events"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// syncVanished ends the grants that no stored permit accounts for. Those of a
// permit that went with its finalizer stripped end now: nobody means to leave
// access behind by that. Those that a lost store forgot run to their end.
func (r *Reconciler) syncVanished(ctx context.Context, parent ledger.Parent) error {
	var vaultErr error
	switch permit := r.cached(key{Namespace: parent.Namespace, Name: parent.Name}); {
	case permit == nil || permit.UID != parent.UID:
		vaultErr = r.vault.delete(ctx, parent.UID)
	case permit.Status.Active != nil:
		// It came back from an older backup and was activated again, so it ends by itself.
		return nil
	}
	entries := r.Applier.Ledger.OfParent(parent.UID)
	if i := slices.IndexFunc(entries, func(entry *ledger.Entry) bool { return entry.Recovered }); i >= 0 {
		if left := entries[i].Until.Sub(r.Applier.Clock.Now()); left > 0 {
			r.vanished.AddAfter(parent, min(left, maxSleep))
			return vaultErr
		}
	}
	if i := slices.IndexFunc(entries, (*ledger.Entry).Claims); i >= 0 {
		r.takeBack(ctx, apply.Parent{Parent: parent, Identity: entries[i].Identity})
	}
	grants := func(entry *ledger.Entry) bool {
		return apply.IsBinding(entry.Target) && entry.Created && !entry.Policy.Orphan
	}
	if ctx.Err() != nil || slices.ContainsFunc(r.Applier.Ledger.OfParent(parent.UID), grants) {
		return tryAgain(nil)
	}
	if len(entries) > 0 {
		r.Applier.Ledger.Forget(parent.UID)
	}
	return errors.Join(vaultErr, r.receipts.delete(ctx, parent.UID))
}

// searchVanished does not give up, as what it has not found may be a binding.
func (r *Reconciler) searchVanished(ctx context.Context) {
	for failures := 1; ; failures++ {
		err := r.findVanished(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		klog.FromContext(ctx).Error(err, "What is left of deleted permits could not be searched for")
		select {
		case <-ctx.Done():
			return
		case <-r.Applier.Clock.After(loop.Backoff(failures)):
		}
	}
}

// findVanished looks for what is left of permits that went while no engine ran, or with the store.
func (r *Reconciler) findVanished(ctx context.Context) error {
	left := map[types.UID]ledger.Parent{}
	scope := watch.Scope{Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Namespace: r.ServerNamespace, Selector: vaultLabel}
	_, err := r.Applier.Cluster.List(ctx, scope, func(secret *metav1.PartialObjectMetadata) {
		uid := types.UID(secret.Labels[vaultLabel])
		left[uid] = ledger.Parent{UID: uid}
	})
	kept, receiptErr := r.receipts.list(ctx)
	err = errors.Join(err, receiptErr)
	for _, parent := range r.Applier.Ledger.Parents() {
		if parent.Family == marks.Permits {
			left[parent.UID] = parent
		}
	}
	if len(left) == 0 && len(kept) == 0 {
		return err
	}
	// Listed last, so that it has every permit that the others can belong to.
	permits, listErr := r.Client.ResourcePermits(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if listErr != nil {
		return errors.Join(err, listErr)
	}
	activated := map[types.UID]bool{}
	for _, permit := range permits.Items {
		delete(left, permit.UID)
		activated[permit.UID] = permit.Status.Active != nil
	}
	// Every claim is back before any ends, as permits may share an object.
	for _, receipt := range kept {
		if !activated[receipt.Permit.UID] {
			r.recoverGrants(ctx, receipt)
			left[receipt.Permit.UID] = receipt.Permit
		}
	}
	for _, parent := range left {
		r.vanished.Add(parent)
	}
	return err
}

// recoverGrants puts a receipt's claims back into a ledger that has none of that permit.
func (r *Reconciler) recoverGrants(ctx context.Context, receipt receipt) {
	if slices.ContainsFunc(r.Applier.Ledger.OfParent(receipt.Permit.UID), (*ledger.Entry).Claims) {
		return
	}
	r.Applier.Ledger.Replace(nil, receipt.entries()...)
	until := receipt.Until.Format(time.RFC3339)
	klog.FromContext(ctx).Info("Found grants that the store does not know", "permit", klog.KRef(receipt.Permit.Namespace, receipt.Permit.Name), "until", until)
	r.Events.Emit(events.Event{
		Regarding: referenceTo(receipt.Permit), Fallback: r.ServerNamespace,
		Type: corev1.EventTypeWarning, Reason: "GrantsRecovered", Action: "Recover",
		Note: fmt.Sprintf("the store has no record of what this permit granted; its %d objects are cleaned up at %s", len(receipt.Grants), until),
	})
}
