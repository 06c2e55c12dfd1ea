package store

import (
	"context"
	"errors"
	"os"
	"time"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
)

// revisionMargin is more writes than a store sees between two backups.
const revisionMargin = 1_000_000_000

// firstRevision is above every revision of any store that this one replaces. A
// client that resumed a watch from a higher one would wait in silence, whereas a
// lower one is told to list again. No store makes a write each microsecond, so
// the time will do, unless the clock is behind a revision that is known.
func firstRevision(now time.Time, known int64) int64 {
	if now.UnixMicro() > known {
		return now.UnixMicro()
	}
	return known + revisionMargin
}

// stage makes an empty store beside the live one, compacted at a revision.
func (e *Embedded) stage(ctx context.Context, revision int64) error {
	if err := os.RemoveAll(e.path(stagingDir)); err != nil {
		return err
	}
	err := e.run(ctx, stagingDir)
	e.stop()
	if err != nil {
		return err
	}
	// etcd resumes from a scheduled compaction, which is also how etcdutl bumps a revision.
	db := backend.NewDefaultBackend(zap.NewNop(), datadir.ToBackendFileName(e.path(stagingDir)))
	mvcc.SetScheduledCompact(db.BatchTx(), revision)
	return db.Close()
}

// promote makes the staged store the live one.
func (e *Embedded) promote() error {
	return renameDurably(e.path(stagingDir), e.path(liveDir), e.dir)
}

func renameDurably(from, to, parent string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
