package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// predecessorPoll is how often a replication asks whether the one that it replaces has gone from Capsule.
const predecessorPoll = 5 * time.Second

// wasMoved reports whether a replication has made claims in the place of one of Capsule's.
func (r *Reconciler) wasMoved(object *replication) bool {
	return slices.ContainsFunc(r.Ledger.OfParent(object.UID), func(entry *ledger.Entry) bool { return entry.FromCapsule })
}

// keepMoved puts the annotation of a move back if a tool has dropped it, as kubectl replace does.
// The replication would otherwise start to protect what it only adopts.
func (r *Reconciler) keepMoved(ctx context.Context, run *run, object *replication) (*replication, error) {
	if value, present := object.Annotations[marks.FromCapsule]; present || !run.progress.moved {
		run.progress.moved = run.progress.moved && value == "true"
		return object, nil
	}
	body := encoded(map[string]metav1.ObjectMeta{"metadata": {
		UID: object.UID, ResourceVersion: object.ResourceVersion, Annotations: map[string]string{marks.FromCapsule: "true"},
	}})
	object, err := r.patcher(run)(ctx, object.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("annotate %s: %w", run.parent, err)
	}
	return object, nil
}

// awaitPredecessor holds a take-over back while Capsule still has the replication. If both have
// the same account, nothing else stops it, and Capsule would later delete the copies as its own.
func (r *Reconciler) awaitPredecessor(ctx context.Context, run *run, object *replication) *hold {
	if run.progress.moved || object.Annotations[marks.FromCapsule] != "true" {
		return nil
	}
	var present bool
	var err error
	if reader := r.Directory.Capsule; reader != nil {
		present, err = reader.HasReplication(ctx, object.Namespace, object.Name)
	}
	if run.progress.moved = err == nil && !present; run.progress.moved {
		return nil
	}
	r.queue.AddAfter(run.key(), predecessorPoll)
	if err != nil {
		return &hold{failure: err.Error()}
	}
	return &hold{failure: `nothing is applied or pruned while Capsule has a replication of this name: move that with "kubectl tenure migrate replication"`}
}
