// Package loop is the queue loop that every reconciler runs on.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/fair"
)

// The bounds of the delay before a failure is tried again.
const (
	MinBackoff = 100 * time.Millisecond
	MaxBackoff = 30 * time.Second
)

// ErrRetry has a sync tried again with backoff, for a cause that has been reported elsewhere.
var ErrRetry = errors.New("not finished yet")

// Backoff is the delay after so many failures in a row.
func Backoff(failures int) time.Duration {
	return min(MinBackoff<<min(max(failures-1, 0), 16), MaxBackoff)
}

// Coarse lengthens a long wait from now, so that it ends on a whole second. The timers
// of thousands of idle objects then wake the process together, which costs far less.
func Coarse(now time.Time, wait time.Duration) time.Duration {
	if wait < 20*time.Second {
		return wait
	}
	return wait + (time.Second-time.Duration(now.Add(wait).Nanosecond()))%time.Second
}

// Queue runs a sync for each key that is added, never twice at once for one key.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	name  string
	turns *turns[K]
}

// NewQueue returns a queue that syncs keys in order. Its metrics and log lines carry name.
func NewQueue[K comparable](name string, clock clock.WithTicker) *Queue[K] {
	return NewFairQueue[K](name, clock, nil)
}

// NewFairQueue returns a queue in which the shares of the keys take turns, and no share gets all workers.
func NewFairQueue[K comparable](name string, clock clock.WithTicker, shareOf func(K) fair.Share) *Queue[K] {
	q, config := &Queue[K]{name: name}, workqueue.TypedQueueConfig[K]{Name: name, Clock: clock}
	if shareOf != nil {
		q.turns = &turns[K]{shareOf: shareOf, scheduler: fair.Scheduler[K]{Limits: fair.Split(1)}, shares: map[K]fair.Share{}}
		config.Queue = q.turns
	}
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Name: name, Clock: clock, Queue: workqueue.NewTypedWithConfig(config)})
	q.TypedRateLimitingInterface = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[K](MinBackoff/10, MaxBackoff),
		workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying},
	)
	return q
}

// Run returns once ctx has ended and the workers have stopped. A failed sync is retried with backoff.
func (q *Queue[K]) Run(ctx context.Context, workers int, syncKey func(context.Context, K) error) {
	context.AfterFunc(ctx, q.ShutDown)
	q.turns.open(workers)
	lastSuccess.WithLabelValues(q.name).SetToCurrentTime()
	defer lastSuccess.DeleteLabelValues(q.name)
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for key, done := q.Get(); !done && ctx.Err() == nil; key, done = q.Get() {
				q.finish(ctx, key, syncKey(ctx, key))
			}
		})
	}
	group.Wait()
}

func (q *Queue[K]) finish(ctx context.Context, key K, err error) {
	defer q.Done(key)
	defer q.turns.done(key)
	if err == nil {
		q.Forget(key)
		syncs.WithLabelValues(q.name, "success").Inc()
		lastSuccess.WithLabelValues(q.name).SetToCurrentTime()
		return
	}
	result := "retry"
	if ctx.Err() == nil && !errors.Is(err, ErrRetry) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Sync failed", "queue", q.name, "key", key)
		result = "error"
	}
	syncs.WithLabelValues(q.name, result).Inc()
	q.AddRateLimited(key)
}

// OnChange calls changed with an object's state before and after each event.
// One of them is nil if the object appeared or went.
func OnChange[T any](informer cache.SharedInformer, changed func(before, after *T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(*T)) },
		UpdateFunc: func(before, after any) { changed(before.(*T), after.(*T)) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			changed(object.(*T), nil)
		},
	})
	return err
}
