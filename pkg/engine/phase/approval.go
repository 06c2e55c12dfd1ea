package phase

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/model/names"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
)

// AutoApproves reports whether the snapshot approves the permit with no reviewer.
func AutoApproves(ctx context.Context, permit *addons.ResourcePermit) bool {
	snapshot := permit.Status.Request
	return snapshot != nil && snapshot.Approvals.Auto &&
		conditionsHold(ctx, permit, map[string]any{"groups": []string{}})
}

// ReviewDeadline returns when the permit expires if nobody approves or denies it. It reports false if
// the permit is not waiting for a review, or has no timeout.
func ReviewDeadline(permit *addons.ResourcePermit) (time.Time, bool) {
	status := &permit.Status
	if !slices.Contains(undecided, status.Phase) || status.Request == nil {
		return time.Time{}, false
	}
	timeout := status.Request.Approvals.Timeout.Value()
	i := slices.IndexFunc(status.Transitions, func(t addons.Transition) bool { return t.Type == addons.PhaseRequested })
	if timeout <= 0 || i < 0 {
		return time.Time{}, false
	}
	return status.Transitions[i].Timestamp.Add(timeout), true
}

// checkApprover returns an error unless the snapshot's approval policy lets the actor approve. The conditions see permit.
func (c *change) checkApprover(ctx context.Context, permit *addons.ResourcePermit) error {
	policy := c.next.Request.Approvals
	if c.actor.Name == c.stored.Spec.Requestor.Name && !ptr.Deref(policy.AllowSelfApproval, c.allowSelfApproval) {
		return fmt.Errorf("%q requested this permit, and approvals.allowSelfApproval is not in effect", c.actor.Name)
	}
	if !policy.Auto && len(policy.Approvers) > 0 && !slices.ContainsFunc(policy.Approvers, c.actorIs) {
		return fmt.Errorf("%q is not among the permit's approvals.approvers", c.actor.Name)
	}
	if !conditionsHold(ctx, permit, variable(c.actor)) {
		return fmt.Errorf("none of the permit's approvals.conditions is true for reviewer %q", c.actor.Name)
	}
	return nil
}

func (c *change) actorIs(approver addons.Approver) bool {
	if approver.Kind == addons.EntityGroup {
		return slices.Contains(c.actor.Groups, approver.Name)
	}
	return approver.Name == c.actor.Name
}

// conditionsHold reports whether the snapshot has no conditions, or a true one.
func conditionsHold(ctx context.Context, permit *addons.ResourcePermit, reviewer map[string]any) bool {
	conditions := permit.Status.Request.Approvals.Conditions
	if len(conditions) == 0 {
		return true
	}
	request, err := runtime.DefaultUnstructuredConverter.ToUnstructured(permit)
	spec, ok := request["spec"].(map[string]any)
	if err != nil || !ok {
		return false
	}
	requestor := variable(permit.Spec.Requestor)
	spec["requestor"], spec["requester"] = requestor, requestor
	// A decoded object may lack its apiVersion and kind, so set them for CEL.
	request["apiVersion"], request["kind"] = names.FromContext(ctx).Of(addons.SchemeGroupVersion).String(), addons.ResourcePermitKind

	return expr.AnyApprovalHolds(ctx, conditions, expr.ApprovalInput{Request: request, Requestor: requestor, Reviewer: reviewer})
}

// variable is an entity as CEL sees it: with every field, even an empty one.
func variable(entity addons.Entity) map[string]any {
	return map[string]any{"name": entity.Name, "type": string(entity.Type), "groups": append([]string{}, entity.Groups...)}
}
