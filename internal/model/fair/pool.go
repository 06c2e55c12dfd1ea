package fair

import (
	"context"
	"sync"
)

// Pool is a semaphore that a Scheduler hands out. A cost must not exceed the limit for an idle owner.
type Pool struct {
	mu        sync.Mutex
	scheduler Scheduler[turn]
}

// turn is what waits in a Pool: either work to run, or a caller of Acquire.
type turn struct {
	share    Share
	work     func()
	acquired chan struct{}
}

// NewPool returns a Pool with nothing in use.
func NewPool(limits Limits) *Pool { return &Pool{scheduler: Scheduler[turn]{Limits: limits}} }

// Go runs work in the background, when it is the share's turn. It does not block.
func (p *Pool) Go(share Share, work func()) { p.queue(turn{share: share, work: work}, 1) }

// run goes on with the work that takes the place of the last, since a new goroutine would have to grow its stack again.
func (p *Pool) run(next turn) {
	for ok := true; ok; {
		next.work()
		p.mu.Lock()
		p.scheduler.Done(next.share, 1)
		if next, ok = p.scheduler.Pop(); ok && next.work == nil {
			close(next.acquired)
			ok = false
		}
		p.dispatch()
		p.mu.Unlock()
	}
}

// Acquire waits for a turn of the share in ctx. The caller must call release once, unless there is an error.
func (p *Pool) Acquire(ctx context.Context, cost int64) (release func(), err error) {
	share, _ := FromContext(ctx)
	acquired := make(chan struct{})
	p.queue(turn{share: share, acquired: acquired}, cost)
	select {
	case <-acquired:
		return func() { p.release(share, cost) }, nil
	case <-ctx.Done():
		go func() {
			<-acquired
			p.release(share, cost)
		}()
		return nil, context.Cause(ctx)
	}
}

// Try is like Acquire, but returns nil instead of waiting.
func (p *Pool) Try(ctx context.Context, cost int64) (release func()) {
	share, _ := FromContext(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.scheduler.Try(share, cost) {
		return nil
	}
	return func() { p.release(share, cost) }
}

func (p *Pool) queue(t turn, cost int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduler.Push(t.share, cost, t)
	p.dispatch()
}

func (p *Pool) release(share Share, cost int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduler.Done(share, cost)
	p.dispatch()
}

func (p *Pool) dispatch() {
	for next, ok := p.scheduler.Pop(); ok; next, ok = p.scheduler.Pop() {
		if next.work != nil {
			go p.run(next)
		} else {
			close(next.acquired)
		}
	}
}
