package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// catchUpPoll is how often a reader looks whether a Mirror has caught up.
const catchUpPoll = 2 * time.Millisecond

// ErrNotMirrored means that a Mirror is not running, or is still reading the store.
var ErrNotMirrored = errors.New("the ledger is being read")

// Mirror follows the store's entries, so that a replica that does not lead can answer from memory.
type Mirror struct {
	Store   Store
	Watcher clientv3.Watcher

	state atomic.Pointer[mirrored]
}

// mirrored is the outcome of one reading of the store: a ledger, or the reason why there is none.
type mirrored struct {
	ledger *Ledger
	err    error
	// revision is that of the store which the ledger has reached.
	revision atomic.Int64
	// watching is the context of the watch, by which etcd's client finds its stream.
	watching context.Context
}

// Run follows the store until ctx ends, and then lets go of the entries.
func (m *Mirror) Run(ctx context.Context) {
	defer m.state.Store(nil)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := m.follow(ctx); ctx.Err() == nil {
			m.state.Store(&mirrored{err: err})
			klog.FromContext(ctx).Error(err, "This replica's copy of the ledger will be read again")
		}
	}, time.Second)
}

func (m *Mirror) follow(ctx context.Context) error {
	// A member that is cut off would otherwise keep a silent watch open.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	m.state.Store(nil)
	from, err := m.Store.revision(ctx)
	if err != nil {
		return err
	}
	state := &mirrored{watching: ctx}
	if state.ledger, err = Snapshot(ctx, m.Store); err != nil {
		return err
	}
	state.ledger.resolved = map[ID]ID{}
	// The snapshot may be newer. Repeating changes does no harm, since a reader waits for the present revision.
	state.revision.Store(from)
	prefix := m.Store.Prefix + formatPrefix
	changes := m.Watcher.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(from+1))
	m.state.Store(state)
	for response := range changes {
		if err := response.Err(); err != nil {
			return fmt.Errorf("watch the ledger: %w", err)
		}
		if err := state.apply(prefix, &response); err != nil {
			return err
		}
	}
	return errors.New("the watch of the ledger has ended")
}

func (s *mirrored) apply(prefix string, response *clientv3.WatchResponse) error {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range response.Events {
		id, err := parseKey(strings.TrimPrefix(string(event.Kv.Key), prefix))
		if err != nil {
			return err
		}
		l.unindexStored(id)
		if event.Type == clientv3.EventTypePut {
			entry, err := decode(event.Kv, 0)
			if err != nil {
				return err
			}
			l.unindex(entry.ID())
			l.index(entry)
		}
		// The header's revision may be ahead of the events while a watch catches up.
		s.revision.Store(event.Kv.ModRevision)
	}
	if response.IsProgressNotify() {
		s.revision.Store(response.Header.Revision)
	}
	return nil
}

// Current returns a ledger that holds every change that was stored before the call. It goes on changing, and the
// caller must only read it.
func (m *Mirror) Current(ctx context.Context) (*Ledger, error) {
	state := m.state.Load()
	if state == nil {
		return nil, ErrNotMirrored
	} else if state.err != nil {
		return nil, state.err
	}
	present, err := m.Store.revision(ctx)
	if err != nil {
		return nil, err
	}
	return state.ledger, wait.PollUntilContextCancel(ctx, catchUpPoll, true, func(context.Context) (bool, error) {
		if state.revision.Load() >= present {
			return true, nil
		}
		// The store's last changes may be to other keys, of which the watch says nothing unless it is asked.
		if state.watching.Err() != nil || m.Watcher.RequestProgress(state.watching) != nil {
			return false, ErrNotMirrored
		}
		return false, nil
	})
}
