// Package health judges whether an applied object has reached the state that was written. It makes no request.
package health

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/tenure-k8s/tenure/internal/model/names"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// Rules holds a replication's checks. A nil Rules judges nothing, and an empty one judges by kstatus.
type Rules map[schema.GroupKind]*Rule

// Rule judges the objects of one kind.
type Rule struct {
	// current is nil for the rules of kstatus, and failed may be nil.
	current, failed *expr.Condition
	// hash tells whether a stored verdict came from this rule.
	hash        string
	readsStatus bool
}

var (
	byKstatus = &Rule{}
	byApply   = &Rule{}
	applied   = &ledger.Health{Verdict: managed.Healthy}
)

// Compile returns nil unless the spec asks for health.
func Compile(spec *capsule.ReplicationSpec) (Rules, error) {
	if spec.Health == nil && spec.Rollout == nil {
		return nil, nil
	}
	rules := Rules{}
	if spec.Health == nil {
		return rules, nil
	}
	for i, check := range spec.Health.Checks {
		source := check.Current + "\x00" + check.Failed
		rule := &Rule{hash: watch.Hash([]byte(source)), readsStatus: strings.Contains(source, "status")}
		var err error
		if rule.current, err = expr.CompileHealthCheck(check.Current); err == nil && check.Failed != "" {
			rule.failed, err = expr.CompileHealthCheck(check.Failed)
		}
		if err != nil {
			return nil, fmt.Errorf("health.checks[%d]: %w", i, err)
		}
		rules[names.CapsuleKind(schema.FromAPIVersionAndKind(check.APIVersion, check.Kind)).GroupKind()] = rule
	}
	return rules, nil
}

// For returns the rule for a kind, or nil if nothing is judged.
func (rules Rules) For(kind schema.GroupKind) *Rule {
	switch {
	case rules == nil:
		return nil
	case rules[kind] != nil:
		return rules[kind]
	case kind.Group == rbacv1.GroupName || kind.Group == corev1.GroupName && (kind.Kind == "ConfigMap" || kind.Kind == "Secret" || kind.Kind == "ServiceAccount"):
		// These have no status, so their content need not be read.
		return byApply
	}
	return byKstatus
}

// ReadsContent reports whether a verdict needs the whole object. The rule may be nil.
func (r *Rule) ReadsContent() bool { return r != nil && r != byApply }

// Applied is the verdict on an object whose rule reads no content. It returns last if that says the same, so that the entry stays equal.
func Applied(last *ledger.Health) *ledger.Health {
	if last != nil && *last == *applied {
		return last
	}
	return applied
}

// Holds reports whether a verdict, which may be nil, is still right for the object at a resourceVersion.
func (r *Rule) Holds(verdict *ledger.Health, resourceVersion string) bool {
	return verdict != nil && verdict.Rule == r.hash && verdict.ResourceVersion != "" && !watch.Before(verdict.ResourceVersion, resourceVersion)
}

// Judge returns the verdict on an object. last is the previous one, or nil. respecified is set if the
// object is the answer to an apply that changed its spec, so that its status describes the earlier spec.
func (r *Rule) Judge(ctx context.Context, object *unstructured.Unstructured, last *ledger.Health, respecified bool) *ledger.Health {
	verdict := &ledger.Health{Verdict: managed.HealthProgressing, Rule: r.hash, ResourceVersion: object.GetResourceVersion(), Generation: object.GetGeneration()}
	observed, stated := observedGeneration(object)
	if !stated && (respecified || last != nil && last.EarlierStatus != "") {
		if hash := statusHash(object); respecified || hash == last.EarlierStatus {
			verdict.EarlierStatus = hash
		}
	}
	switch {
	case stated && observed < object.GetGeneration() && (r.current == nil || r.readsStatus):
		verdict.Message = fmt.Sprintf("its status describes generation %d, not %d", observed, object.GetGeneration())
	case verdict.EarlierStatus != "" && (r.readsStatus || r.current == nil && hasStandardCondition(object)):
		verdict.Message = "its status has not changed since it was written"
	case r.current != nil:
		verdict.Verdict, verdict.Message = r.check(ctx, object)
	default:
		verdict.Verdict, verdict.Message = compute(object)
	}
	return verdict
}

func (r *Rule) check(ctx context.Context, object *unstructured.Unstructured) (managed.Health, string) {
	if r.failed != nil {
		// An expression that cannot be evaluated has usually met a missing field, and counts as false.
		if failed, _ := r.failed.Holds(ctx, object.Object, time.Time{}); failed {
			return managed.HealthFailed, "the check's failed is true"
		}
	}
	switch current, err := r.current.Holds(ctx, object.Object, time.Time{}); {
	case err != nil:
		return managed.HealthProgressing, "the check's current cannot be evaluated yet, perhaps because a field is missing"
	case !current:
		return managed.HealthProgressing, "the check's current is false"
	}
	return managed.Healthy, ""
}

// compute asks kstatus. It passes on no message from a condition, since a controller may quote a Secret there.
func compute(object *unstructured.Unstructured) (managed.Health, string) {
	if phase, _, _ := unstructured.NestedString(object.Object, "status", "phase"); object.GetAPIVersion() == "v1" && object.GetKind() == "Pod" && phase == string(corev1.PodFailed) {
		// kstatus calls such a Pod current, because it will not change any more.
		return managed.HealthFailed, "the Pod has failed"
	}
	result, err := status.Compute(object)
	if err != nil {
		return managed.HealthProgressing, "kstatus cannot read its status, so its kind needs a check in spec.health"
	}
	message := result.Message
	for _, condition := range conditionsOf(object) {
		if text, _ := condition["message"].(string); text == result.Message || text != "" && strings.Contains(result.Message, text) {
			if message = fmt.Sprintf("its condition %v is %v", condition["type"], condition["status"]); isStandard(condition) {
				break
			}
		}
	}
	switch result.Status {
	case status.CurrentStatus:
		return managed.Healthy, ""
	case status.FailedStatus:
		return managed.HealthFailed, message
	}
	return managed.HealthProgressing, message
}

func statusHash(object *unstructured.Unstructured) string {
	// The times show that a status was rewritten, even if it came back to its old value between two reads.
	parts := []any{object.Object["status"]}
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "status" {
			parts = append(parts, entry.Time)
		}
	}
	// What was decoded from JSON always encodes.
	encoded, _ := json.Marshal(parts)
	return watch.Hash(encoded)
}
