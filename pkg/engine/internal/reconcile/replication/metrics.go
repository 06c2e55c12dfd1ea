package replication

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// The names and labels are Capsule's, so that its dashboards and alerts keep working.
var (
	namespacedCondition = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "capsule_resource_condition",
		Help: "1 if a TenantResource's condition is True, otherwise 0.",
	}, []string{"name", "target_namespace", "condition"})
	globalCondition = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "capsule_global_resource_condition",
		Help: "1 if a GlobalTenantResource's condition is True, otherwise 0.",
	}, []string{"name", "condition"})

	reportedConditions = []string{managed.ConditionReady, managed.ConditionCordoned}
)

var lastSuccess = metrics.NewGaugeVec(&metrics.GaugeOpts{
	Name: "tenure_replication_last_success_timestamp_seconds",
	Help: "When a pass last left a replication Ready. A global one has no target_namespace.",
}, []string{"name", "target_namespace"})

var heldDeletions = metrics.NewGaugeVec(&metrics.GaugeOpts{
	Name: "tenure_replication_held_deletions",
	Help: "Objects whose deletion waits for confirmation. There is a series only during a hold.",
}, []string{"name", "target_namespace"})

var (
	unhealthyObjects = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "tenure_replication_unhealthy_objects",
		Help: "Objects that are not healthy, for a replication with health or rollout.",
	}, []string{"name", "target_namespace"})
	rolloutPhase = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "tenure_replication_rollout_phase",
		Help: "1 for the phase of a replication's latest rollout. Other phases have no series.",
	}, []string{"name", "target_namespace", "phase"})
	rolloutDestinations = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "tenure_replication_rollout_destinations",
		Help: "The destinations of a replication's latest rollout: in total, updated, healthy and failed.",
	}, []string{"name", "target_namespace", "state"})

	rolloutPhases = []capsule.RolloutPhase{capsule.RolloutProgressing, capsule.RolloutPaused, capsule.RolloutHalted, capsule.RolloutRolledBack, capsule.RolloutComplete}
)

func init() {
	legacyregistry.MustRegister(namespacedCondition, globalCondition, lastSuccess, heldDeletions, unhealthyObjects, rolloutPhase, rolloutDestinations)
}

func series(name key, condition string) (*metrics.GaugeVec, map[string]string) {
	if name.Namespace == "" {
		return globalCondition, map[string]string{"name": name.Name, "condition": condition}
	}
	return namespacedCondition, map[string]string{"name": name.Name, "target_namespace": name.Namespace, "condition": condition}
}

func recordMetrics(name key, status *capsule.ReplicationStatus) {
	recordRollout(name, status.Rollout)
	if meta.FindStatusCondition(status.Conditions, capsule.ConditionHealthy) == nil {
		unhealthyObjects.DeleteLabelValues(name.Name, name.Namespace)
	}
	if held := status.HeldPrune; held != nil {
		heldDeletions.WithLabelValues(name.Name, name.Namespace).Set(float64(held.Count))
	} else {
		heldDeletions.DeleteLabelValues(name.Name, name.Namespace)
	}
	if meta.IsStatusConditionTrue(status.Conditions, managed.ConditionReady) {
		recordSuccess(name)
	}
	for _, condition := range reportedConditions {
		value := 0.0
		if meta.IsStatusConditionTrue(status.Conditions, condition) {
			value = 1
		}
		gauge, labels := series(name, condition)
		gauge.With(labels).Set(value)
	}
}

func recordSuccess(name key) {
	lastSuccess.WithLabelValues(name.Name, name.Namespace).SetToCurrentTime()
}

// recordRollout deletes the series if rollout is nil.
func recordRollout(name key, rollout *capsule.RolloutStatus) {
	shown := cmp.Or(rollout, &capsule.RolloutStatus{})
	for _, phase := range rolloutPhases {
		if phase == shown.Phase {
			rolloutPhase.WithLabelValues(name.Name, name.Namespace, string(phase)).Set(1)
		} else {
			rolloutPhase.DeleteLabelValues(name.Name, name.Namespace, string(phase))
		}
	}
	for state, count := range map[string]int32{"total": shown.Total, "updated": shown.Updated, "healthy": shown.Healthy, "failed": shown.Failed} {
		if rollout != nil {
			rolloutDestinations.WithLabelValues(name.Name, name.Namespace, state).Set(float64(count))
		} else {
			rolloutDestinations.DeleteLabelValues(name.Name, name.Namespace, state)
		}
	}
}

func forgetMetrics(name key) {
	recordRollout(name, nil)
	unhealthyObjects.DeleteLabelValues(name.Name, name.Namespace)
	heldDeletions.DeleteLabelValues(name.Name, name.Namespace)
	lastSuccess.DeleteLabelValues(name.Name, name.Namespace)
	for _, condition := range reportedConditions {
		gauge, labels := series(name, condition)
		gauge.Delete(labels)
	}
}
