// Package notify tells receivers outside the cluster about permits, held prunes, stopped rollouts and
// failed windows. It reads what has happened from the status of those objects, so the reconcilers never
// wait for a receiver, and a new leader finds whatever the last one had not queued yet.
package notify

import (
	"context"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/names"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// Config holds what the Notifier works with.
type Config struct {
	// Names gives the objects of notices the names under which they are served.
	Names  names.Own
	Ledger *ledger.Ledger
	Clock  clock.WithTicker
	// Cluster acts as the server. The receivers' Secrets are in ServerNamespace.
	Cluster         kubernetes.Interface
	ServerNamespace string
	// Namespace returns nil if there is none of that name.
	Namespace func(name string) *corev1.Namespace
}

// Notifier queues and sends notices. While there is no receiver, it only watches for one.
type Notifier struct {
	Config
	client *http.Client
	// sources are the caches of the objects to report on. permits is one of them, or nil.
	sources   []cache.SharedIndexInformer
	permits   cache.Store
	reminders *loop.Queue[string]
	group     sync.WaitGroup

	// mu is never held during a request. It also guards the fields of the receivers.
	mu        sync.Mutex
	receivers map[types.UID]*receiver
	// configured is set once the receivers' Secrets have been read.
	configured bool
	// seen has the sorted keys of the occurrences that need no more notice, by object.
	seen map[types.UID][]string
	// unvisited has the objects that an earlier leader has seen and this one has not.
	unvisited sets.Set[types.UID]
	serial    int64
}

// New returns a Notifier with the queues that the ledger holds.
func New(config Config) *Notifier {
	n := &Notifier{
		Config: config, client: newClient(), reminders: loop.NewQueue[string]("permit-reminders", config.Clock),
		receivers: map[types.UID]*receiver{}, seen: map[types.UID][]string{}, unvisited: sets.New[types.UID](),
	}
	n.load()
	return n
}

// Follow adds caches of replications or windows. It must be called before Run.
func (n *Notifier) Follow(sources ...cache.SharedIndexInformer) {
	n.sources = append(n.sources, sources...)
}

// FollowPermits is Follow for the cache of permits.
func (n *Notifier) FollowPermits(permits cache.SharedIndexInformer) {
	n.permits = permits.GetStore()
	n.Follow(permits)
}

// Run returns once ctx has ended.
func (n *Notifier) Run(ctx context.Context) {
	defer n.group.Wait()
	n.group.Go(func() { n.reminders.Run(ctx, 1, n.remind) })

	secrets := coreinformers.NewFilteredSecretInformer(n.Cluster, n.ServerNamespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = marks.ReceiverSelector })
	changed := make(chan struct{}, 1)
	// Only an informer that has stopped refuses a handler.
	_ = loop.OnChange(secrets, func(_, _ *corev1.Secret) { signal(changed) })
	n.group.Go(func() { secrets.RunWithContext(ctx) })
	cache.WaitFor(ctx, "", secrets.HasSyncedChecker())

	var unwatch func()
	for ctx.Err() == nil {
		before, after := n.configure(ctx, directory.List[corev1.Secret](secrets))
		if after > 0 && unwatch == nil {
			unwatch = n.watch(ctx, before == 0)
		} else if after == 0 && unwatch != nil {
			unwatch()
			unwatch = nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Settle returns once the notices of a permit are stored. It is called before a permit
// goes, because a new leader could not find them afterwards. It waits for no receiver.
func (n *Notifier) Settle(ctx context.Context, permit *addons.ResourcePermit) error {
	n.mu.Lock()
	idle, configured := len(n.receivers) == 0, n.configured
	n.mu.Unlock()
	if idle {
		return nil
	}
	if !configured {
		return loop.ErrRetry
	}
	n.revisit(permit)
	return n.Ledger.Flush(ctx)
}

// signal wakes the reader of a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
