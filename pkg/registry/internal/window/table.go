package window

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

func columns() []store.Column[*addons.ChangeWindow] {
	health := store.HealthColumns(func(w *addons.ChangeWindow) []metav1.Condition { return w.Status.Conditions })
	ready, age := health[0], health[2]
	return []store.Column[*addons.ChangeWindow]{
		ready,
		{Name: "State", Description: "The reason of the Active condition.", Cell: func(w *addons.ChangeWindow) any {
			if active := meta.FindStatusCondition(w.Status.Conditions, addons.ConditionActive); active != nil {
				return active.Reason
			}
			return ""
		}},
		{Name: "Next Transition", Description: "When the window next opens or closes.", Cell: func(w *addons.ChangeWindow) any {
			return store.TimeCell(w.Status.NextTransition)
		}},
		age,
		{Name: "Active", Description: "Whether a window is open.", Type: "boolean", Wide: true, Cell: func(w *addons.ChangeWindow) any {
			return w.Status.Active
		}},
		{Name: "Pending", Description: "The pairs of action and object that have not ended.", Type: "integer", Wide: true, Cell: func(w *addons.ChangeWindow) any {
			return int64(w.Status.PendingResources)
		}},
	}
}
