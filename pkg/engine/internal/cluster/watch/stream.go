// Package watch tells the engine when targets and sources change. It watches as
// the server, so it asks for metadata only, and keeps nothing that could hold content.
package watch

import (
	"context"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

// startTimeout bounds how long work waits for a new watch. After that, the work goes on without one.
const startTimeout = 10 * time.Second

var retry = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}

// Cluster lists and watches metadata.
type Cluster struct {
	Client metadata.Interface
	// A watch request lasts between 1 and 1.5 times Renewal. If the API server
	// has not ended it after twice Renewal, it has stalled and is abandoned.
	Renewal time.Duration
}

// Scope selects the objects of a list or watch. An empty field selects everything.
type Scope struct {
	Resource  schema.GroupVersionResource
	Namespace string
	Name      string
	Selector  string
}

func (s Scope) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: s.Selector}
	if s.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.Name).String()
	}
	return options
}

// Each visits every object of a list, with one page in memory at a time.
func Each[L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(runtime.Object) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, options, visit)
}

// List visits the metadata of everything in scope, and returns the list's resourceVersion.
func (c Cluster) List(ctx context.Context, scope Scope, visit func(*metav1.PartialObjectMetadata)) (string, error) {
	if err := kinds.CheckNamespace(scope.Namespace); err != nil {
		return "", err
	}
	var version string
	page := func(ctx context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
		list, err := c.in(scope).List(ctx, options)
		if err == nil {
			version = list.ResourceVersion
		}
		return list, err
	}
	if err := Each(ctx, page, scope.options(), func(object runtime.Object) error {
		visit(object.(*metav1.PartialObjectMetadata))
		return nil
	}); err != nil {
		return "", err
	}
	return version, nil
}

func (c Cluster) in(scope Scope) metadata.ResourceInterface {
	return c.Client.Resource(scope.Resource).Namespace(scope.Namespace)
}

// consumer receives the events of a stream.
type consumer interface {
	// restart runs at first and whenever events may have been missed. It
	// returns the resourceVersion to watch from.
	restart(ctx context.Context) (string, error)
	observe(event watch.EventType, object *metav1.PartialObjectMetadata)
	// fail says that no events will arrive until the next restart.
	fail()
}

// stream keeps one watch going through expiry, stalls and refusals.
type stream struct {
	cluster Cluster
	scope   Scope
	stop    context.CancelFunc
	// started is closed once the first attempt has worked, failed or taken too long.
	started     chan struct{}
	markStarted func()
	// tried is closed once that attempt has worked or failed, however long it took.
	tried     chan struct{}
	markTried func()
}

func newStream(cluster Cluster, scope Scope) *stream {
	s := &stream{cluster: cluster, scope: scope, started: make(chan struct{}), tried: make(chan struct{})}
	s.markStarted = sync.OnceFunc(func() { close(s.started) })
	s.markTried = sync.OnceFunc(func() {
		s.markStarted()
		close(s.tried)
	})
	return s
}

func (s *stream) start(ctx context.Context, c consumer) {
	ctx, s.stop = context.WithCancel(ctx)
	time.AfterFunc(startTimeout, s.markStarted)
	go s.run(ctx, c)
}

func (s *stream) awaitStart(ctx context.Context) {
	select {
	case <-s.started:
	case <-ctx.Done():
	}
}

func (s *stream) run(ctx context.Context, c consumer) {
	defer s.markTried()
	feed := feed{stream: s, consumer: c}
	lister := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: feed.list, WatchFuncWithContext: feed.watch}, feed)
	reflector := cache.NewReflectorWithOptions(lister, &metav1.PartialObjectMetadata{}, feed, cache.ReflectorOptions{Name: s.scope.Resource.String(), Backoff: &retry})
	// This returns only when ctx ends.
	_ = retry.DelayWithReset(clock.RealClock{}, 2*retry.Cap).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := reflector.ListAndWatchWithContext(ctx)
		c.fail()
		s.markTried()
		klog.FromContext(ctx).V(2).Info("Watch ended", "resource", s.scope.Resource, "namespace", s.scope.Namespace, "err", err)
		return false, nil
	})
}

// feed connects a Reflector to a consumer. The consumer does the listing and the
// Reflector gets an empty list, so the metadata of a whole kind is never in memory at once.
type feed struct {
	*stream
	consumer
}

func (f feed) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	version, err := f.restart(ctx)
	f.markTried()
	return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
}

func (f feed) watch(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
	if err := kinds.CheckNamespace(f.scope.Namespace); err != nil {
		return nil, err
	}
	options := f.scope.options()
	options.ResourceVersion, options.AllowWatchBookmarks = from.ResourceVersion, true
	options.TimeoutSeconds = new(int64(wait.Jitter(f.cluster.Renewal, 0.5).Seconds()))
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(2*f.cluster.Renewal, cancel)
	return f.cluster.in(f.scope).Watch(ctx, options)
}

func (f feed) pass(event watch.EventType, object any) error {
	f.observe(event, object.(*metav1.PartialObjectMetadata))
	return nil
}

func (f feed) Add(object any) error    { return f.pass(watch.Added, object) }
func (f feed) Update(object any) error { return f.pass(watch.Modified, object) }
func (f feed) Delete(object any) error { return f.pass(watch.Deleted, object) }
func (f feed) Bookmark(version string) error {
	return f.pass(watch.Bookmark, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}})
}
func (feed) Replace([]any, string) error           { return nil }
func (feed) Resync() error                         { return nil }
func (feed) IsWatchListSemanticsUnSupported() bool { return true }

// Before reports whether resourceVersion a is known to be older than b.
func Before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
