package notify

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// maxSleep bounds the wait for a reminder, so that it is sent even if the system clock jumps.
const maxSleep = time.Minute

// watch observes every object of the sources, and then their changes, until the result is called.
// first says that there was no receiver before, so the troubles that are found at once may be old.
func (n *Notifier) watch(ctx context.Context, first bool) (unwatch func()) {
	ctx, unwatch = context.WithCancel(ctx)
	handler := cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, listed bool) { n.observe(object.(metav1.Object), first && listed) },
		UpdateFunc: func(before, after any) {
			if old := before.(metav1.Object); old.GetUID() != after.(metav1.Object).GetUID() {
				n.forget(old.GetUID())
			}
			n.observe(after.(metav1.Object), false)
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			n.observe(object.(metav1.Object), false)
			n.forget(object.(metav1.Object).GetUID())
		},
	}
	var listed []cache.InformerSynced
	for _, source := range n.sources {
		registration, err := source.AddEventHandler(handler)
		if err != nil {
			// The informer has stopped, so the term is over.
			return unwatch
		}
		context.AfterFunc(ctx, func() { _ = source.RemoveEventHandler(registration) })
		listed = append(listed, registration.HasSynced)
	}
	n.group.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), listed...) {
			n.forgetUnvisited()
		}
	})
	return unwatch
}

// observe queues the notices that an object's status calls for.
func (n *Notifier) observe(object metav1.Object, mayBeOld bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if permit, ok := object.(*addons.ResourcePermit); ok {
		n.observePermit(permit)
		return
	}
	current := troubles(object)
	if !mayBeOld {
		for i := range current {
			current[i].at = n.Clock.Now()
		}
	}
	// A trouble that is over is forgotten.
	n.setSeen(object.GetUID(), n.announce(object, current))
}

func (n *Notifier) observePermit(permit *addons.ResourcePermit) {
	now := n.Clock.Now()
	// Nothing is forgotten of a permit, because Settle may have seen a later version than the cache has.
	seen := n.seen[permit.UID]
	keys := slices.Concat(seen, n.announce(permit, permitOccurrences(permit, now, seen)))
	slices.Sort(keys)
	n.setSeen(permit.UID, slices.Compact(keys))
	if at, ends := reminderTime(permit, now); ends && now.Before(at) && len(n.receivers) > 0 {
		n.reminders.AddAfter(cache.MetaObjectToName(permit).String(), min(at.Sub(now), maxSleep))
	}
}

// revisit observes a permit that no event has brought. If the permit has left the cache, what was
// seen of it may be forgotten already, and its whole history would be sent again.
func (n *Notifier) revisit(permit *addons.ResourcePermit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if cached, exists, _ := n.permits.Get(permit); exists && cached.(*addons.ResourcePermit).UID == permit.UID {
		n.observePermit(permit)
	}
}

func (n *Notifier) remind(_ context.Context, key string) error {
	permit, exists, err := n.permits.GetByKey(key)
	if exists {
		n.revisit(permit.(*addons.ResourcePermit))
	}
	return err
}

// announce queues the occurrences that have not been seen, and returns the keys to record as seen. Those
// are stored after the notices, so a crash can repeat a notice and cannot lose one. A key is recorded
// even if every filter refuses it, so that a wider filter does not bring up the past.
func (n *Notifier) announce(object metav1.Object, occurrences []occurrence) (keys []string) {
	n.unvisited.Delete(object.GetUID())
	if len(n.receivers) == 0 {
		return nil
	}
	owner, namespace := n.origin(object)
	for _, o := range occurrences {
		_, known := slices.BinarySearch(n.seen[object.GetUID()], o.key)
		record := known || o.open
		for _, r := range n.receivers {
			if known || o.at.Before(r.since) {
				continue
			}
			if record = true; r.settings.filter.passes(o.topic, namespace) {
				n.serial++
				notice := o.notice(object.GetUID())
				about := &notice.Data.Object
				about.APIVersion = n.Names.APIVersion(about.APIVersion, about.Kind)
				n.enqueue(r, &parcel{Serial: n.serial, Owner: owner, Notice: notice})
			}
		}
		if record {
			keys = append(keys, o.key)
		}
	}
	slices.Sort(keys)
	return keys
}

// origin returns whose turns an object's notices take, and its namespace if it has one.
func (n *Notifier) origin(object metav1.Object) (owner string, namespace *metav1.ObjectMeta) {
	name := object.GetNamespace()
	if name == "" {
		return string(object.GetUID()), nil
	}
	found := n.Namespace(name)
	if found != nil {
		namespace = &found.ObjectMeta
	}
	return fair.OwnerOf(name, found), namespace
}

func (n *Notifier) forget(object types.UID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setSeen(object, nil)
}

// forgetUnvisited forgets the objects that went while no engine ran.
func (n *Notifier) forgetUnvisited() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for object := range n.unvisited {
		n.setSeen(object, nil)
	}
	n.unvisited.Clear()
}
