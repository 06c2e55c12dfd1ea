package permit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// lockSeconds is how long a lock outlives a replica that died holding it. No
// write takes as long, so a lock cannot lapse under one.
const lockSeconds = 45

// Locks makes requests take turns: in this process, and among the replicas that
// share an etcd.
type Locks struct {
	// local queues this process's requests, so that few wait in etcd. A name
	// takes the slot of the first byte of its hash.
	local  [256]chan struct{}
	etcd   *clientv3.Client
	prefix string
}

// NewLocks keeps its locks under prefix. etcd may be nil if there is one replica.
func NewLocks(etcd *clientv3.Client, prefix string) *Locks {
	l := &Locks{etcd: etcd, prefix: prefix}
	for i := range l.local {
		l.local[i] = make(chan struct{}, 1)
	}
	return l
}

func (l *Locks) lock(ctx context.Context, name string) (unlock func(), err error) {
	hash := sha256.Sum256([]byte(name))
	slot := l.local[hash[0]]
	select {
	case slot <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	unlockShared, err := l.lockShared(ctx, path.Join(l.prefix, "permits", hex.EncodeToString(hash[:])))
	if err != nil {
		<-slot
		return nil, err
	}
	return func() { unlockShared(); <-slot }, nil
}

func (l *Locks) lockShared(ctx context.Context, key string) (unlock func(), err error) {
	if l.etcd == nil {
		return func() {}, nil
	}
	// The session must outlive a cancelled request to give the lock back, but
	// asking for its lease must not.
	lease, err := l.etcd.Grant(ctx, lockSeconds)
	if err != nil {
		return nil, fmt.Errorf("get a lease: %w", err)
	}
	session, err := concurrency.NewSession(l.etcd, concurrency.WithLease(lease.ID), concurrency.WithTTL(lockSeconds))
	if err != nil {
		return nil, fmt.Errorf("keep a lease: %w", err)
	}
	unlock = func() {
		if err := session.Close(); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Could not release a lock, which will lapse", "key", key)
		}
	}
	if err := concurrency.NewMutex(session, key).Lock(ctx); err != nil {
		unlock()
		return nil, fmt.Errorf("take a lock: %w", err)
	}
	return unlock, nil
}
