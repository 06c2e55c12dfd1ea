package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/etcd3"
	clocktesting "k8s.io/utils/clock/testing"
)

// burst is more mebibytes than are worth compacting or defragmenting.
const burst = max(worthCompacting, worthDefragmenting)>>20 + 8

// sweptStore is a store whose janitor sweeps when a test lets time pass.
type sweptStore struct {
	t       *testing.T
	client  *clientv3.Client
	janitor *janitor
	clock   *clocktesting.FakeClock
}

func withSweptStore(t *testing.T, dir string, use func(*sweptStore)) {
	t.Helper()
	withStore(t, dir, func(e *Embedded, client *clientv3.Client) {
		clock := clocktesting.NewFakeClock(time.Now())
		j := &janitor{Embedded: e, clock: clock, freeDisk: func(string) (int64, error) { return 1 << 40, nil }}
		use(&sweptStore{t: t, client: client, janitor: j, clock: clock})
	})
}

// rewrite puts a mebibyte in one key, n times, and returns the first revision.
func (s *sweptStore) rewrite(key string, n int) (first int64) {
	s.t.Helper()
	for i := range n {
		put, err := s.client.Put(s.t.Context(), key, strings.Repeat("v", 1<<20))
		must(s.t, err)
		if i == 0 {
			first = put.Header.Revision
		}
	}
	s.janitor.etcd.Server.Backend().ForceCommit()
	return first
}

func (s *sweptStore) pass(d time.Duration) {
	s.t.Helper()
	must(s.t, s.janitor.sweep(s.t.Context()))
	s.clock.Step(d)
	// The first sweep may only learn that another compactor has had a turn.
	must(s.t, s.janitor.sweep(s.t.Context()))
	must(s.t, s.janitor.sweep(s.t.Context()))
}

func (s *sweptStore) wantReadable(what string, revision int64, want bool) {
	s.t.Helper()
	_, err := s.client.Get(s.t.Context(), "any", clientv3.WithRev(revision))
	if !errors.Is(err, rpctypes.ErrCompacted) {
		must(s.t, err)
	}
	if got := err == nil; got != want {
		s.t.Fatalf("%s is readable: %t, want %t", what, got, want)
	}
}

// awaitShrinking waits for etcd, which frees a compaction's pages in the background.
func (s *sweptStore) awaitShrinking() {
	s.t.Helper()
	db := s.janitor.etcd.Server.Backend()
	err := wait.PollUntilContextTimeout(s.t.Context(), 10*time.Millisecond, wait.ForeverTestTimeout, true, func(ctx context.Context) (bool, error) {
		if _, err := s.client.Put(ctx, "pulse", ""); err != nil {
			return false, err
		}
		return db.Size() < worthDefragmenting/2, s.janitor.sweep(ctx)
	})
	if err != nil {
		s.t.Fatalf("the database still has %d MiB: %v", db.Size()>>20, err)
	}
}

func TestQuietStoreKeepsItsHistory(t *testing.T) {
	withSweptStore(t, t.TempDir(), func(s *sweptStore) {
		first := s.rewrite("key", 4)
		s.pass(time.Hour)
		s.wantReadable("the first write", first, true)
	})
}

func TestBurstsLeaveOnlyTheLastMinuteOfHistory(t *testing.T) {
	withSweptStore(t, t.TempDir(), func(s *sweptStore) {
		for range 2 {
			old := s.rewrite("key", burst)
			s.pass(keptHistory - time.Second)
			s.wantReadable("a write of 59 seconds ago", old, true)
			recent := s.rewrite("key", 2)
			s.pass(time.Second)
			s.wantReadable("a write of a minute ago", old, false)
			s.wantReadable("a write of a second ago", recent, true)
			s.awaitShrinking()
		}
		if got := len(contents(t, s.client)["key"]); got != 1<<20 {
			t.Errorf("the live value has %d bytes left", got)
		}
	})
}

func TestHistoryFromBeforeARestartIsDropped(t *testing.T) {
	dir := t.TempDir()
	withSweptStore(t, dir, func(s *sweptStore) { s.rewrite("key", burst) })
	withSweptStore(t, dir, func(s *sweptStore) {
		s.pass(keptHistory)
		s.awaitShrinking()
	})
}

func TestLiveDataIsNoReasonToCompactAgain(t *testing.T) {
	withSweptStore(t, t.TempDir(), func(s *sweptStore) {
		for i := range burst {
			s.rewrite(fmt.Sprint("live/", i), 1)
		}
		s.pass(keptHistory)
		first := s.rewrite("key", 4)
		s.pass(time.Hour)
		s.wantReadable("a later write", first, true)
	})
}

func TestTrimmingTakesTurnsWithTheAPIServer(t *testing.T) {
	withSweptStore(t, t.TempDir(), func(s *sweptStore) {
		var turn, revision int64
		tick := func() (compacted int64) {
			t.Helper()
			var err error
			turn, revision, compacted, err = etcd3.Compact(t.Context(), s.client, turn, revision)
			must(t, err)
			return compacted
		}
		tick()
		first := s.rewrite("key", burst)
		s.pass(keptHistory)
		s.wantReadable("the burst", first, false)
		trimmed := tick()
		if want := first + burst - 1; trimmed != want {
			t.Errorf("the API server learned of a compaction to %d, want %d", trimmed, want)
		}
		if next := tick(); next <= trimmed {
			t.Errorf("the API server's next compaction was to %d, want more than %d", next, trimmed)
		}
	})
}

func TestTrimmingAfterAllHistoryWasReclaimed(t *testing.T) {
	withSweptStore(t, t.TempDir(), func(s *sweptStore) {
		s.rewrite("key", burst)
		s.pass(time.Second)
		must(t, s.janitor.reclaim(t.Context(), 1<<40))
		first := s.rewrite("key", 4)
		s.pass(time.Hour)
		s.wantReadable("a later write", first, true)
	})
}
