package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

const movePoll = 250 * time.Millisecond

// side is one kind of replication, as Capsule or Tenure serves it.
type side struct {
	name string
	dynamic.ResourceInterface
}

// find returns nil if there is no such replication.
func (s side) find(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	found, err := s.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

// edit changes a replication as it is now. A controller's writes to its status do not make that fail.
func (s side) edit(ctx context.Context, name string, dryRun []string, change func(*unstructured.Unstructured) error) (edited *unstructured.Unstructured, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if edited, err = s.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if err := change(edited); err != nil {
			return err
		}
		edited, err = s.Update(ctx, edited, metav1.UpdateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
		return err
	})
	return edited, err
}

// move takes one replication from one side to the other. The new one is made first, cordoned, so that the
// spec is always stored somewhere and the two never write at the same time.
type move struct {
	client   dynamic.Interface
	name     string
	from, to side
	// namespace is empty for a GlobalTenantResource.
	namespace string
	// back is set if it goes from Tenure to Capsule.
	back bool

	// old and arrived are the replications as the plan found them. Either may be nil.
	old, arrived *unstructured.Unstructured
	// next is what the new replication should be in the end.
	next *unstructured.Unstructured
	// notes are warnings, each a sentence without its full stop.
	notes []string
}

// plan checks the move, and returns the steps that are left of it.
func (m *move) plan(ctx context.Context) (plan []step, err error) {
	if m.old, err = m.from.find(ctx, m.name); err != nil {
		return nil, err
	}
	if m.arrived, err = m.to.find(ctx, m.name); err != nil {
		return nil, err
	}
	switch begun := underWay(m.arrived); {
	case m.old == nil && m.arrived == nil && m.namespace != "":
		return nil, fmt.Errorf("%s has no replication %q in the namespace %q", m.from.name, m.name, m.namespace)
	case m.old == nil && m.arrived == nil:
		return nil, fmt.Errorf("%s has no replication %q", m.from.name, m.name)
	case m.old == nil && !begun:
		m.noteUnmoved()
		return nil, nil
	case underWay(m.old) && m.arrived != nil && !begun:
		return nil, fmt.Errorf("it is still being moved to %s: finish that first", m.from.name)
	case m.arrived != nil && !begun:
		return nil, m.nameTaken()
	case m.arrived != nil && m.arrived.GetDeletionTimestamp() != nil, !begun && m.old.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("replication %q is being deleted", m.name)
	}
	m.next = m.arrived
	if m.old != nil && m.old.GetDeletionTimestamp() == nil {
		if err := m.check(ctx); err != nil {
			return nil, fmt.Errorf("%s cannot be moved to %s:\n%w", m.name, m.to.name, err)
		}
		plan = append(plan, step{
			fmt.Sprintf("Store %s %s in %s, cordoned for now", m.next.GetKind(), m.name, m.to.name),
			func(ctx context.Context) error { return m.store(ctx, nil) },
		}, step{
			fmt.Sprintf("Delete it in %s, in such a way that its %s stay", m.from.name, cli.Count(int(statusOf(m.old).Size), "object")),
			func(ctx context.Context) error { return m.retire(ctx, nil) },
		})
	}
	if m.old != nil {
		plan = append(plan, step{fmt.Sprintf("Wait until %s has let go of the objects", m.from.name), m.awaitRelease})
	}
	last := fmt.Sprintf("Uncordon it in %s, and wait until it has taken the objects over and is Ready", m.to.name)
	if m.next.GetAnnotations()[wasCordoned] == "true" {
		last = fmt.Sprintf("Leave it cordoned in %s, as it was. The objects are unprotected until it is uncordoned and takes them over", m.to.name)
	}
	return append(plan, step{last, m.start}), nil
}

// noteUnmoved explains how a replication that was made by hand gets the copies that Capsule has left behind.
func (m *move) noteUnmoved() {
	if !m.back && m.arrived.GetAnnotations()[marks.FromCapsule] == "" {
		m.notef(`Tenure's replication was not moved from Capsule. If it should take over copies that Capsule has left, give it the annotation %s: "true"`, marks.FromCapsule)
	}
}

// nameTaken says which of two replications of one name can be deleted without deleting a copy.
func (m *move) nameTaken() error {
	idle := func(replication *unstructured.Unstructured) bool {
		return len(copiesIn(replication)) == 0 && !statusOf(replication).Truncated
	}
	remedy := "both have written objects, so one of them needs another name"
	if idle(m.arrived) {
		remedy = fmt.Sprintf("delete the one in %s, which has written no object, and try again", m.to.name)
	} else if idle(m.old) {
		remedy = fmt.Sprintf("delete the one in %s, which has written no object, and stop whatever applies it", m.from.name)
	}
	return fmt.Errorf("%s has a replication %q of its own: %s", m.to.name, m.name, remedy)
}

func underWay(replication *unstructured.Unstructured) bool {
	return replication != nil && replication.GetAnnotations()[wasCordoned] != ""
}

// convert sets m.next. With an error it may still be set, so that more can be checked.
func (m *move) convert() (err error) {
	if m.back {
		m.next, err = toCapsule(m.old)
	} else {
		m.next = fromCapsule(m.old, tenure.SchemeGroupVersion)
	}
	if m.next != nil {
		// A move that is turned round has cordoned the old replication itself.
		was := cmp.Or(m.old.GetAnnotations()[wasCordoned], strconv.FormatBool(specOf(m.next)["cordoned"] == true))
		annotate(m.next, wasCordoned, was)
	}
	return err
}

func annotate(object *unstructured.Unstructured, key, value string) {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{key: value}))
}

// store creates the new replication, or brings the one from an interrupted run up to date.
func (m *move) store(ctx context.Context, dryRun []string) (err error) {
	held := m.next.DeepCopy()
	specOf(held)["cordoned"] = true
	// Whoever uncordons it too early must not have it take objects that Capsule still holds.
	unstructured.RemoveNestedField(held.Object, "metadata", "annotations", marks.FromCapsule)
	if m.arrived == nil {
		_, err = m.to.Create(ctx, held, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
		return err
	}
	_, err = m.to.edit(ctx, m.name, dryRun, func(live *unstructured.Unstructured) error {
		if live.GetUID() != m.arrived.GetUID() || live.GetGeneration() != m.arrived.GetGeneration() || !maps.Equal(live.GetAnnotations(), m.arrived.GetAnnotations()) {
			// Another run may have finished the move, and its result must not be cordoned again.
			return fmt.Errorf("it has changed in %s since it was checked", m.to.name)
		}
		live.Object["spec"] = specOf(held)
		live.SetLabels(held.GetLabels())
		live.SetAnnotations(held.GetAnnotations())
		return nil
	})
	return err
}

// retire tells the old replication to leave its objects, and deletes it only in that state.
func (m *move) retire(ctx context.Context, dryRun []string) error {
	generation := m.old.GetGeneration()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		told, err := m.from.edit(ctx, m.name, dryRun, func(live *unstructured.Unstructured) error {
			switch {
			case live.GetUID() != m.old.GetUID() || live.GetGeneration() != generation:
				return errors.New("its spec has changed since it was checked")
			case m.back:
				annotate(live, marks.ToCapsule, "true")
			case specOf(live)["pruningOnDelete"] != false:
				annotate(live, wasPruning, "true")
				specOf(live)["pruningOnDelete"] = false
			}
			return nil
		})
		if err != nil {
			return err
		}
		options := metav1.DeleteOptions{DryRun: dryRun}
		if dryRun == nil {
			generation = told.GetGeneration()
			options.Preconditions = &metav1.Preconditions{UID: new(told.GetUID()), ResourceVersion: new(told.GetResourceVersion())}
		}
		if !m.back {
			// The replication then stays until no object has it as an owner, even one that Capsule has lost track of.
			options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		}
		return m.from.Delete(ctx, m.name, options)
	})
}

func (m *move) awaitRelease(ctx context.Context) error {
	return m.await(ctx, m.from, func(live *unstructured.Unstructured) (string, error) {
		switch {
		case live == nil:
			return "", nil
		case live.GetUID() != m.old.GetUID():
			return "", fmt.Errorf("something has created it again in %s: pause the tool that applies it", m.from.name)
		}
		return lingering(live), nil
	})
}

// lingering says why a deleted replication has not gone.
func lingering(replication *unstructured.Unstructured) string {
	why := fmt.Sprintf("it is held by the finalizers %v", replication.GetFinalizers())
	for _, item := range statusOf(replication).ProcessedItems {
		if item.Failed() {
			return why + ", and reports: " + item.Status.Message
		}
	}
	return why
}

// start gives the new replication the cordon that the old one had. The annotation that holds it goes last, and ends the move.
func (m *move) start(ctx context.Context) error {
	cordoned := m.next.GetAnnotations()[wasCordoned] == "true"
	_, err := m.to.edit(ctx, m.name, nil, func(live *unstructured.Unstructured) error {
		if specOf(live)["cordoned"] = cordoned; !m.back {
			annotate(live, marks.FromCapsule, "true")
		}
		return nil
	})
	if err == nil && !cordoned {
		err = m.await(ctx, m.to, func(live *unstructured.Unstructured) (string, error) { return unready(live), nil })
	}
	if err != nil {
		return err
	}
	_, err = m.to.edit(ctx, m.name, nil, func(live *unstructured.Unstructured) error {
		unstructured.RemoveNestedField(live.Object, "metadata", "annotations", wasCordoned)
		return nil
	})
	return err
}

// unready says why a replication is not Ready, or nothing if it is.
func unready(replication *unstructured.Unstructured) string {
	if replication == nil {
		return "it does not exist"
	}
	status := statusOf(replication)
	switch ready := meta.FindStatusCondition(status.Conditions, managed.ConditionReady); {
	case ready == nil || status.ObservedGeneration < replication.GetGeneration():
		return "its controller has not reported on it yet"
	case ready.Status != metav1.ConditionTrue:
		return "it is not Ready: " + ready.Message
	}
	return ""
}

// await reads the replication until obstacle names none.
func (m *move) await(ctx context.Context, in side, obstacle func(*unstructured.Unstructured) (string, error)) error {
	var last string
	err := wait.PollUntilContextCancel(ctx, movePoll, true, func(ctx context.Context) (bool, error) {
		live, err := in.find(ctx, m.name)
		if err == nil {
			last, err = obstacle(live)
		}
		return last == "", err
	})
	if deadline, limited := ctx.Deadline(); err != nil && limited && time.Until(deadline) < movePoll {
		// The client has several ways to say that the time is up.
		err = errors.New("the time allowed by --timeout is up")
	}
	if err != nil && last != "" {
		return fmt.Errorf("in %s, %s: %w", in.name, last, err)
	}
	return err
}
