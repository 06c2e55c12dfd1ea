package replication

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/load"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// slot returns the outcomes that syncSlot would have.
func (v *preview) slot(ctx context.Context, slot ledger.Slot) []capsule.PreviewTarget {
	whole := func(action capsule.PreviewAction, message string) []capsule.PreviewTarget {
		return []capsule.PreviewTarget{{Action: action, Tenant: slot.Tenant, Namespace: slot.Namespace, Message: message}}
	}
	it := v.plan.iterate(slot)
	switch {
	case v.plan.cordoned(slot):
		return whole(capsule.PreviewSkip, "the destination is cordoned")
	case it == nil:
		return v.retire(ctx, slot)
	}
	targets, err := v.previewer.Sync(ctx, v.batch(it))
	if err != nil {
		return whole(capsule.PreviewFail, err.Error())
	}
	return targets
}

func (v *preview) batch(it *replica.Iteration) apply.Batch {
	return apply.Batch{
		Parent:      apply.Parent{Parent: v.run.parent, Identity: v.plan.account.Username()},
		Destination: destinationOf(it),
		Render: func(ctx context.Context, _ bool) (apply.Rendering, error) {
			w := &renderer{run: v.run, plan: v.plan, it: it}
			return w.renderFrom(ctx, unwatched{renderer: w, preview: v})
		},
		Retired:        v.retired,
		Frozen:         v.plan.directory.Cordoned,
		NamespacedOnly: !v.run.parent.Global,
	}
}

func (v *preview) retire(ctx context.Context, slot ledger.Slot) (targets []capsule.PreviewTarget) {
	byIdentity := map[string][]*ledger.Entry{}
	for _, entry := range v.ledger.InSlot(v.run.parent.UID, slot) {
		// What a namespace's iteration put in that namespace, no other of the same scope can produce.
		local := v.plan.fits(slot) && slot.Namespace != "" && entry.Target.Namespace == slot.Namespace
		if entry.Claims() && !v.plan.directory.Cordoned(entry.Target.Namespace) && (local || !v.inherited().Has(entry.ID())) {
			username := v.run.cleaner(v.plan, entry)
			byIdentity[username] = append(byIdentity[username], entry)
		}
	}
	for _, username := range slices.Sorted(maps.Keys(byIdentity)) {
		targets = append(targets, v.previewer.Prune(ctx, apply.Parent{Parent: v.run.parent, Identity: username}, byIdentity[username])...)
	}
	return targets
}

// findInherited renders every iteration, since the heir of a claim may be on another page.
func (v *preview) findInherited(ctx context.Context) sets.Set[ledger.ID] {
	var mu sync.Mutex
	inherited := sets.New[ledger.ID]()
	var group errgroup.Group
	group.SetLimit(v.run.reconciler.Applier.Concurrency)
	for _, slot := range slices.DeleteFunc(v.plan.slots(), v.plan.cordoned) {
		group.Go(func() error {
			// An iteration that fails says so on its own page.
			ids, _ := v.previewer.Inherited(ctx, v.batch(v.plan.iterate(slot)))
			mu.Lock()
			defer mu.Unlock()
			inherited.Insert(ids...)
			return nil
		})
	}
	_ = group.Wait() // None returns an error.
	return inherited
}

// unwatched is a renderer's sources, read without a session and its watches.
type unwatched struct {
	*renderer
	preview *preview
}

// Read implements replica.Sources.
func (u unwatched) Read(ctx context.Context, request replica.Request) ([]*unstructured.Unstructured, error) {
	loader, username := u.run.reconciler.Loader, u.plan.account.Username()
	if why := u.preview.powerless(username, request.Query.Namespace); why != "" {
		return nil, fmt.Errorf("cannot preview a read of %s: %s; apply one that has a block first, or set spec.serviceAccount", request.Query, why)
	}
	resource, err := loader.Kinds.Resolve(ctx, request.Query.Kind)
	if err != nil {
		return nil, err
	}
	query := load.Query{Query: request.Query, Identity: username, Resource: resource}
	read, _ := u.preview.reads.LoadOrStore(query, sync.OnceValues(func() (*load.Result, error) { return loader.Read(ctx, query) }))
	result, err := read.(func() (*load.Result, error))()
	if err != nil {
		return nil, err
	}
	return result.Objects, nil
}
