package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"k8s.io/apiserver/pkg/storage/etcd3"
)

const (
	// worthCompacting is the least growth for which history goes early.
	worthCompacting = 32 << 20
	// keptHistory lets a backup or a paged list finish at the revision where it began.
	keptHistory = time.Minute
)

// trimmer drops history when the database grows, as all of it is mapped into
// memory. The API server's compactor goes by time alone: it keeps up to two of
// its intervals, and everything while restarts come sooner than that.
type trimmer struct {
	// least is the smallest size in use since the last trim.
	least int64
	// revision is the one to compact to when due, or zero.
	revision int64
	due      time.Time
	// turn is the version of the key through which compactors take turns.
	turn int64
}

func (t *trimmer) trim(ctx context.Context, server *etcdserver.EtcdServer, now time.Time) error {
	used := server.Backend().SizeInUse()
	t.least = min(t.least, used)
	if t.revision == 0 && used-t.least > max(t.least/4, worthCompacting) {
		t.revision, t.due = server.KV().Rev(), now.Add(keptHistory)
	}
	if t.revision == 0 || now.Before(t.due) {
		return nil
	}

	client := v3client.New(server)
	defer func() { _ = client.Close() }()
	// Compacting as another API server would tells the watch cache, and makes
	// this server's compactor pass its turn where it would otherwise fail.
	turn, _, compacted, err := etcd3.Compact(ctx, client, t.turn, t.revision)
	t.turn = turn
	switch {
	case compacted >= t.revision, errors.Is(err, rpctypes.ErrCompacted):
		t.revision, t.least = 0, used
	case err != nil:
		return fmt.Errorf("compact: %w", err)
	}
	return nil
}
