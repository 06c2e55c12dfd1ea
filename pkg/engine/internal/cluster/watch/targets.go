package watch

import (
	"context"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

// Targets caches a summary of every marked object, for the kinds it was asked about.
type Targets struct {
	ctx     context.Context
	cluster Cluster
	updated Listener

	mu    sync.Mutex
	kinds map[schema.GroupKind]*targetKind
}

// Listener is told of each new state of a target. changed is false if its summary
// differs only in its resourceVersion and generation, as after an update of its status.
type Listener func(target kinds.Target, changed bool)

// NewTargets returns a cache whose watches end with ctx.
func NewTargets(ctx context.Context, cluster Cluster, updated Listener) *Targets {
	return &Targets{ctx: ctx, cluster: cluster, updated: updated, kinds: map[schema.GroupKind]*targetKind{}}
}

// Cached is what the cache holds for one target.
type Cached struct {
	// Object is nil if the target is absent or has lost its marks.
	Object *Object
	// AsOf is the resourceVersion that the cache has reached.
	AsOf string
}

// Watch starts watching a kind, if need be, and waits for the first list.
func (t *Targets) Watch(ctx context.Context, resource kinds.Resource) {
	t.mu.Lock()
	kind := t.kinds[resource.GroupKind()]
	var known map[types.NamespacedName]*compact
	if kind != nil && kind.stream.scope.Resource != resource.GroupVersionResource && kind.broken() {
		// The version that was being watched may no longer be served.
		kind.stream.stop()
		// What it last saw tells the new watch which objects have gone since.
		known, kind = kind.snapshot(), nil
	}
	if kind == nil {
		scope := Scope{Resource: resource.GroupVersionResource, Selector: marks.ManagedBy}
		kind = &targetKind{kind: resource.GroupKind(), updated: t.updated, stream: newStream(t.cluster, scope), objects: known}
		t.kinds[kind.kind] = kind
		kind.stream.start(t.ctx, kind)
	}
	t.mu.Unlock()
	kind.stream.awaitStart(ctx)
}

// AwaitList waits for the first list of a watched kind, even if Watch has given up on it. A list of
// very many objects takes long, but far less than reading each of them.
func (t *Targets) AwaitList(ctx context.Context, kind schema.GroupKind) {
	if watched := t.kind(kind); watched != nil {
		select {
		case <-watched.stream.tried:
		case <-ctx.Done():
		}
	}
}

// Lookup reports false if the target's kind is not being watched just now.
func (t *Targets) Lookup(target kinds.Target) (Cached, bool) {
	kind := t.kind(target.GroupKind())
	if kind == nil {
		return Cached{}, false
	}
	kind.mu.RLock()
	defer kind.mu.RUnlock()
	object := kind.objects[types.NamespacedName{Namespace: target.Namespace, Name: target.Name}]
	return Cached{Object: object.expand(target), AsOf: kind.asOf}, kind.asOf != ""
}

// Each visits the marked objects of a kind: from the cache if it is watched, else from a list.
func (t *Targets) Each(ctx context.Context, resource kinds.Resource, visit func(kinds.Target, *Object)) error {
	if kind := t.kind(resource.GroupKind()); kind != nil && kind.each(visit) {
		return nil
	}
	return t.list(ctx, resource, marks.ManagedBy, visit)
}

// EachProtected visits the objects of a kind that have the protected-by label. The cache
// holds only those that also have managed-by, so the rest always come from a list.
func (t *Targets) EachProtected(ctx context.Context, resource kinds.Resource, visit func(kinds.Target, *Object)) error {
	ifProtected := func(target kinds.Target, object *Object) {
		if object.Marks[marks.MarkProtectedBy] != "" {
			visit(target, object)
		}
	}
	selector := marks.ProtectedBy
	if kind := t.kind(resource.GroupKind()); kind != nil && kind.each(ifProtected) {
		selector += ",!" + marks.ManagedBy
	}
	return t.list(ctx, resource, selector, ifProtected)
}

func (t *Targets) list(ctx context.Context, resource kinds.Resource, selector string, visit func(kinds.Target, *Object)) error {
	scope := Scope{Resource: resource.GroupVersionResource, Selector: selector}
	_, err := t.cluster.List(ctx, scope, func(object *metav1.PartialObjectMetadata) {
		visit(targetOf(resource.GroupKind(), nameOf(object)), Summarize(object))
	})
	return err
}

func (t *Targets) kind(kind schema.GroupKind) *targetKind {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kinds[kind]
}

type targetKind struct {
	kind    schema.GroupKind
	stream  *stream
	updated Listener

	mu      sync.RWMutex
	objects map[types.NamespacedName]*compact
	// asOf is empty while the cache cannot be trusted.
	asOf   string
	failed bool
}

func (k *targetKind) broken() bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.failed
}

func (k *targetKind) snapshot() map[types.NamespacedName]*compact {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return maps.Clone(k.objects)
}

func (k *targetKind) each(visit func(kinds.Target, *Object)) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if k.asOf == "" {
		return false
	}
	for name, object := range k.objects {
		target := targetOf(k.kind, name)
		visit(target, object.expand(target))
	}
	return true
}

func (k *targetKind) restart(ctx context.Context) (string, error) {
	objects := map[types.NamespacedName]*compact{}
	version, err := k.stream.cluster.List(ctx, k.stream.scope, func(object *metav1.PartialObjectMetadata) {
		objects[nameOf(object)] = k.compact(object)
	})
	if err != nil {
		return "", err
	}
	k.mu.Lock()
	previous := k.objects
	k.objects, k.asOf, k.failed = objects, version, false
	k.mu.Unlock()

	// Only this goroutine writes to the maps, so it reads them without the lock.
	for name, object := range objects {
		if old := previous[name]; old == nil || old.resourceVersion != object.resourceVersion || !object.equivalent(old) {
			k.updated(targetOf(k.kind, name), !object.equivalent(old))
		}
	}
	for name := range previous {
		if objects[name] == nil {
			k.updated(targetOf(k.kind, name), true)
		}
	}
	return version, nil
}

func (k *targetKind) observe(event watch.EventType, object *metav1.PartialObjectMetadata) {
	var current *compact
	if event == watch.Added || event == watch.Modified {
		current = k.compact(object)
	}
	name := nameOf(object)
	k.mu.Lock()
	previous := k.objects[name]
	if current != nil {
		k.objects[name] = current
	} else {
		delete(k.objects, name)
	}
	k.asOf = object.ResourceVersion
	k.mu.Unlock()
	if current != nil || previous != nil {
		k.updated(targetOf(k.kind, name), !current.equivalent(previous))
	}
}

func (k *targetKind) fail() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asOf, k.failed = "", true
}

func nameOf(object *metav1.PartialObjectMetadata) types.NamespacedName {
	return types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
}

func targetOf(kind schema.GroupKind, name types.NamespacedName) kinds.Target {
	return kinds.Target{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name}
}
