package main

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// steppedClock runs at the real pace from wherever it was last set, so that
// backoffs pass without a test's help. Setting it fires every timer and ticker,
// due or not: the server must take the time from the clock when it wakes.
type steppedClock struct {
	offset atomic.Int64

	mu      sync.Mutex
	pending map[*timer]struct{}
}

func newSteppedClock() *steppedClock {
	return &steppedClock{pending: map[*timer]struct{}{}}
}

func (c *steppedClock) set(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset.Store(int64(time.Until(now)))
	for t := range c.pending {
		t.real.Reset(0)
	}
}

// Now has no monotonic reading, which would be shifted along with the wall clock.
func (c *steppedClock) Now() time.Time {
	return time.Now().Round(0).Add(time.Duration(c.offset.Load()))
}

func (c *steppedClock) Since(t time.Time) time.Duration        { return c.Now().Sub(t) }
func (c *steppedClock) Sleep(d time.Duration)                  { <-c.After(d) }
func (c *steppedClock) After(d time.Duration) <-chan time.Time { return c.NewTimer(d).C() }
func (c *steppedClock) Tick(d time.Duration) <-chan time.Time  { return c.NewTicker(d).C() }
func (c *steppedClock) NewTimer(d time.Duration) clock.Timer   { return c.start(d, 0) }
func (c *steppedClock) NewTicker(d time.Duration) clock.Ticker { return ticker{c.start(d, d)} }

func (c *steppedClock) start(d, period time.Duration) *timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &timer{clock: c, period: period, fired: make(chan time.Time, 1)}
	t.real = time.AfterFunc(d, t.fire)
	c.pending[t] = struct{}{}
	return t
}

// timer fires once, or again and again if it has a period.
type timer struct {
	clock  *steppedClock
	period time.Duration
	fired  chan time.Time
	real   *time.Timer
}

func (t *timer) fire() {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	if _, pending := t.clock.pending[t]; !pending {
		return
	}
	if t.period > 0 {
		t.real.Reset(t.period)
	} else {
		delete(t.clock.pending, t)
	}
	select {
	case t.fired <- t.clock.Now():
	default:
	}
}

func (t *timer) C() <-chan time.Time { return t.fired }

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	delete(t.clock.pending, t)
	return t.real.Stop()
}

func (t *timer) Reset(d time.Duration) bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.clock.pending[t] = struct{}{}
	return t.real.Reset(d)
}

type ticker struct{ *timer }

func (t ticker) Stop() { t.timer.Stop() }
