package fair

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// push queues work that is named after its owner and lane, such as "ax".
func push(s *Scheduler[string], names string) {
	for name := range strings.FieldsSeq(names) {
		s.Push(Share{Owner: name[:1], Lane: name[1:2]}, 1, name)
	}
}

func started(s *Scheduler[string]) string {
	var names []string
	for name, ok := s.Pop(); ok; name, ok = s.Pop() {
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func TestWorkThatNeverEndsLeavesRoomForOthers(t *testing.T) {
	s := &Scheduler[string]{Limits: Limits{Common: 2, IdleLane: 3, IdleOwner: 4}}
	for _, step := range []struct{ push, want string }{
		{"ax ax ax ax", "ax ax"},
		{"ay az", "ay"},
		{"bx bx", "bx"},
		{"cx", ""},
	} {
		push(s, step.push)
		if got := started(s); got != step.want {
			t.Errorf("after %q: %q started, want %q", step.push, got, step.want)
		}
	}
}

func TestOwnersAndLanesTakeTurns(t *testing.T) {
	s := &Scheduler[string]{Limits: Split(1)}
	push(s, "ax ax ax ay bx cx bx")
	var order []string
	for name := started(s); name != ""; name = started(s) {
		order = append(order, name)
		s.Done(Share{Owner: name[:1], Lane: name[1:]}, 1)
	}
	if got, want := strings.Join(order, " "), "ax bx cx ay bx ax ax"; got != want || len(s.root.children) > 0 {
		t.Errorf("got %q, want %q; %d owners are still known", got, want, len(s.root.children))
	}
}

func TestSplitKeepsAReserveOfEverySize(t *testing.T) {
	for size := 2; size <= 256; size++ {
		if l := Split(size); l.Common < 1 || l.Common > l.IdleLane || l.IdleLane >= l.IdleOwner || l.IdleOwner != int64(size) {
			t.Errorf("Split(%d) = %+v", size, l)
		}
	}
}

func TestWorkAndWaitersShareAPoolInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, order := NewPool(Split(1)), make(chan string, 4)
		work := func(name string) func() {
			return func() {
				time.Sleep(time.Second)
				order <- name
			}
		}
		start := time.Now()
		pool.Go(Share{}, work("first"))
		pool.Go(Share{}, work("second"))
		release, err := pool.Acquire(t.Context(), 1)
		if err != nil {
			t.Fatal(err)
		}
		pool.Go(Share{}, work("last"))
		work("waiter")()
		release()
		if got := strings.Join([]string{<-order, <-order, <-order, <-order}, " "); got != "first second waiter last" || time.Since(start) != 4*time.Second {
			t.Errorf("got %q after %s, want them one at a time and in order", got, time.Since(start))
		}
	})
}

func TestCancelledWaiterLosesNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(Split(1))
		release, _ := pool.Acquire(t.Context(), 1)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := pool.Acquire(cancelled, 1); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v from a full pool", err)
		}
		release()
		if _, err := pool.Acquire(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
	})
}

func TestRenderPastTheLimitFails(t *testing.T) {
	err := NewRendering(1<<20).Lease().Render(t.Context(), func(ctx context.Context) error { return Spend(ctx, 1<<20+1) })
	if err == nil || !strings.Contains(err.Error(), "--max-render-bytes") {
		t.Errorf("got %v, want an error that names the flag", err)
	}
}

func TestRendersOfOneOwnerShareItsMemoryAndAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 1 << 20
		rendering := NewRendering(limit)
		var mu sync.Mutex
		var inUse, peak int64
		use := func(bytes int64) {
			mu.Lock()
			defer mu.Unlock()
			inUse += bytes
			peak = max(peak, inUse)
		}
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				lease := rendering.Lease()
				defer lease.Release()
				err := lease.Render(NewContext(t.Context(), Share{Owner: "a"}), func(ctx context.Context) (err error) {
					for i := 0; i < 6 && err == nil; i++ {
						time.Sleep(time.Millisecond)
						err = Spend(ctx, limit/10)
					}
					return err
				})
				if err != nil {
					t.Error(err)
				}
				use(limit / 10 * 6)
				time.Sleep(time.Second)
				use(-limit / 10 * 6)
			})
		}
		if group.Wait(); peak > limit {
			t.Errorf("%d bytes were held at once, want at most %d", peak, limit)
		}
	})
}
