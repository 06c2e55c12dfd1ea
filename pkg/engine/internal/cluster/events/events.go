// Package events records Kubernetes events for the reconcilers. They emit one
// only when something has happened, so nothing is merged or dropped as spam.
package events

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/text"
)

const (
	controller    = "tenure.dev/engine"
	maxNoteLength = 1024
	// backlog is how many events of one owner may wait.
	backlog = 1024
	// senders is how many events are sent at a time. Each owner gets one sender, so its events stay in order.
	senders = 8
	// bulkSenders is low, so that bulk events leave the API server to more urgent writes.
	bulkSenders = 2
)

// Event is something that happened to an object.
type Event struct {
	Regarding corev1.ObjectReference
	// Namespace holds the event. It defaults to that of the object.
	Namespace string
	// Fallback, if set, holds the event when Namespace is terminating or gone.
	Fallback string
	// Name, if set, makes recording the event a second time do nothing.
	Name string
	// Type is corev1.EventTypeNormal or corev1.EventTypeWarning.
	Type   string
	Reason string
	Action string
	Note   string
	Labels map[string]string
	// Bulk marks one of very many events. Those wait apart, so they hold up no others, and none is dropped.
	Bulk bool
}

// Abandoned names the objects that a parent had to leave behind when its namespace
// was deleted. A terminating namespace refuses new events, so the caller names another.
func Abandoned(parent corev1.ObjectReference, namespace string, leftovers []string) Event {
	return Event{
		Regarding: parent, Namespace: namespace, Type: corev1.EventTypeWarning, Reason: "CleanupAbandoned", Action: "Prune",
		Note: fmt.Sprintf("%s %s/%s was deleted with its namespace, and its account could not remove %d objects. They stay, unprotected: %s",
			parent.Kind, parent.Namespace, parent.Name, len(leftovers), strings.Join(slices.Sorted(slices.Values(leftovers)), ", ")),
	}
}

// Emitter records events in the background.
type Emitter interface{ Emit(Event) }

// Recorder creates events as the server.
type Recorder struct {
	// Names gives the objects of events the names under which they are served. Set it before the first event.
	Names names.Own

	client   eventsclient.EventsGetter
	clock    clock.PassiveClock
	instance string
	// ctx ends the recording of emitted events.
	ctx     context.Context
	ownerOf func(namespace string) string
	senders *fair.Pool
	bulk    *fair.Pool

	mu      sync.Mutex
	pending map[string]int
}

// NewRecorder returns a Recorder whose Emit works until ctx ends. The owners of the events' namespaces take turns.
func NewRecorder(ctx context.Context, client eventsclient.EventsGetter, clock clock.PassiveClock, ownerOf func(namespace string) string) *Recorder {
	host, _ := os.Hostname()
	return &Recorder{
		client: client, clock: clock, instance: cmp.Or(host, "tenure"),
		ctx: ctx, ownerOf: ownerOf, senders: fair.NewPool(fair.Limits{IdleOwner: senders}), pending: map[string]int{},
		bulk: fair.NewPool(fair.Split(bulkSenders)),
	}
}

// Emit records an event in the background. It never blocks: past the backlog, events are only logged.
func (r *Recorder) Emit(event Event) {
	owner := r.ownerOf(event.Regarding.Namespace)
	send := func() {
		if err := r.Record(r.ctx, event); err != nil {
			klog.FromContext(r.ctx).V(2).Info("Event not recorded", "object", event.Regarding.Name, "reason", event.Reason, "err", err)
		}
	}
	if event.Bulk {
		r.bulk.Go(fair.Share{Owner: owner}, send)
		return
	}
	if r.count(owner, 1) > backlog {
		r.count(owner, -1)
		klog.FromContext(r.ctx).Info("Event dropped", "object", event.Regarding.Name, "reason", event.Reason)
		return
	}
	r.senders.Go(fair.Share{Owner: owner}, func() {
		defer r.count(owner, -1)
		send()
	})
}

func (r *Recorder) count(owner string, change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending[owner] += change; r.pending[owner] == 0 {
		delete(r.pending, owner)
	}
	return r.pending[owner]
}

// Record creates an event now.
func (r *Recorder) Record(ctx context.Context, event Event) error {
	event.Regarding.APIVersion = r.Names.APIVersion(event.Regarding.APIVersion, event.Regarding.Kind)
	prefix := event.Regarding.Name
	if len(validation.IsDNS1123Subdomain(prefix)) > 0 {
		prefix = strings.ToLower(event.Regarding.Kind)
	}
	namespace := cmp.Or(event.Namespace, event.Regarding.Namespace, metav1.NamespaceDefault)
	object := &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Name: event.Name, Labels: event.Labels},
		EventTime:           metav1.NewMicroTime(r.clock.Now()),
		ReportingController: controller,
		ReportingInstance:   r.instance,
		Regarding:           event.Regarding,
		Type:                event.Type,
		Reason:              event.Reason,
		Action:              event.Action,
		Note:                text.Truncate(event.Note, maxNoteLength),
	}
	if event.Name == "" {
		object.GenerateName = strings.TrimRight(prefix[:min(len(prefix), 50)], ".-") + "-"
	}
	_, err := r.client.Events(namespace).Create(ctx, object, metav1.CreateOptions{})
	if event.Fallback != "" && (apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)) {
		_, err = r.client.Events(event.Fallback).Create(ctx, object, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
