package loop

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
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
