package loop

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/fair"
)

func TestRetriesSlowDownToHalfAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		queue := NewQueue[string]("failing", clock.RealClock{})
		queue.Add("key")
		var gaps []time.Duration
		last := time.Now()
		queue.Run(ctx, 1, func(context.Context, string) error {
			if gaps, last = append(gaps, time.Since(last)), time.Now(); len(gaps) == 40 {
				stop()
			}
			return ErrRetry
		})
		for i := 1; i < len(gaps); i++ {
			if gaps[i] < gaps[i-1] || gaps[i] > 30*time.Second {
				t.Fatalf("want gaps that grow to 30s, got %v", gaps)
			}
		}
		if gaps[1] > time.Second || gaps[len(gaps)-1] != 30*time.Second {
			t.Errorf("want a quick first retry and 30s in the end, got %v", gaps)
		}
	})
}

func TestStuckOwnerLeavesWorkersForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewFairQueue("fair", clock.RealClock{}, func(key string) fair.Share { return fair.Share{Owner: key[:1]} })
		var finished atomic.Int32
		unstuck := make(chan struct{})
		go queue.Run(t.Context(), 8, func(_ context.Context, key string) error {
			if key[0] == 'a' {
				<-unstuck
			}
			finished.Add(1)
			return nil
		})
		for _, owner := range []string{"a", "b"} {
			for i := range 20 {
				queue.Add(owner + strconv.Itoa(i))
			}
			synctest.Wait()
		}
		beside := finished.Load()
		close(unstuck)
		if synctest.Wait(); beside != 20 || finished.Load() != 40 {
			t.Errorf("%d syncs finished beside the stuck owner and %d in all, want 20 and 40", beside, finished.Load())
		}
	})
}

func TestOnlyLongWaitsEndOnAWholeSecond(t *testing.T) {
	now := time.Unix(100, int64(300*time.Millisecond))
	for wait, want := range map[time.Duration]time.Duration{
		time.Second:              time.Second,
		time.Minute:              60700 * time.Millisecond,
		60700 * time.Millisecond: 60700 * time.Millisecond,
		60800 * time.Millisecond: 61700 * time.Millisecond,
	} {
		if got := Coarse(now, wait); got != want {
			t.Errorf("a wait of %s takes %s, want %s", wait, got, want)
		}
	}
}
