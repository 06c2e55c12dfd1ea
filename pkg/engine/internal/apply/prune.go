package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// ErrLingering means that a target was deleted, and something still holds it.
var ErrLingering = errors.New("the object is being deleted, and has not gone yet")

// Prune ends entries, each by its recorded policy. Those that cannot be ended
// stay in the ledger, marked as failed, and are returned with their error.
func (a *Applier) Prune(ctx context.Context, parent Parent, entries []*ledger.Entry) map[*ledger.Entry]error {
	return a.eachTarget(ctx, parent, entries, (*cleanup).end)
}

// AbandonRefused ends, as the server itself, the entries whose cleanup was
// forbidden, by taking the parent's marks and managers off their targets. It
// is for a parent whose identity is gone for good, and returns what it left behind.
func (a *Applier) AbandonRefused(ctx context.Context, parent ledger.Parent, failures map[*ledger.Entry]error) (leftovers []string) {
	var refused []*ledger.Entry
	for entry, err := range failures {
		if apierrors.IsForbidden(err) {
			refused = append(refused, entry)
		}
	}
	a.eachTarget(ctx, Parent{Parent: parent, Identity: identity.Server}, refused, (*cleanup).abandon)
	for _, entry := range refused {
		if a.Ledger.Get(entry.ID()) == nil {
			leftovers = append(leftovers, entry.Target.String())
		}
	}
	return leftovers
}

// cleanup ends some of one parent's entries on one target.
type cleanup struct {
	applier  *Applier
	parent   Parent
	endpoint endpoint
	// ending is ordered so that the entries that keep the object come last.
	ending []*ledger.Entry
}

type cleanupStep func(*cleanup, context.Context, *ledger.Entry) error

func (a *Applier) eachTarget(ctx context.Context, parent Parent, entries []*ledger.Entry, step cleanupStep) map[*ledger.Entry]error {
	byTarget := map[ledger.Target][]*ledger.Entry{}
	for _, entry := range entries {
		byTarget[entry.Target] = append(byTarget[entry.Target], entry)
	}
	byRank := map[int][]ledger.Target{}
	for _, target := range slices.SortedFunc(maps.Keys(byTarget), func(x, y ledger.Target) int { return cmp.Compare(x.Name, y.Name) }) {
		byRank[pruneRank(target)] = append(byRank[pruneRank(target)], target)
	}
	results := make(chan map[*ledger.Entry]error, len(byTarget))
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		inLanes(a.Concurrency, byRank[rank], func(t ledger.Target) string { return t.Namespace }, func(target ledger.Target) {
			c := &cleanup{applier: a, parent: parent}
			results <- c.run(ctx, target, byTarget[target], step)
		})
	}
	close(results)
	failures := map[*ledger.Entry]error{}
	for result := range results {
		maps.Copy(failures, result)
	}
	return failures
}

// pruneRank puts last what others need: it may be what gives the identity its rights.
func pruneRank(target ledger.Target) int {
	switch {
	case !IsBinding(target):
		return 3 * (2 - rank(target.GroupKind()))
	case target.Namespace != "":
		return 1
	}
	return 2
}

func (c *cleanup) run(ctx context.Context, target ledger.Target, entries []*ledger.Entry, step cleanupStep) map[*ledger.Entry]error {
	a := c.applier
	defer a.locks.lock(target)()
	if c.load(entries); len(c.ending) == 0 {
		return nil
	}
	connectErr := c.connect(ctx)
	c.load(entries)
	failures := map[*ledger.Entry]error{}
	for _, entry := range slices.Clone(c.ending) {
		if a.Ledger.Get(entry.ID()) == nil {
			continue
		}
		err := connectErr
		if err == nil {
			err = step(c, ctx, entry)
		}
		if err == nil || kinds.IsNotServed(err) || ctx.Err() == nil && a.namespaceEnding(ctx, target.Namespace) {
			a.Ledger.Delete(entry.ID())
			continue
		}
		failures[entry] = err
		if ctx.Err() == nil {
			failed := *entry
			failed.Skipped, failed.Failure = false, ledger.Failure{Stage: ledger.Pruning, Cause: c.describe(err)}
			a.Ledger.Put(failed)
		}
	}
	return failures
}

// load finds what entries have become by now, and drops those that never were claims.
func (c *cleanup) load(entries []*ledger.Entry) {
	c.ending = nil
	for _, entry := range entries {
		switch current := c.applier.Ledger.Get(entry.ID()); {
		case current == nil:
		case !current.Claims():
			c.applier.Ledger.Delete(current.ID())
		case current.Policy.Orphan:
			c.ending = append(c.ending, current)
		default:
			c.ending = slices.Insert(c.ending, 0, current)
		}
	}
}

func (c *cleanup) connect(ctx context.Context) error {
	a, first := c.applier, c.ending[0]
	resource, err := a.Kinds.ResolveAnyVersion(ctx, kindOf(first))
	if err != nil {
		return err
	}
	if c.endpoint, err = a.endpoint(c.parent.Identity, resource, first.Target); err != nil {
		return err
	}
	return a.finishHandOver(ctx, c.endpoint, c.parent)
}

func (c *cleanup) describe(err error) string {
	// A release that is refused may echo what stays in the object.
	return Truncate(hideEchoes(err.Error()), maxCauseLength)
}

// others returns the target's claims and intents, less the given one.
func (c *cleanup) others(entry *ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(c.applier.Ledger.OnTarget(entry.Target), func(other *ledger.Entry) bool {
		return other.ID() == entry.ID() || !other.Claims()
	})
}

// staying leaves out of others those that are being removed in the same step.
func (c *cleanup) staying(others []*ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(slices.Clone(others), func(other *ledger.Entry) bool {
		return slices.ContainsFunc(c.ending, func(ending *ledger.Entry) bool { return ending.ID() == other.ID() && !ending.Policy.Orphan })
	})
}

func (c *cleanup) end(ctx context.Context, entry *ledger.Entry) error {
	if entry.State == ledger.Held && decideEnd(entry, c.staying(c.others(entry))) == remove {
		return c.remove(ctx, entry)
	}
	object, claim, others, err := c.observe(ctx, entry)
	if claim == nil {
		return err
	}
	switch decideEnd(claim, c.staying(others)) {
	case remove:
		return c.remove(ctx, claim)
	case release:
		if object, err = c.release(ctx, claim); object == nil {
			return err
		}
	}
	return c.leave(ctx, object, claim, others)
}

func (c *cleanup) abandon(ctx context.Context, entry *ledger.Entry) error {
	object, claim, others, err := c.observe(ctx, entry)
	if claim == nil {
		return err
	}
	return c.leave(ctx, object, claim, others)
}

// observe returns no claim if there is nothing left to clean up.
func (c *cleanup) observe(ctx context.Context, entry *ledger.Entry) (object metav1.Object, claim *ledger.Entry, others []*ledger.Entry, err error) {
	if object, err = c.endpoint.readMetadata(ctx); object == nil {
		return nil, nil, nil, err
	}
	live := watch.Summarize(object)
	return object, settle(entry, live), claimsOn(c.others(entry), live), nil
}

func (c *cleanup) remove(ctx context.Context, claim *ledger.Entry) error {
	gone, err := c.endpoint.delete(ctx, claim.UID)
	if gone || err != nil {
		return err
	}
	// The watch says when it has gone.
	c.applier.targets.Watch(ctx, c.endpoint.resource)
	if IsBinding(claim.Target) {
		// A binding grants access for as long as a finalizer holds it.
		patch := map[string]any{"metadata": map[string]any{"uid": claim.UID}, "subjects": nil}
		if _, err := c.endpoint.patch(ctx, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: marks.Manager}); err != nil {
			return c.endpoint.unlessAbsent(err)
		}
	}
	return ErrLingering
}

// IsBinding reports whether a target grants a role.
func IsBinding(target ledger.Target) bool {
	return target.Group == rbacv1.GroupName && (target.Kind == "RoleBinding" || target.Kind == "ClusterRoleBinding")
}

// release applies nothing under the claim's manager, so that the fields that it alone owns go.
func (c *cleanup) release(ctx context.Context, claim *ledger.Entry) (metav1.Object, error) {
	object, err := c.endpoint.apply(ctx, c.nothing(claim), metav1.PatchOptions{FieldManager: claim.Manager})
	if err != nil {
		return nil, fmt.Errorf("give up the fields of %s: %w", claim.Target, err)
	}
	return object, nil
}

// nothing is the content that names a claim's object and has no field.
func (c *cleanup) nothing(claim *ledger.Entry) map[string]any {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(c.endpoint.resource.GroupVersion().WithKind(claim.Target.Kind))
	empty.SetNamespace(claim.Target.Namespace)
	empty.SetName(claim.Target.Name)
	empty.SetUID(claim.UID)
	return empty.Object
}

// leave takes the claim's manager off the object, and leaves the marks of the others.
func (c *cleanup) leave(ctx context.Context, object metav1.Object, claim *ledger.Entry, others []*ledger.Entry) error {
	_, err := c.endpoint.amend(ctx, object, amendment{
		marks:    func(live *watch.Object) marks.Set { return marksFor(claim.Target, others, live, claim.Parent.Family) },
		managers: func(*watch.Object) map[string]string { return map[string]string{claim.Manager: ""} },
	})
	return err
}

// namespaceEnding reports whether a namespace is known to be gone or
// terminating. Its bindings go with it, so its objects answer 403, not 404.
func (a *Applier) namespaceEnding(ctx context.Context, name string) bool {
	if name == "" {
		return false
	}
	namespace, err := a.Cluster.Client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil
}
