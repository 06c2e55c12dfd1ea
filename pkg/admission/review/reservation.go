package review

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ReservationSeconds outlasts the 34 seconds that kube-apiserver gives a
// write, and leaves every replica's cache time to see its outcome.
const ReservationSeconds = 60

// CacheLag paces the further looks that come before a refusal which rests on a cache.
var CacheLag = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 3, Steps: 4}

// Patiently repeats a check that refuses, since a cache may be about to catch up.
func Patiently(ctx context.Context, pace wait.Backoff, isRefusal func(error) bool, check func() error) (err error) {
	interrupted := wait.ExponentialBackoffWithContext(ctx, pace, func(context.Context) (bool, error) {
		err = check()
		return !isRefusal(err), nil
	})
	if err == nil {
		return interrupted
	}
	return err
}

// Reservation is a key in the store that stands for an admitted write, until every replica's cache has that write.
type Reservation struct {
	Store *clientv3.Client
	// Among is the prefix of the reservations that compete with this one, and of its Key.
	Among      string
	Key, Value string
	// DryRun only checks.
	DryRun bool
}

// Take stores the reservation if check accepts the competing ones, and no other was added since. The store is
// read before check runs, so a reservation that has expired by then is in the caches that check reads.
func (r Reservation) Take(ctx context.Context, check func(competing *clientv3.GetResponse) error) error {
	var lease *clientv3.LeaseGrantResponse
	for {
		competing, err := r.Store.Get(ctx, r.Among, clientv3.WithPrefix())
		if err != nil {
			return fmt.Errorf("read the reservations: %w", err)
		}
		if err := check(competing); err != nil || r.DryRun {
			return err
		}
		if lease == nil {
			if lease, err = r.Store.Grant(ctx, ReservationSeconds); err != nil {
				return fmt.Errorf("time a reservation: %w", err)
			}
		}
		result, err := r.Store.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(r.Among), "<", competing.Header.Revision+1).WithPrefix()).
			Then(clientv3.OpPut(r.Key, r.Value, clientv3.WithLease(lease.ID))).
			Commit()
		if err != nil {
			return fmt.Errorf("store a reservation: %w", err)
		}
		if result.Succeeded {
			return nil
		}
	}
}
