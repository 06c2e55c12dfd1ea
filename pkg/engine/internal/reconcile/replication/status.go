package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/text"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/events"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/conditions"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const (
	maxProblems      = 10
	maxProblemLength = 1024
	// Between passes, status updates may use at most 1/reportCost of a replication's time.
	reportCost = 5
	// progressReport is the least time between two status updates while a rollout stays in progress.
	progressReport = time.Second
	// itemsDelay is how long work may go on before status shows a change that is only in the items, such as their times.
	itemsDelay = 10 * time.Second
)

// reportStart says that the first pass of a generation is running.
func (r *Reconciler) reportStart(ctx context.Context, run *run, object *replication, p *plan) (*replication, error) {
	status := statusOf(object, p)
	ready := unknown(managed.ReasonReconciling, "processing")
	if p.health != nil {
		healthy := ready
		healthy.Type = capsule.ConditionHealthy
		conditions.Set(&status.Conditions, object.Generation, r.Clock.Now(), healthy)
	}
	if p.staging != nil && !p.staging.applied {
		ready = p.staging.ready(ready)
	}
	return r.publish(ctx, run, object, status, ready)
}

// reportHold says why a replication is not running. It first waits for running jobs, so that the items are final.
func (r *Reconciler) reportHold(ctx context.Context, run *run, object *replication, h hold) error {
	if run.snapshot().busy {
		return nil
	}
	status := statusOf(object, r.newPlan(object, nil))
	status.ObservedGeneration = object.Generation
	addItems(status, r.Ledger.OfParent(object.UID))
	var ready []metav1.Condition
	if current := meta.FindStatusCondition(status.Conditions, managed.ConditionReady); h.failure != "" {
		ready = append(ready, because(h.reason, h.failure))
	} else if current == nil || current.Status == metav1.ConditionUnknown {
		ready = append(ready, unknown(managed.ReasonCordoned, "is cordoned"))
	}
	_, err := r.publish(ctx, run, object, status, ready...)
	return err
}

// reportPass writes a summary of the ledger to status, once every destination has been visited.
func (r *Reconciler) reportPass(ctx context.Context, run *run, object *replication) error {
	state, began := run.snapshot(), r.Clock.Now()
	if !state.settled {
		return nil
	}
	if wait := run.progress.quietUntil.Sub(began); wait > 0 && object.status.ObservedGeneration == object.Generation && !state.plan.staging.turned(object) {
		r.queue.AddAfter(run.key(), wait)
		return nil
	}
	status := statusOf(object, state.plan)
	status.ObservedGeneration = object.Generation
	if object.global() && !state.plan.deleting() {
		status.SelectedTenants = state.plan.SelectedTenants()
	}
	entries := r.Ledger.OfParent(object.UID)
	failures := addItems(status, entries)
	if problem := cmp.Or(state.plan.lapse, state.plan.Problem()); !state.plan.deleting() && problem != "" {
		failures = append([]string{problem}, failures...)
	}
	problems, notes := run.problems()
	failures = append(bounded(problems, maxProblems), failures...)
	if state.plan.health != nil {
		healthy, unhealthy := healthOf(entries, problems)
		conditions.Set(&status.Conditions, object.Generation, began, healthy)
		unhealthyObjects.WithLabelValues(object.Name, object.Namespace).Set(float64(unhealthy))
	}
	var reason string
	if held := run.reportBrake(status, state.plan); held != "" {
		reason, failures = capsule.ReasonPruneHeld, append([]string{held}, failures...)
	}
	if state.plan.deleting() && len(failures) == 0 {
		// The finalizer is about to go.
		return nil
	}
	if state.plan.lapse != "" {
		reason = account.ReasonAuthorityChanged
	}
	// Store the ledger first, so that status never shows what a restart would lose.
	if err := r.Ledger.Flush(ctx); err != nil {
		return err
	}
	flushed := r.Clock.Now()
	ready := because(reason, strings.Join(failures, "; "))
	ready.Message = strings.Join(append([]string{ready.Message}, bounded(notes, maxProblems)...), "; ")
	var quiet time.Duration
	if s := state.plan.staging; s != nil {
		if ready = s.ready(ready); s.status.Phase == capsule.RolloutProgressing {
			quiet = progressReport
		}
	}
	if state.busy && began.Sub(state.busySince) < itemsDelay && showsAllButItems(object.status, status, ready) {
		r.queue.AddAfter(run.key(), busyReport)
		return nil
	}
	object, err := r.publish(ctx, run, object, status, ready)
	if err != nil {
		return err
	}
	run.progress.quietUntil = began.Add(min(max(reportCost*r.Clock.Since(flushed), quiet), busyReport))
	r.announcePrune(run, object)
	return errors.Join(
		r.clearAnnotation(ctx, run, object, capsule.RequestedAtAnnotation, &run.progress.requested),
		r.clearAnnotation(ctx, run, object, capsule.ConfirmPruneAnnotation, &run.progress.confirmed),
	)
}

// showsAllButItems reports whether a stored status lacks nothing of a new one and its Ready condition, apart from the items.
func showsAllButItems(stored, status *capsule.ReplicationStatus, ready metav1.Condition) bool {
	rest := *status
	rest.ProcessedItems, rest.Conditions = stored.ProcessedItems, slices.Clone(status.Conditions)
	ready.ObservedGeneration = status.ObservedGeneration
	return !meta.SetStatusCondition(&rest.Conditions, ready) && equality.Semantic.DeepEqual(&rest, stored)
}

func statusOf(object *replication, p *plan) *capsule.ReplicationStatus {
	status := *object.status
	status.Conditions = append([]metav1.Condition(nil), status.Conditions...)
	status.Authority = &p.authority
	if p.staging != nil {
		status.Rollout = p.staging.status
	} else if object.Spec.Rollout == nil || p.lapse != "" || p.Problem() != "" {
		status.Rollout = nil
	}
	if object.Spec.Health == nil && object.Spec.Rollout == nil {
		meta.RemoveStatusCondition(&status.Conditions, capsule.ConditionHealthy)
	}
	if p.account.Name != "" {
		status.ServiceAccount = &managed.ServiceAccountReference{Name: p.account.Name, Namespace: p.account.Namespace}
	}
	return &status
}

// turned reports whether a rollout, which may be nil, has another phase or attempt than status shows.
func (s *staging) turned(object *replication) bool {
	shown := object.status.Rollout
	return s != nil && (shown == nil || shown.ID != s.status.ID || shown.Phase != s.status.Phase)
}

// addItems puts the ledger's summary into status, and returns what the Ready condition says of its failures.
func addItems(status *capsule.ReplicationStatus, entries []*ledger.Entry) []string {
	summary := ledger.Summarize(entries)
	status.Size, status.ProcessedItems, status.Truncated = summary.Size, summary.Items, summary.Truncated

	var failures []string
	if n := summary.Failures[ledger.Applying]; n > 0 {
		failures = append(failures, fmt.Sprintf("applying of %d resources failed", n))
	}
	if n := summary.Failures[ledger.Pruning]; n > 0 {
		failures = append(failures, fmt.Sprintf("pruning of %d resources failed", n))
	}
	// An unknown kind also stops cleanup, so it is named here and not only in its items.
	unserved := sets.New[string]()
	for _, entry := range entries {
		if entry.Failure.Unserved {
			unserved.Insert(entry.Failure.Cause)
		}
	}
	return append(failures, bounded(sets.List(unserved), maxProblems)...)
}

func bounded(problems []string, limit int) []string {
	var result []string
	for _, problem := range problems[:min(len(problems), limit)] {
		result = append(result, text.Truncate(problem, maxProblemLength))
	}
	if more := len(problems) - limit; more > 0 {
		result = append(result, fmt.Sprintf("and %d more", more))
	}
	return result
}

// publish writes status if it has changed, and then records what that means for events and metrics.
func (r *Reconciler) publish(
	ctx context.Context, run *run, object *replication, status *capsule.ReplicationStatus, ready ...metav1.Condition,
) (*replication, error) {
	previous := meta.FindStatusCondition(object.status.Conditions, managed.ConditionReady)
	all := append(ready, conditions.Cordoned(object.Spec.Cordoned))
	conditions.Set(&status.Conditions, object.Generation, r.Clock.Now(), all...)
	conditions.SetAbnormal(&status.Conditions, object.Generation, r.Clock.Now(), abnormal(status, object.Generation))
	if !equality.Semantic.DeepEqual(status, object.status) {
		written, err := r.patch(ctx, run, object, []operation{{Op: "add", Path: "/status", Value: status}}, "status")
		if err != nil {
			return nil, err
		}
		// The answer may show a newer spec. That is left to the next sync, which its watch event starts.
		object = new(*object)
		object.status = written.status
	}
	recordMetrics(run.key(), status)
	for _, condition := range ready {
		r.announce(run, object, previous, condition)
	}
	return object, nil
}

func (r *Reconciler) announce(run *run, object *replication, previous *metav1.Condition, ready metav1.Condition) {
	changed := previous == nil || previous.Status != ready.Status || previous.Message != ready.Message
	event := events.Event{Regarding: object.reference(), Reason: ready.Reason, Action: "Reconcile", Note: ready.Message}
	switch {
	case ready.Reason == capsule.ReasonRolloutHalted || ready.Reason == capsule.ReasonRolledBack:
		// The rollout has left an event of its own.
		return
	case ready.Status == metav1.ConditionFalse && changed:
		event.Type, run.progress.failing = corev1.EventTypeWarning, true
	case ready.Status == metav1.ConditionTrue && run.progress.failing:
		event.Type, run.progress.failing = corev1.EventTypeNormal, false
	default:
		return
	}
	r.Events.Emit(event)
}

// clearAnnotation removes an annotation whose value has been acted on, unless it has changed again.
func (r *Reconciler) clearAnnotation(ctx context.Context, run *run, object *replication, key string, done *string) error {
	object = cmp.Or(run.progress.written, object)
	if *done == "" || object.Annotations[key] != *done {
		return nil
	}
	_, err := r.patch(ctx, run, object, []operation{
		{Op: "replace", Path: "/metadata/resourceVersion", Value: object.ResourceVersion},
		{Op: "remove", Path: "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")},
	})
	if err == nil {
		*done = ""
	}
	return err
}
