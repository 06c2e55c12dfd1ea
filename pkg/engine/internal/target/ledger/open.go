package ledger

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

// keyPageSize is large, because etcd counts all the remaining keys for every page.
const keyPageSize = 50_000

// rest stands for the entries that Open has left in the store.
type rest struct {
	// revision is the one that Open read at, and read holds the keys that it has dealt with.
	revision int64
	read     sets.Set[string]
	// done is closed once the other entries are in the Ledger too.
	done chan struct{}
}

// Snapshot reads all entries into a Ledger that is never written back. Any replica can take one.
func Snapshot(ctx context.Context, store Store) (*Ledger, error) {
	l := New()
	if _, err := l.readSince(ctx, store); err != nil {
		return l, err
	}
	return l, store.load(ctx, 0, nil, l.index)
}

// Open reads the notes, and the entries that the end of a permit depends on, so that a large ledger does not prolong
// anybody's access. Nothing but the pruning of permits may use the Ledger until AwaitWhole returns.
// Changes are written back for as long as the fence holds.
func Open(ctx context.Context, store Store, fence Fence) (*Ledger, error) {
	l := New()
	l.writer, l.rest = newWriter(store, fence), &rest{done: make(chan struct{})}
	isNew, err := l.readSince(ctx, store)
	if err == nil {
		err = l.readUrgent(ctx, store)
	}
	if err == nil {
		err = store.scanNotes(ctx, notesPrefix, l.indexNote)
	}
	if isNew && err == nil {
		store.writeSince(ctx, fence, l.since)
	}
	return l, err
}

// ReadRest reads the entries that Open has left out.
func (l *Ledger) ReadRest(ctx context.Context) error {
	err := l.writer.store.load(ctx, l.rest.revision, l.rest.read, func(entry *Entry) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.index(entry)
	})
	if l.rest.read = nil; err == nil {
		close(l.rest.done)
	}
	return err
}

// AwaitWhole reports whether the Ledger had all its entries before ctx ended.
func (l *Ledger) AwaitWhole(ctx context.Context) bool {
	if l.rest == nil {
		return true
	}
	select {
	case <-l.rest.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// readSince reports whether the store is new, which it is until a leader has opened it.
func (l *Ledger) readSince(ctx context.Context, store Store) (isNew bool, err error) {
	if l.since, err = store.readSince(ctx); err == nil && l.since.IsZero() {
		l.since, isNew = time.Now(), true
	}
	return isNew, err
}

func (l *Ledger) readUrgent(ctx context.Context, store Store) error {
	stamped, err := store.stampRevision(ctx)
	if err == nil {
		l.rest.revision, err = store.revision(ctx)
	}
	if err == nil {
		l.rest.read, err = store.urgentKeys(ctx, l.rest.revision)
	}
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(l.rest.read.UnsortedList(), maxOperations) {
		var reads []clientv3.Op
		for _, key := range keys {
			reads = append(reads, clientv3.OpGet(key, clientv3.WithRev(l.rest.revision)))
		}
		found, err := store.Client.Txn(ctx).Then(reads...).Commit()
		if err != nil {
			return fmt.Errorf("read the ledger: %w", err)
		}
		for _, response := range found.Responses {
			entry, err := decode(response.GetResponseRange().Kvs[0], stamped)
			if err != nil {
				return err
			}
			l.index(entry)
		}
	}
	return nil
}

// urgentKeys returns the keys of all claims on a target that a permit has a claim on. It adds those
// that are stored under an alias, since any of them may be for such a target.
func (s Store) urgentKeys(ctx context.Context, revision int64) (sets.Set[string], error) {
	var (
		urgent, ofPermit = sets.New[string](), []byte(url.PathEscape(marks.PermitManager("")))
		// The keys of one target are adjacent. waiting holds those that were seen before any of a permit.
		target  []byte
		waiting [][]byte
		shared  bool
	)
	return urgent, s.scanKeys(ctx, formatPrefix, keyPageSize, revision, func(kv *mvccpb.KeyValue) error {
		rest, manager := cutLast(kv.Key)
		current, _ := cutLast(rest)
		if !bytes.Equal(current, target) {
			// The name in a placeholder has a slash.
			_, name := cutLast(current)
			target, waiting, shared = current, waiting[:0], bytes.Contains(name, []byte("%2F"))
		}
		if waiting, shared = append(waiting, kv.Key), shared || bytes.HasPrefix(manager, ofPermit); shared {
			for _, key := range waiting {
				urgent.Insert(string(key))
			}
			waiting = waiting[:0]
		}
		return nil
	}, clientv3.WithKeysOnly())
}

// cutLast splits a key before its last part.
func cutLast(key []byte) (rest, last []byte) {
	i := bytes.LastIndexByte(key, '/')
	return key[:max(i, 0)], key[i+1:]
}
