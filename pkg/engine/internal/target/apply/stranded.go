package apply

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

const (
	// sweepsPerGrace is how many sweeps run in one grace period. More would notice
	// sooner that an old object has lost its claim, but each one lists every kind.
	sweepsPerGrace = 5
	// searchers is how many kinds are listed at a time.
	searchers = 2
	// searchOverlap allows for creation timestamps in whole seconds, and for a cache that lags.
	searchOverlap = 2 * time.Second
)

// Sweeper removes the protection marks of objects that no claim protects, such as an
// object that was restored from a backup without its parent. It deletes nothing.
type Sweeper struct {
	Applier *Applier
	// Families are those whose claims this server would know of.
	Families []marks.Family
	// Grace gives a parent time to come back.
	Grace time.Duration
	// Lifted reports an object that has lost its protection. It may be called concurrently.
	Lifted func(resource kinds.Resource, target ledger.Target, uid types.UID)

	// due yields each namespace when the grace of one of its objects is over.
	due workqueue.TypedDelayingInterface[string]

	mu       sync.Mutex
	searches map[schema.GroupKind]*search
}

// search is what the sweeps know of one kind.
type search struct {
	running bool
	// covered is the creation time up to which the kind's objects have been seen.
	covered time.Time
	// found holds the stranded objects by namespace. Sweeper.mu guards it.
	found map[string]map[types.UID]suspect
}

// suspect is an object whose protection is lifted at a time, unless a claim appears.
type suspect struct {
	resource kinds.Resource
	target   ledger.Target
	uid      types.UID
	due      time.Time
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	s.searches = map[schema.GroupKind]*search{}
	s.due = workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Clock: s.Applier.Clock})
	var group sync.WaitGroup
	defer group.Wait()
	defer s.due.ShutDown()
	group.Go(func() { s.liftWhenDue(ctx) })

	searching := newCrew(searchers)
	defer searching.wait()
	ticker := s.Applier.Clock.NewTicker(s.Grace / sweepsPerGrace)
	defer ticker.Stop()
	for ctx.Err() == nil {
		resources, err := s.Applier.Kinds.Listable(ctx)
		if err != nil {
			klog.FromContext(ctx).V(2).Info("Some kinds were not searched for stranded protection", "err", err)
		}
		for _, resource := range resources {
			searching.start(func() { s.sweep(ctx, resource) })
		}
		select {
		case <-ctx.Done():
		case <-ticker.C():
		}
	}
}

// sweep searches one kind, unless the last search is still running. A failed search forgets nothing.
func (s *Sweeper) sweep(ctx context.Context, resource kinds.Resource) {
	last, now := s.begin(resource.GroupKind()), s.Applier.Clock.Now()
	if last.running {
		return
	}
	found, err := s.find(ctx, resource, last)
	next := search{covered: now.Add(-searchOverlap), found: found}
	if since := s.Applier.Ledger.Since(); next.covered.Before(since) {
		next.covered = since
	}
	if err != nil {
		klog.FromContext(ctx).V(2).Info("A kind was not searched for stranded protection", "kind", resource.GroupKind(), "err", err)
		next = last
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.searches[resource.GroupKind()] = &next
	for namespace := range next.found {
		s.due.Add(namespace)
	}
}

// begin marks a kind's search as running, and returns it as it was before.
func (s *Sweeper) begin(kind schema.GroupKind) search {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.searches[kind] == nil {
		s.searches[kind] = &search{covered: s.Applier.Ledger.Since()}
	}
	last := *s.searches[kind]
	s.searches[kind].running = true
	return last
}

func (s *Sweeper) find(ctx context.Context, resource kinds.Resource, last search) (map[string]map[types.UID]suspect, error) {
	found := map[string]map[types.UID]suspect{}
	err := s.Applier.targets.EachProtected(ctx, resource, func(target ledger.Target, live *watch.Object) {
		if !s.stranded(resource, target, live) {
			return
		}
		s.mu.Lock()
		due := last.found[target.Namespace][live.UID].due
		s.mu.Unlock()
		if due.IsZero() {
			due = plan.StrandedSince(live.Created, last.covered, s.Applier.Clock.Now()).Add(s.Grace)
		}
		if found[target.Namespace] == nil {
			found[target.Namespace] = map[types.UID]suspect{}
		}
		found[target.Namespace][live.UID] = suspect{resource: resource, target: target, uid: live.UID, due: due}
	})
	return found, err
}

func (s *Sweeper) stranded(resource kinds.Resource, target ledger.Target, live *watch.Object) bool {
	if !slices.Contains(s.Families, marks.FamilyOf(live.Marks[marks.MarkProtectedBy])) || live.Marks[marks.MarkTarget] != target.Mark() {
		return false
	}
	s.Applier.Ledger.Resolve(target, resource.Recorded().Version)
	return !plan.Protects(s.Applier.Ledger.OnTarget(target), live)
}
