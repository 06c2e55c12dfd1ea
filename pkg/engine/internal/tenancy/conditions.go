package tenancy

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// Ready is the Ready condition of a Tenant or replication. An empty failure is a success.
func Ready(failure string) metav1.Condition {
	if failure != "" {
		return metav1.Condition{Type: managed.ConditionReady, Status: metav1.ConditionFalse, Reason: managed.ReasonFailed, Message: failure}
	}
	return metav1.Condition{Type: managed.ConditionReady, Status: metav1.ConditionTrue, Reason: managed.ReasonSucceeded, Message: "reconciled"}
}

// CordonedCondition is the Cordoned condition of a Tenant or replication.
func CordonedCondition(cordoned bool) metav1.Condition {
	if cordoned {
		return metav1.Condition{Type: managed.ConditionCordoned, Status: metav1.ConditionTrue, Reason: managed.ReasonCordoned, Message: "is cordoned"}
	}
	return metav1.Condition{Type: managed.ConditionCordoned, Status: metav1.ConditionFalse, Reason: managed.ReasonActive, Message: "not cordoned"}
}

// SetConditions records conditions for a generation. A transition time moves only with the status.
func SetConditions(list *[]metav1.Condition, generation int64, now time.Time, conditions ...metav1.Condition) {
	for _, condition := range conditions {
		condition.ObservedGeneration, condition.LastTransitionTime = generation, metav1.NewTime(now.Truncate(time.Second))
		meta.SetStatusCondition(list, condition)
	}
}
