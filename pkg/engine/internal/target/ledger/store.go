package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	formatPrefix = "/ledger/v1/"
	pageSize     = 4000
	// notePageSize is smaller, because a note can be as large as a spec.
	notePageSize = 100
	// maxOperations stays below etcd's default limit for one transaction.
	maxOperations = 120
)

// ErrFenced means that another replica leads now.
var ErrFenced = errors.New("the ledger has another leader")

// Store is the ledger's place in etcd.
type Store struct {
	Client clientv3.KV
	Prefix string
	// StampKey, if set, is written when the store is created or restored. Entries that are older came from a backup.
	StampKey string
}

// Fence is the election key, and the revision at which the leader created it.
type Fence struct {
	Key      string
	Revision int64
}

func (f Fence) holds() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(f.Key), "=", f.Revision)
}

// load visits every entry but those under the keys to skip. A revision of 0 is the present one.
func (s Store) load(ctx context.Context, revision int64, skip sets.Set[string], visit func(*Entry)) error {
	stamped, err := s.stampRevision(ctx)
	if err != nil {
		return err
	}
	return s.scanKeys(ctx, formatPrefix, pageSize, revision, func(kv *mvccpb.KeyValue) error {
		if skip.Has(string(kv.Key)) {
			return nil
		}
		entry, err := decode(kv, stamped)
		if err == nil {
			visit(entry)
		}
		return err
	})
}

// decode clears the content hash of an entry that is older than the stamp. It came from a
// backup, and other values may have been applied after the backup was made.
func decode(kv *mvccpb.KeyValue, stamped int64) (*Entry, error) {
	entry := &Entry{}
	if err := json.Unmarshal(kv.Value, entry); err != nil {
		return nil, fmt.Errorf("read ledger entry %s: %w", kv.Key, err)
	}
	if kv.ModRevision < stamped {
		entry.Content = ""
	}
	entry.markUnresolved()
	return entry, nil
}

// revision is the present one of the whole store.
func (s Store) revision(ctx context.Context) (int64, error) {
	response, err := s.Client.Get(ctx, s.Prefix+sinceKey, clientv3.WithCountOnly())
	if err != nil {
		return 0, fmt.Errorf("read the revision of the store: %w", err)
	}
	return response.Header.Revision, nil
}

// scanKeys visits the keys under a prefix, all at one revision. A revision of 0 is the present one.
func (s Store) scanKeys(ctx context.Context, prefix string, limit, revision int64, visit func(*mvccpb.KeyValue) error, options ...clientv3.OpOption) error {
	from := s.Prefix + prefix
	end := clientv3.GetPrefixRangeEnd(from)
	for {
		page, err := s.Client.Get(ctx, from, append(options, clientv3.WithRange(end), clientv3.WithLimit(limit), clientv3.WithRev(revision))...)
		if err != nil {
			return fmt.Errorf("read the ledger: %w", err)
		}
		for _, kv := range page.Kvs {
			if err := visit(kv); err != nil {
				return err
			}
		}
		if !page.More {
			return nil
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}

func (s Store) stampRevision(ctx context.Context) (int64, error) {
	if s.StampKey == "" {
		return 0, nil
	}
	stamp, err := s.Client.Get(ctx, s.StampKey)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", s.StampKey, err)
	}
	if len(stamp.Kvs) == 0 {
		return 0, nil
	}
	return stamp.Kvs[0].ModRevision, nil
}

// commit stores a batch. If it needs several transactions, the deletes go last, so that a renamed claim is always recorded.
func (s Store) commit(ctx context.Context, fence Fence, b *batch) error {
	var puts, intents, deletes []clientv3.Op
	if b.cleared != "" {
		deletes = append(deletes, clientv3.OpDelete(s.Prefix+b.cleared, clientv3.WithPrefix()))
	}
	for key, n := range b.notes {
		if n.Value == nil {
			deletes = append(deletes, clientv3.OpDelete(s.Prefix+key))
			continue
		}
		value, err := json.Marshal(n)
		if err != nil {
			return fmt.Errorf("encode note %s: %w", key, err)
		}
		puts = append(puts, clientv3.OpPut(s.Prefix+key, string(value)))
	}
	for id, entry := range b.changes {
		key := s.Prefix + formatPrefix + id.key()
		if entry == nil {
			deletes = append(deletes, clientv3.OpDelete(key))
			continue
		}
		value, err := json.Marshal(entry.masked())
		if err != nil {
			return fmt.Errorf("encode the entry for %s: %w", id.Target, err)
		}
		if put := clientv3.OpPut(key, string(value)); entry.Content == "" {
			// An intent is soon replaced. Those that are stored side by side give back whole pages of the database.
			intents = append(intents, put)
		} else {
			puts = append(puts, put)
		}
	}
	for operations := slices.Concat(puts, intents, deletes); len(operations) > 0; {
		n := min(len(operations), maxOperations)
		response, err := s.Client.Txn(ctx).If(fence.holds()).Then(operations[:n]...).Commit()
		if err != nil {
			return fmt.Errorf("write the ledger: %w", err)
		}
		if !response.Succeeded {
			return ErrFenced
		}
		operations = operations[n:]
	}
	return nil
}
