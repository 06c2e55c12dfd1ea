package ledger

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

const (
	// linger is how long changes are collected into a batch if nobody waits for them.
	linger = 50 * time.Millisecond
	// worthSharing is the size at which a batch no longer lingers for callers that are in no hurry.
	worthSharing  = 32
	commitTimeout = 10 * time.Second
	retryDelay    = 500 * time.Millisecond
	// largeNote is the size beyond which a note has a transaction to itself, so that none exceeds etcd's limit.
	largeNote = 4 << 10
)

// batch is one transaction's worth of changes.
type batch struct {
	// changes are keyed by storedID, and a nil entry is a delete.
	changes map[ID]*Entry
	notes   map[string]*note
	// cleared, if set, is a prefix whose keys are all deleted.
	cleared string
	// closed is set if nothing may be added.
	closed bool
	// due is set once the batch is to be committed without further delay.
	due  bool
	done chan struct{}
}

func (b *batch) size() int { return len(b.changes) + len(b.notes) }

// writer commits batches in order. Changes that arrive during one fsync share the next.
type writer struct {
	store Store
	fence Fence
	// ready tells run that a batch is due.
	ready chan struct{}

	mu    sync.Mutex
	queue []*batch
	// last is the newest batch, committed or not.
	last *batch
}

func newWriter(store Store, fence Fence) *writer {
	return &writer{store: store, fence: fence, ready: make(chan struct{}, 1)}
}

func (w *writer) enqueue(changes map[ID]*Entry) {
	if w == nil || len(changes) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.batchFor(len(changes), false).changes, changes)
}

func (w *writer) enqueueNote(key string, n *note) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.batchFor(1, len(n.Value) > largeNote).notes[key] = n
	}
}

func (w *writer) enqueueDeletion(prefix string) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.batchFor(1, true).cleared = prefix
	}
}

// batchFor returns the batch that takes a number of changes. If alone is set, it takes no others.
func (w *writer) batchFor(changes int, alone bool) *batch {
	if alone || len(w.queue) == 0 || w.last.closed || w.last.size()+changes > maxOperations {
		b := &batch{changes: map[ID]*Entry{}, notes: map[string]*note{}, closed: alone, done: make(chan struct{})}
		if len(w.queue) > 0 {
			w.hurry(w.last)
		}
		w.last, w.queue = b, append(w.queue, b)
		time.AfterFunc(linger, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.hurry(b)
		})
	}
	return w.last
}

// hurry makes a batch due. The caller holds the lock.
func (w *writer) hurry(b *batch) {
	if b.due {
		return
	}
	b.due = true
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// flush waits for the newest batch, which goes on lingering if it has fewer than atLeast changes.
func (w *writer) flush(ctx context.Context, atLeast int) error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	last := w.last
	if last != nil && last.size() >= atLeast {
		w.hurry(last)
	}
	w.mu.Unlock()
	if last == nil {
		return nil
	}
	select {
	case <-last.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *writer) run(ctx context.Context) error {
	for {
		for next := w.take(); next != nil; next = w.take() {
			if err := w.commit(ctx, next); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.ready:
		}
	}
}

func (w *writer) take() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 || !w.queue[0].due {
		return nil
	}
	next := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	return next
}

// commit retries until it succeeds. That is safe, because no write to the cluster
// starts before its intent is stored.
func (w *writer) commit(ctx context.Context, b *batch) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, commitTimeout)
		err := w.store.commit(attempt, w.fence, b)
		cancel()
		if err == nil {
			close(b.done)
			return nil
		}
		if errors.Is(err, ErrFenced) || ctx.Err() != nil {
			return err
		}
		klog.FromContext(ctx).Error(err, "Writes to the cluster wait for the ledger")
		select {
		case <-ctx.Done():
		case <-time.After(retryDelay):
		}
	}
}
