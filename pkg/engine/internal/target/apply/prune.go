package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/text"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
)

// ErrLingering means that a target was deleted, but a finalizer still holds it.
var ErrLingering = errors.New("the object is being deleted, and has not gone yet")

// IsLingering reports whether a write or a deletion only waits for a deleted object to go.
func IsLingering(err error) bool {
	return errors.Is(err, ErrLingering) || errors.Is(err, plan.ErrBeingDeleted)
}

// Prune ends entries, each by the policy that it recorded. An entry that cannot be
// ended stays in the ledger as failed, and is returned with its error.
func (a *Applier) Prune(ctx context.Context, parent Parent, entries []*ledger.Entry) map[*ledger.Entry]error {
	if parent.ToCapsule {
		return a.eachTarget(ctx, parent, entries, (*cleanup).handBack)
	}
	return a.eachTarget(ctx, parent, entries, (*cleanup).end)
}

// AbandonRefused gives up the entries that Prune was forbidden to end. It is for a
// parent whose account is gone for good. It removes the parent's marks and field
// managers as the server, and returns the names of the objects that stay behind.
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
			leftovers = append(leftovers, entry.Shown().Target.String())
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
	byTarget := groupByTarget(entries)
	byRank := map[int][]ledger.Target{}
	for _, target := range slices.SortedFunc(maps.Keys(byTarget), func(x, y ledger.Target) int { return cmp.Compare(x.Name, y.Name) }) {
		byRank[plan.PruneRank(target)] = append(byRank[plan.PruneRank(target)], target)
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

func groupByTarget(entries []*ledger.Entry) map[ledger.Target][]*ledger.Entry {
	byTarget := map[ledger.Target][]*ledger.Entry{}
	for _, entry := range entries {
		byTarget[entry.Target] = append(byTarget[entry.Target], entry)
	}
	return byTarget
}

func (c *cleanup) run(ctx context.Context, target ledger.Target, entries []*ledger.Entry, step cleanupStep) map[*ledger.Entry]error {
	a := c.applier
	defer a.locks.lock(target)()
	if c.load(entries); len(c.ending) == 0 {
		return nil
	}
	connectErr := c.connect(ctx, c.ending[0])
	if connectErr == nil {
		connectErr = a.finishHandOver(ctx, c.endpoint, c.parent)
	}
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
		if err == nil || c.moot(ctx, entry, err) {
			a.Ledger.Delete(entry.ID())
			continue
		}
		failures[entry] = err
		if ctx.Err() == nil {
			failed := *entry
			failed.Skipped, failed.Failure = false, ledger.Failure{Stage: ledger.Pruning, Cause: c.describe(entry, err), Lingering: IsLingering(err)}
			a.Ledger.Put(failed)
		}
	}
	return failures
}

// load reads the entries from the ledger again, and deletes those that never wrote anything.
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

func (c *cleanup) connect(ctx context.Context, entry *ledger.Entry) error {
	if entry.Unresolved() {
		return errUnresolved
	}
	// Another parent's claim on this target may still be under its alias.
	c.applier.Ledger.Resolve(entry.Target, entry.Version)
	resource, err := c.applier.Kinds.ResolveAnyVersion(ctx, entry.Kind())
	if err == nil {
		c.endpoint, err = c.applier.endpoint(c.parent.Identity, resource, entry.Target)
		c.endpoint.shown = entry.Shown().Target
	}
	return err
}

func (c *cleanup) describe(entry *ledger.Entry, err error) string {
	// The error of a refused release may quote values that stay in the object.
	return text.Truncate(redact.Echoes(entry.Hide(err.Error())), maxCauseLength)
}

// others returns the target's claims and intents, less the given one.
func (c *cleanup) others(entry *ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(c.applier.Ledger.OnTarget(entry.Target), func(other *ledger.Entry) bool {
		return other.ID() == entry.ID() || !other.Claims()
	})
}

// staying returns those of others that this cleanup does not delete or release.
func (c *cleanup) staying(others []*ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(slices.Clone(others), func(other *ledger.Entry) bool {
		return slices.ContainsFunc(c.ending, func(ending *ledger.Entry) bool { return ending.ID() == other.ID() && !ending.Policy.Orphan })
	})
}

// ending is the decision about how one claim ends. It is zero if nothing is left to do.
type ending struct {
	action plan.Action
	object metav1.Object
	claim  *ledger.Entry
	others []*ledger.Entry
}

// presume decides from the ledger alone.
func (c *cleanup) presume(entry *ledger.Entry) plan.Action {
	return plan.End(entry, c.staying(c.others(entry)))
}

func (c *cleanup) readAndDecide(ctx context.Context, entry *ledger.Entry, detail detail) (ending, error) {
	object, err := c.endpoint.read(ctx, detail)
	if object == nil {
		return ending{}, err
	}
	live := watch.Summarize(object)
	claim, others := plan.Settle(entry, live), plan.ClaimsOn(c.others(entry), live)
	if claim == nil {
		return ending{}, nil
	}
	return ending{action: plan.End(claim, c.staying(others)), object: object, claim: claim, others: others}, nil
}

func (c *cleanup) end(ctx context.Context, entry *ledger.Entry) error {
	if entry.State == ledger.Held && c.presume(entry) == plan.Delete {
		// The delete names the UID, so it needs no read first.
		return c.remove(ctx, entry)
	}
	e, err := c.readAndDecide(ctx, entry, metadataOnly)
	switch e.action {
	case "":
		return err
	case plan.Delete:
		return c.remove(ctx, e.claim)
	case plan.Release:
		return c.releaseAndLeave(ctx, e)
	}
	return c.leave(ctx, e)
}

func (c *cleanup) abandon(ctx context.Context, entry *ledger.Entry) error {
	e, err := c.readAndDecide(ctx, entry, metadataOnly)
	if e.claim == nil {
		return err
	}
	return c.leave(ctx, e)
}

func (c *cleanup) remove(ctx context.Context, claim *ledger.Entry) error {
	gone, err := c.endpoint.delete(ctx, claim.UID)
	if gone || err != nil {
		return err
	}
	// The watch wakes the parent when the object has gone.
	c.applier.targets.Watch(ctx, c.endpoint.resource)
	if plan.IsBinding(claim.Target) {
		// A binding that a finalizer holds still grants access, until it has no subjects.
		patch := map[string]any{"metadata": map[string]any{"uid": claim.UID}, "subjects": nil}
		if _, err := c.endpoint.patch(ctx, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: marks.Manager}); err != nil {
			return c.endpoint.unlessAbsent(err)
		}
	}
	return ErrLingering
}

// leave removes the claim's field manager and marks, and keeps those of the other claims.
func (c *cleanup) leave(ctx context.Context, e ending) error {
	_, err := c.endpoint.amend(ctx, e.object, amendment{
		marks: func(live *watch.Object) marks.Set {
			return plan.Marks(e.claim.Target, e.others, live, e.claim.Parent.Family)
		},
		managers: func(*watch.Object) map[string]string { return map[string]string{e.claim.Manager: ""} },
	})
	return err
}

// moot reports whether a failed cleanup does not matter, because no object can have
// the name, the kind is no longer served, or the namespace is being deleted. The
// account's bindings go with the namespace, so requests there get 403, not 404.
func (c *cleanup) moot(ctx context.Context, entry *ledger.Entry, err error) bool {
	switch {
	case entry.Unresolved():
		return false
	case kinds.IsNotServed(err) || errors.Is(err, kinds.ErrInvalidPath) || kinds.CheckNamespace(entry.Target.Namespace) != nil:
		return true
	case entry.Target.Namespace == "" || ctx.Err() != nil:
		return false
	}
	namespaces := c.applier.Cluster.Client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	namespace, err := namespaces.Get(ctx, entry.Target.Namespace, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil
}
