package registration

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestKeeperSyncsAgainIfTheClockJumpsDuringItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Now())
		var syncs atomic.Int32
		go NewKeeper("test", clock, func(context.Context) error {
			syncs.Add(1)
			return nil
		}).Run(t.Context())
		synctest.Wait()
		clock.Step(time.Hour)
		synctest.Wait()
		if got := syncs.Load(); got != 2 {
			t.Errorf("got %d syncs, want 2", got)
		}
	})
}
