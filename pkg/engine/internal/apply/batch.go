package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/pkg/engine/clean"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

var errNoNamespace = errors.New("the kind is namespaced, and the object names no namespace")

// Object is one thing that a parent wants in the cluster.
type Object struct {
	// Content is placed and cleaned by the Applier, so it must not be shared.
	Content *unstructured.Unstructured
	Origin  string
	Manager string
	Policy  ledger.Policy
	// Condition is nil if there is none.
	Condition *expr.Condition
	// Basis is set if Content was made from the target itself. It reports
	// whether the live target, nil if absent, is still what was read then.
	Basis func(live metav1.Object) bool
	// Secrets are those that went into Content. Messages hide their values.
	Secrets []*unstructured.Unstructured
}

// Rendering is all that a parent wants for one destination.
type Rendering struct {
	Objects []Object
	// Kept are targets whose claims stay as they are, though no object names them.
	Kept []ledger.Target
}

// Batch is the work for one destination of one parent.
type Batch struct {
	Parent      Parent
	Destination ledger.Destination
	// Render is called again if a target changed under an object that was made for one state of it.
	Render func(ctx context.Context, again bool) (Rendering, error)
	// Retired, if set, reports whether the parent no longer has a slot, so that its claims may be handed over.
	Retired func(ledger.Slot) bool
	// Frozen, if set, reports whether nothing may be applied or cleaned up in a namespace.
	Frozen func(namespace string) bool
	// NamespacedOnly refuses the whole batch if it holds a cluster-scoped kind.
	NamespacedOnly bool
}

func (b Batch) frozen(target ledger.Target) bool {
	return b.Frozen != nil && b.Frozen(target.Namespace)
}

// ClusterScopedError refuses a kind where only namespaced ones are allowed.
func ClusterScopedError(resource kinds.Resource) error {
	return replica.ClusterScopedError(resource.GroupVersion().WithKind(resource.Kind))
}

// Sync renders a batch, applies it, and cleans up what the destination no
// longer has. An error means that the batch could not be rendered, and nothing
// was cleaned up. Each target's own outcome is in the ledger.
func (a *Applier) Sync(ctx context.Context, batch Batch) error {
	var rendering Rendering
	var all []*write
	done := map[ledger.ID]bool{}
	for attempt, again := 1, true; again && attempt <= maxAttempts; attempt++ {
		var err error
		if rendering, err = batch.Render(ctx, attempt > 1); err != nil {
			return err
		}
		if all, err = a.prepare(ctx, batch, rendering.Objects); err != nil {
			return err
		}
		a.handOver(ctx, batch, all)
		pending := slices.DeleteFunc(slices.Clone(all), func(w *write) bool { return done[w.wanted.ID()] })
		again = a.runAll(ctx, batch, pending, done)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	a.Prune(ctx, batch.Parent, a.unwanted(batch, all, rendering.Kept))
	return nil
}

// prepare puts the objects in the order of their writes. If one manager names a target twice, the first wins.
func (a *Applier) prepare(ctx context.Context, batch Batch, objects []Object) ([]*write, error) {
	writes := make([]*write, 0, len(objects))
	seen := make(map[ledger.ID]bool, len(objects))
	for _, object := range objects {
		resource, problem := a.Kinds.Resolve(ctx, object.Content.GroupVersionKind())
		if problem == nil && !resource.Namespaced {
			if batch.NamespacedOnly {
				return nil, ClusterScopedError(resource)
			}
			object.Content.SetNamespace("")
		}
		if problem == nil && resource.Namespaced && object.Content.GetNamespace() == "" {
			problem = errNoNamespace
		}
		w := a.newWrite(batch, object, resource, problem)
		if id := w.wanted.ID(); !seen[id] && !batch.frozen(id.Target) {
			seen[id] = true
			writes = append(writes, w)
		}
	}
	slices.SortStableFunc(writes, func(x, y *write) int {
		return cmp.Compare(rank(x.wanted.Target.GroupKind()), rank(y.wanted.Target.GroupKind()))
	})
	return writes, nil
}

func (a *Applier) newWrite(batch Batch, object Object, resource kinds.Resource, problem error) *write {
	parent, content := batch.Parent, object.Content
	target := TargetOf(content)
	cleanErr := clean.Target(content, parent.Family)
	var tenant string
	if a.MemberOf != nil {
		tenant = a.MemberOf(target.Namespace)
	}
	if tenant != "" && cleanErr == nil {
		cleanErr = clean.InTenant(content)
	}
	encoded, encodeErr := json.Marshal(content.Object)
	endpoint, clientErr := a.endpoint(parent.Identity, resource, target)
	return &write{
		applier:  a,
		object:   object,
		endpoint: endpoint,
		problem:  cmp.Or(problem, cleanErr, encodeErr, clientErr),
		wanted: ledger.Entry{
			Target: target, Version: content.GroupVersionKind().Version, Parent: parent.Parent, Manager: object.Manager,
			Destination: batch.Destination, Origin: object.Origin, State: ledger.Held,
			Identity: parent.Identity, Policy: object.Policy, Until: parent.Until.UTC(), MemberOf: tenant,
			// The parent's UID salts the hash, as content may be a weak password.
			Content: watch.Hash(append(encoded, parent.UID...)),
		},
	}
}

// TargetOf identifies an object. Parts that are too long for any object are
// cut, so that a faulty one can still be listed with its failure.
func TargetOf(object *unstructured.Unstructured) ledger.Target {
	const limit = 512
	kind := object.GroupVersionKind()
	return ledger.Target{
		Group: Truncate(kind.Group, limit), Kind: Truncate(kind.Kind, limit),
		Namespace: Truncate(object.GetNamespace(), limit), Name: Truncate(object.GetName(), limit),
	}
}

// rank puts first what other objects need to exist.
func rank(kind schema.GroupKind) int {
	switch kind.String() {
	case "Namespace", "CustomResourceDefinition.apiextensions.k8s.io":
		return 0
	case "Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io":
		return 1
	}
	return 2
}

// runAll notes the writes that are over in done, and reports whether any must be rendered again.
func (a *Applier) runAll(ctx context.Context, batch Batch, writes []*write, done map[ledger.ID]bool) (again bool) {
	var mu sync.Mutex
	inLanes(a.Concurrency, writes, func(w *write) string { return w.wanted.Target.Namespace }, func(w *write) {
		if ctx.Err() != nil || batch.frozen(w.wanted.Target) {
			return
		}
		stale := errors.Is(w.run(ctx), errMoved) && w.guarded()
		mu.Lock()
		defer mu.Unlock()
		done[w.wanted.ID()] = !stale
		again = again || stale
	})
	return again
}

// inLanes runs items in order. If they span several namespaces, those with
// none go first, and then the namespaces go side by side.
func inLanes[T any](limit int, items []T, namespace func(T) string, run func(T)) {
	runEach := func(items []T) {
		for _, item := range items {
			run(item)
		}
	}
	lanes := map[string][]T{}
	for _, item := range items {
		lanes[namespace(item)] = append(lanes[namespace(item)], item)
	}
	first := lanes[""]
	if delete(lanes, ""); len(lanes) <= 1 {
		runEach(items)
		return
	}
	runEach(first)
	var group errgroup.Group
	group.SetLimit(limit)
	for _, lane := range lanes {
		group.Go(func() error {
			runEach(lane)
			return nil
		})
	}
	_ = group.Wait() // No lane returns an error.
}

// unwanted returns the destination's entries that the rendering no longer has.
// While any object has an unknown kind or place, it may be meant for any of
// the claims, so all of those stay.
func (a *Applier) unwanted(batch Batch, writes []*write, kept []ledger.Target) []*ledger.Entry {
	wanted := make(map[ledger.ID]bool, len(writes))
	uncertain := false
	for _, w := range writes {
		wanted[w.wanted.ID()] = true
		uncertain = uncertain || w.endpoint.resource.Kind == "" || errors.Is(w.problem, errNoNamespace)
	}
	return slices.DeleteFunc(a.Ledger.InSlot(batch.Parent.UID, batch.Destination.Slot()), func(entry *ledger.Entry) bool {
		return wanted[entry.ID()] || batch.frozen(entry.Target) ||
			entry.Claims() && (uncertain || slices.Contains(kept, entry.Target))
	})
}
