package registration

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	resyncPeriod = time.Minute
	firstRetry   = 100 * time.Millisecond
	longestRetry = 10 * time.Second
	syncTimeout  = 30 * time.Second
	// pause bounds the rate of writes when replicas disagree, as in an upgrade.
	pause = 250 * time.Millisecond
)

// Keeper runs one sync function: at start, when a watched object changes, after
// a failure, and every minute. It is also a readiness check.
type Keeper struct {
	name    string
	sync    func(context.Context) error
	clock   clock.WithTicker
	changed chan struct{}
	synced  chan struct{}
	// failure says why no sync has succeeded yet. It is nil once one has.
	failure atomic.Pointer[error]
}

// NewKeeper returns a Keeper whose readiness check has the given name.
func NewKeeper(name string, clock clock.WithTicker, sync func(context.Context) error) *Keeper {
	k := &Keeper{name: name, sync: sync, clock: clock, changed: make(chan struct{}, 1), synced: make(chan struct{})}
	pending := errors.New("not registered yet")
	k.failure.Store(&pending)
	return k
}

// Trigger asks for a sync, and does not wait for it.
func (k *Keeper) Trigger() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Watch syncs whenever an object whose name starts with prefix changes.
func (k *Keeper) Watch(informer cache.SharedInformer, prefix string) error {
	notify := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil && strings.HasPrefix(name.Name, prefix) {
			k.Trigger()
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, obj any) { notify(obj) },
		DeleteFunc: notify,
	})
	return err
}

// Run blocks until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	// A ticker keeps a tick that comes during a sync or the pause after it.
	resync := k.clock.NewTicker(resyncPeriod)
	defer resync.Stop()
	for backoff := firstRetry; ctx.Err() == nil; {
		if err := k.syncOnce(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Registration failed, will retry", "check", k.name)
			k.sleep(ctx, backoff)
			backoff = min(2*backoff, longestRetry)
			continue
		}
		backoff = firstRetry
		k.sleep(ctx, pause)
		select {
		case <-ctx.Done():
		case <-k.changed:
		case <-resync.C():
		}
	}
}

func (k *Keeper) syncOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := k.sync(ctx)
	switch {
	case k.failure.Load() == nil:
	case err != nil:
		k.failure.Store(&err)
	default:
		k.failure.Store(nil)
		close(k.synced)
	}
	return err
}

func (k *Keeper) sleep(ctx context.Context, d time.Duration) {
	timer := k.clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C():
	}
}

// Synced is closed after the first successful sync.
func (k *Keeper) Synced() <-chan struct{} {
	return k.synced
}

// Name names the readiness check.
func (k *Keeper) Name() string {
	return k.name
}

// Check fails until a sync has succeeded. Later failures are only logged: they
// would hit every replica at once, and taking the API down would mend nothing.
func (k *Keeper) Check(*http.Request) error {
	if failure := k.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
