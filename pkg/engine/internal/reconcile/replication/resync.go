package replication

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
)

const (
	resyncJitter = 0.1
	// minResync keeps a period of a nanosecond from becoming a busy loop.
	minResync = 250 * time.Millisecond
)

// scheduleResync counts the period from now. The caller holds the lock.
func (r *run) scheduleResync() {
	period, now := r.plan.object.Spec.ResyncPeriod.Value(), r.reconciler.Clock.Now()
	if r.resyncAt = (time.Time{}); period > 0 && !r.plan.deleting() {
		left := loop.Coarse(now, wait.Jitter(max(period, minResync), resyncJitter))
		r.resyncAt = now.Add(left)
		r.reconciler.timers.AddAfter(timer{parent: r.key(), resync: true}, left)
	}
}

// resync asks for a periodic pass if one is due, unless it is certain to find nothing.
func (r *run) resync() {
	r.mu.Lock()
	p, due, quiet := r.plan, r.resyncAt, r.quiet()
	between := p != nil && r.pass == nil && !due.IsZero()
	r.mu.Unlock()
	if !between {
		return
	}
	if left := due.Sub(r.reconciler.Clock.Now()); left > 0 {
		// The queue keeps only the earliest of a replication's timers, and this one was from an earlier pass.
		r.reconciler.timers.AddAfter(timer{parent: r.key(), resync: true}, left)
		return
	}
	object := r.reconciler.cached(r.key())
	needless := quiet && object != nil && isReady(object) && r.reconciler.Applier.Intact(r.parent.UID)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.plan != p || r.pass != nil || !r.resyncAt.Equal(due):
	case needless:
		recordSuccess(r.key())
		r.scheduleResync()
	default:
		r.resyncDue = true
		r.reconciler.queue.Add(r.key())
	}
}

// quiet reports whether a pass would render just what the last one did, and has nothing to finish. The caller holds the lock.
func (r *run) quiet() bool {
	p := r.plan
	return p != nil && p.staging == nil && !slices.ContainsFunc(p.object.Spec.Resources, dependsOnTimeOrCluster) &&
		r.listedAt == r.reconciler.directoryChanges.Load() && r.running+r.queued+len(r.gate.pending)+len(r.gate.recent) == 0
}

// dependsOnTimeOrCluster is false if a block's objects follow from its text and the names of a destination.
func dependsOnTimeOrCluster(block capsule.ResourceBlock) bool {
	return len(block.NamespacedItems)+len(block.Generators) > 0 || block.Context != nil || block.Policy.Condition != nil
}
