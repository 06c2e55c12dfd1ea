package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const requestedAtAnnotation = "reconcile.projectcapsule.dev/requestedAt"

// item is a processed item as a client sees it. It is declared here, so that a
// renamed field in the API types fails the tests.
type item struct {
	Group, Version, Kind, Namespace, Name, Tenant, Origin string

	Status struct {
		Type, Status, Message, UID, LastApply string
		Created, ClusterScoped                bool
		Policy                                map[string]any
	}
}

// Items is status.processedItems.
func (o object) Items() (items []item) {
	convert(o.Field("status", "processedItems"), &items)
	return items
}

// Condition is the status condition of a type, or the zero value.
func (o object) Condition(conditionType string) metav1.Condition {
	var conditions []metav1.Condition
	convert(o.Field("status", "conditions"), &conditions)
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// convert panics on a status of the wrong shape, which no test could work with.
func convert(from, to any) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	if err != nil {
		panic(err)
	}
}

// Item is a parent's first processed item for a target. The item must be there now.
func (f *fixture) Item(parent, target ref) item {
	f.t.Helper()
	kind, _, _ := strings.Cut(target.Kind, ".")
	items := f.Get(parent).Items()
	for _, it := range items {
		if it.Kind == kind && it.Name == f.Expand(target.Name) && (it.Status.ClusterScoped || it.Namespace == f.Expand(target.Namespace)) {
			return it
		}
	}
	f.t.Fatalf("%s has no item for %s: %+v", parent, target, items)
	return item{}
}

// WaitCondition waits for a condition at the object's current generation, with
// a message that has every part.
func (f *fixture) WaitCondition(r ref, conditionType string, status metav1.ConditionStatus, parts ...string) object {
	f.t.Helper()
	return f.WaitFor(r, func(o object) error {
		got := o.Condition(conditionType)
		ok := got.Status == status && got.ObservedGeneration == o.GetGeneration()
		for _, part := range parts {
			ok = ok && strings.Contains(got.Message, f.Expand(part))
		}
		if ok {
			return nil
		}
		return fmt.Errorf("want %s=%s %q at generation %d, got %s %q at %d%s", conditionType, status, parts,
			o.GetGeneration(), got.Status, got.Message, got.ObservedGeneration, describeFailures(o))
	})
}

func describeFailures(o object) string {
	var text strings.Builder
	for _, it := range o.Items() {
		if it.Status.Status == string(metav1.ConditionFalse) {
			fmt.Fprintf(&text, "\n%s: %s", refTo(it.Kind, it.Namespace, it.Name), it.Status.Message)
		}
	}
	return text.String()
}

// WaitReady waits for Ready=True at the current generation. A change to
// anything but the spec leaves that true; wait for its effect, or call Resync.
func (f *fixture) WaitReady(r ref) object {
	f.t.Helper()
	return f.WaitCondition(r, "Ready", metav1.ConditionTrue)
}

// WaitFailed waits for Ready=False at the current generation, with every part in its message.
func (f *fixture) WaitFailed(r ref, parts ...string) object {
	f.t.Helper()
	return f.WaitCondition(r, "Ready", metav1.ConditionFalse, parts...)
}

// Resync asks for a pass of a replication, and waits until that pass is over.
func (f *fixture) Resync(r ref) object {
	f.t.Helper()
	f.Patch(r, fmt.Sprintf(`{metadata: {annotations: {%q: %q}}}`, requestedAtAnnotation, rand.String(8)))
	return f.WaitText(r, "", "metadata", "annotations", requestedAtAnnotation)
}

// Events lists the events about an object, from every namespace.
func (f *fixture) Events(r ref) []corev1.Event {
	f.t.Helper()
	kind, _, _ := strings.Cut(r.Kind, ".")
	selector := fmt.Sprintf("involvedObject.kind=%s,involvedObject.namespace=%s,involvedObject.name=%s", kind, r.Namespace, r.Name)
	list, err := f.Client.CoreV1().Events("").List(f.Ctx(), metav1.ListOptions{FieldSelector: f.Expand(selector)})
	f.Must(err)
	return list.Items
}

// WaitEvent waits for an event about an object, with a reason and a part of its message.
func (f *fixture) WaitEvent(r ref, reason, part string) (found corev1.Event) {
	f.t.Helper()
	f.Eventually(func() error {
		var seen []string
		for _, found = range f.Events(r) {
			if found.Reason == reason && strings.Contains(found.Message, f.Expand(part)) {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return fmt.Errorf("%s has no event %s with %q, only %q", r, reason, part, seen)
	})
	return found
}
