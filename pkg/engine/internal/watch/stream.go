// Package watch tells the engine when targets and sources change. It sees
// metadata only, as the server, and keeps nothing that could hold content.
package watch

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
)

const (
	pageSize = 500
	// startTimeout bounds how long work waits for a new stream. It goes on without one.
	startTimeout = 10 * time.Second
	minRetry     = 200 * time.Millisecond
	maxRetry     = 30 * time.Second
)

// Cluster is what streams watch.
type Cluster struct {
	Client metadata.Interface
	// Renewal is how long one watch request lasts, up to half as long again.
	// One that the server has not ended by twice that has stalled.
	Renewal time.Duration
}

// Scope narrows a stream. Empty fields do not narrow.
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

// List visits the metadata of everything in scope, and returns the list's resourceVersion.
func (c Cluster) List(ctx context.Context, scope Scope, visit func(*metav1.PartialObjectMetadata)) (string, error) {
	options := scope.options()
	options.Limit = pageSize
	for {
		page, err := c.page(ctx, scope, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return page.ResourceVersion, nil
		}
	}
}

func (c Cluster) page(ctx context.Context, scope Scope, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return c.Client.Resource(scope.Resource).Namespace(scope.Namespace).List(ctx, options)
}

// consumer is what a stream feeds.
type consumer interface {
	// restart runs at first and whenever events may have been missed. It
	// returns the resourceVersion to watch from.
	restart(ctx context.Context) (string, error)
	observe(event watch.EventType, object *metav1.PartialObjectMetadata)
	// fail says that nothing is being observed until the next restart.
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
}

func newStream(cluster Cluster, scope Scope) *stream {
	s := &stream{cluster: cluster, scope: scope, started: make(chan struct{})}
	s.markStarted = sync.OnceFunc(func() { close(s.started) })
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
	for delay := minRetry; ; delay = min(2*delay, maxRetry) {
		began := time.Now()
		version, err := c.restart(ctx)
		if err == nil {
			s.markStarted()
			err = s.follow(ctx, c, version)
		}
		c.fail()
		s.markStarted()
		if time.Since(began) > maxRetry {
			delay = minRetry
		}
		klog.FromContext(ctx).V(2).Info("Watch ended", "resource", s.scope.Resource, "namespace", s.scope.Namespace, "err", err)
		if !pause(ctx, delay) {
			return
		}
	}
}

// follow renews the watch for as long as it can resume where it left off.
func (s *stream) follow(ctx context.Context, c consumer, version string) error {
	for {
		err := s.watchOnce(ctx, c, &version)
		// Other errors, such as a refused connection, lose no events.
		var status apierrors.APIStatus
		if errors.As(err, &status) && !apierrors.IsTooManyRequests(err) {
			return err
		}
		if !pause(ctx, minRetry) {
			return ctx.Err()
		}
	}
}

func (s *stream) watchOnce(ctx context.Context, c consumer, version *string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*s.cluster.Renewal)
	defer cancel()
	options := s.scope.options()
	options.ResourceVersion, options.AllowWatchBookmarks = *version, true
	options.TimeoutSeconds = new(int64((s.cluster.Renewal + rand.N(s.cluster.Renewal/2)).Seconds()))
	watcher, err := s.cluster.Client.Resource(s.scope.Resource).Namespace(s.scope.Namespace).Watch(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return apierrors.FromObject(event.Object)
		}
		*version = object.ResourceVersion
		c.observe(event.Type, object)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Before reports whether resourceVersion a is known to be older than b.
func Before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
