package permit

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/phase"
)

// deadline is when a permit expires by itself, if it does.
func (r *Reconciler) deadline(permit *addons.ResourcePermit) (time.Time, bool) {
	if active := permit.Status.Active; active != nil && active.Until != nil {
		return active.Until.Time, true
	}
	if marks.IsUnreadable(permit) {
		return r.unreadableDeadline(permit)
	}
	at, limited := phase.ReviewDeadline(permit)
	if end, found := r.earlierEnd(permit.UID); found && (!limited || end.Before(at)) {
		return end, true
	}
	return at, limited
}

// ended reports whether a permit has expired or is being deleted, so its objects must go.
func (r *Reconciler) ended(permit *addons.ResourcePermit, now time.Time) bool {
	at, limited := r.deadline(permit)
	_, endedBefore := r.endedBefore.Load(permit.UID)
	if _, holds := r.earlierStart(permit.UID); holds && permit.Status.Phase == addons.PhaseDenied {
		// A restore put it back up for review while it held its objects.
		return true
	}
	return endedBefore || permit.Status.Phase == addons.PhaseExpired || permit.DeletionTimestamp != nil || limited && !now.Before(at)
}

// syncExpiry prunes the bindings of a permit that has ended. It does not wait for the permit's other
// syncs, for the limit on concurrent requests, or for the phase to be Expired.
func (r *Reconciler) syncExpiry(ctx context.Context, name key) error {
	permit, now := r.cached(name), r.Clock.Now()
	if permit == nil {
		return nil
	}
	if !r.ended(permit, now) {
		if at, limited := r.deadline(permit); limited {
			r.expiry.AddAfter(name, at.Sub(now))
		}
		return nil
	}
	if r.wasExtended(ctx, permit) {
		return tryAgain(nil)
	}
	// Queue the permit now so that its phase is updated, and again after pruning for the result.
	r.work.Add(name)
	if len(r.Ledger.Slots(permit.UID)) == 0 {
		return nil
	}
	defer r.work.Add(name)
	defer r.cleanup.Add(name)
	return r.pruneBindings(ctx, r.holder(permit))
}

// followClock notices deadlines although the system clock jumps, which timers do not follow.
// One look at all permits costs far less than a short timer for each.
func (r *Reconciler) followClock(ctx context.Context) {
	ticker := r.Clock.NewTicker(maxSleep)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
			r.queueEndingSoon()
		}
	}
}

func (r *Reconciler) queueEndingSoon() {
	soon := r.Clock.Now().Add(maxSleep)
	for _, permit := range directory.List[addons.ResourcePermit](r.Permits) {
		if at, limited := r.deadline(permit); limited && at.Before(soon) && permit.Status.Phase != addons.PhaseExpired {
			r.expiry.Add(keyOf(permit))
		}
	}
}

// syncCleanup prunes what is left of a permit that has ended, after syncExpiry has dealt with its bindings.
func (r *Reconciler) syncCleanup(ctx context.Context, name key) error {
	permit := r.cached(name)
	if permit == nil || !r.ended(permit, r.Clock.Now()) || r.bindingsAreDue(permit.UID) {
		return nil
	}
	defer r.work.Add(name)
	return r.pruneOthers(ctx, r.holder(permit))
}

// wrapUp marks a permit Expired. After the cleanup, it deletes the permit or removes its finalizer.
func (s *step) wrapUp(ctx context.Context) error {
	// An approved permit that goes with its namespace expires first, so that its record and its notices have the end.
	review := s.permit.Status.Review
	approved := review != nil && review.Verdict == addons.VerdictApproved
	if s.permit.Status.Phase != addons.PhaseExpired && (s.permit.DeletionTimestamp == nil || approved) {
		return s.moveTo(ctx, addons.PhaseExpired)
	}
	failure := s.itemFailures(ledger.Pruning)
	cleaned := len(s.Ledger.Slots(s.permit.UID)) == 0
	if !cleaned && failure == nil {
		// The objects are still being pruned, and the permit is queued again when that is done.
		return nil
	}
	if err := s.Ledger.Flush(ctx); err != nil {
		return err
	}
	err := s.update(ctx, func(status *addons.ResourcePermitStatus) { s.report(status, because(managed.ReasonFailed, failure)) })
	if err != nil || !cleaned {
		return err
	}
	if err := s.receipts.delete(ctx, s.permit.UID); err != nil {
		return err
	}
	if s.permit.DeletionTimestamp == nil {
		return s.deleteAfterRetention(ctx)
	}
	if err := s.awaitRecord(ctx); err != nil {
		return err
	}
	if s.Settle != nil {
		if err := s.Settle(ctx, s.permit); err != nil {
			return err
		}
	}
	if err := s.vault.delete(ctx, s.permit.UID); err != nil {
		return err
	}
	return s.setFinalizer(ctx, false)
}

func (s *step) deleteAfterRetention(ctx context.Context) error {
	if keep := s.permit.Status.KeepUntil; keep != nil && s.now().Before(keep.Time) {
		s.work.AddAfter(keyOf(s.permit), min(keep.Sub(s.now()), 10*maxSleep))
		return nil
	}
	err := s.Client.ResourcePermits(s.permit.Namespace).Delete(ctx, s.permit.Name, *metav1.NewPreconditionDeleteOptions(string(s.permit.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete permit %s: %w", keyOf(s.permit), err)
	}
	return nil
}
