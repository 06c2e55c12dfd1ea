package replication

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

const (
	// workersPerRequest lets some destinations render, or wait for the ledger, while others are being sent.
	workersPerRequest = 3
	// A slot that watches wake more than freeWakes times without a calm spell
	// is fighting another controller, and is slowed down.
	freeWakes = 20
	calmSpell = 2 * time.Second
	// busyReport is how often status is written while there is work.
	busyReport = 2 * time.Second
)

// run does the work of one replication, destination by destination. The
// Reconciler hands it plans; watches and timers wake single slots.
type run struct {
	reconciler *Reconciler
	parent     ledger.Parent
	ctx        context.Context
	cancel     context.CancelFunc
	session    *load.Session
	// executing keeps one replication's templates from taking every core.
	executing chan struct{}
	workers   sync.WaitGroup
	// progress belongs to the Reconciler's sync.
	progress progress

	mu sync.Mutex
	// plan is nil while nothing may be applied or cleaned up.
	plan *plan
	// pass is nil between passes.
	pass *pass
	// settled is set once a whole pass of the plan has finished, and finishedAt is when the last one did.
	settled    bool
	finishedAt time.Time
	queue      []ledger.Slot
	slots      map[ledger.Slot]*slotState
	active     int
	leftovers  sets.Set[string]
}

// pass visits every destination once: first the selected ones, then the retired ones.
type pass struct {
	owed    sets.Set[ledger.Slot]
	retired []ledger.Slot
}

type slotState struct {
	queued, running bool
	problem         string
	failures        int
	// timed is set while a timer is meant to wake the slot.
	timed    bool
	wakes    int
	lastWork time.Time
}

func (r *Reconciler) newRun(ctx context.Context, parent ledger.Parent) *run {
	n := &run{
		reconciler: r, parent: parent,
		executing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		slots:     map[ledger.Slot]*slotState{}, leftovers: sets.New[string](),
	}
	n.ctx, n.cancel = context.WithCancel(identity.WithShare(ctx, string(parent.UID)))
	n.session = load.NewSession(r.Loader, r.Sources, r.Applier.Clock, n.sourceChanged)
	return n
}

func (r *run) key() key { return key{Namespace: r.parent.Namespace, Name: r.parent.Name} }

func (r *run) stop() {
	r.cancel()
	r.hold()
	r.workers.Wait()
	r.session.Close()
}

// hold lets what is running finish, and starts nothing until the next pass.
func (r *run) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan, r.pass, r.settled, r.queue = nil, nil, false, nil
	for _, state := range r.slots {
		state.queued = false
	}
}

// begin starts a pass, in place of any that is under way.
func (r *run) begin(p *plan) {
	r.session.Forget()
	r.mu.Lock()
	defer r.mu.Unlock()
	// The lock is held while the destinations are listed, so that a later change to them wakes this plan.
	selected := p.slots()
	known := sets.New(r.reconciler.Applier.Ledger.Slots(r.parent.UID)...).Union(sets.KeySet(r.slots))
	r.plan, r.settled = p, r.settled && r.plan == p
	r.pass = &pass{owed: sets.New(selected...), retired: known.Delete(selected...).UnsortedList()}
	r.enqueue(selected...)
	r.advance()
}

// advance moves the pass on if nothing is owed.
func (r *run) advance() {
	if r.pass.owed.Len() > 0 {
		return
	}
	if retired := r.pass.retired; len(retired) > 0 {
		r.pass.owed, r.pass.retired = sets.New(retired...), nil
		r.enqueue(retired...)
		return
	}
	r.pass, r.settled, r.finishedAt = nil, true, r.reconciler.Applier.Clock.Now()
	r.reconciler.queue.Add(r.key())
}

// wake has slots synced at once, if they concern the replication at all.
func (r *run) wake(slots ...ledger.Slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range slots {
		if r.plan == nil || r.slots[slot] == nil && r.plan.iterate(slot) == nil {
			continue
		}
		state := r.state(slot)
		delay := time.Duration(0)
		if state.wakes > freeWakes {
			delay = loop.Backoff(state.wakes - freeWakes)
		}
		switch idle := r.reconciler.Applier.Clock.Since(state.lastWork); {
		case state.queued:
		case idle > delay+calmSpell:
			state.wakes = 0
			r.enqueue(slot)
		case idle >= delay:
			state.wakes++
			r.enqueue(slot)
		default:
			state.wakes++
			r.wakeAfter(slot, delay-idle)
		}
	}
}

func (r *run) wakeAfter(slot ledger.Slot, delay time.Duration) {
	r.state(slot).timed = true
	r.reconciler.timers.AddAfter(timer{parent: r.key(), slot: slot}, delay)
}

func (r *run) timerFired(slot ledger.Slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.slots[slot]; r.plan != nil && state != nil && state.timed {
		r.enqueue(slot)
	}
}

func (r *run) state(slot ledger.Slot) *slotState {
	if r.slots[slot] == nil {
		r.slots[slot] = &slotState{}
	}
	return r.slots[slot]
}

// enqueue never has one slot run twice at once: a running one is queued when it ends.
func (r *run) enqueue(slots ...ledger.Slot) {
	for _, slot := range slots {
		state := r.state(slot)
		if !state.queued && !state.running {
			r.queue = append(r.queue, slot)
			if r.active < workersPerRequest*r.reconciler.Applier.Concurrency {
				r.active++
				r.workers.Go(r.work)
			}
		}
		state.queued = true
	}
}

func (r *run) work() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.queue) > 0 && r.ctx.Err() == nil {
		slot, plan, pass := r.queue[0], r.plan, r.pass
		r.queue = r.queue[1:]
		state := r.state(slot)
		state.queued, state.running, state.timed = false, true, false
		state.lastWork = r.reconciler.Applier.Clock.Now()

		r.mu.Unlock()
		result := r.syncSlot(r.ctx, plan, slot)
		r.mu.Lock()

		r.finish(slot, result)
		if pass != nil && pass == r.pass && pass.owed.Has(slot) && r.ctx.Err() == nil {
			pass.owed.Delete(slot)
			r.advance()
		}
	}
	if r.active--; r.active == 0 {
		// Content, which may be secret, is not kept between rounds of work.
		r.session.Forget()
		r.reconciler.queue.Add(r.key())
	}
}

func (r *run) finish(slot ledger.Slot, result outcome) {
	state := r.slots[slot]
	state.running, state.problem = false, result.problem
	if state.failures++; !result.retry {
		state.failures = 0
	}
	switch {
	case state.queued:
		r.queue = append(r.queue, slot)
	case result.retry:
		r.wakeAfter(slot, loop.Backoff(state.failures))
	case result.recheck > 0:
		r.wakeAfter(slot, result.recheck)
	case r.plan != nil && r.plan.iterate(slot) == nil && len(r.reconciler.Applier.Ledger.InSlot(r.parent.UID, slot)) == 0:
		delete(r.slots, slot)
	}
	if r.settled {
		r.reconciler.queue.AddAfter(r.key(), busyReport)
	}
}

// unsettled reports whether some selected iteration has yet to be applied without fault.
func (r *run) unsettled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot, state := range r.slots {
		if r.plan == nil || r.plan.fits(slot) && (state.queued || state.running || state.failures > 0) {
			return true
		}
	}
	return false
}

// snapshot is a run's state at one moment.
type snapshot struct {
	plan       *plan
	settled    bool
	passing    bool
	busy       bool
	finishedAt time.Time
}

func (r *run) snapshot() snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return snapshot{plan: r.plan, settled: r.settled, passing: r.pass != nil, busy: r.active > 0, finishedAt: r.finishedAt}
}

func (r *run) knownSlots() []ledger.Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.slots))
}

func (r *run) slotsWithProblems() []ledger.Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	var slots []ledger.Slot
	for slot, state := range r.slots {
		if state.problem != "" {
			slots = append(slots, slot)
		}
	}
	return slots
}

// problems returns the iterations' errors, sorted.
func (r *run) problems() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var problems []string
	for _, state := range r.slots {
		if state.problem != "" {
			problems = append(problems, state.problem)
		}
	}
	slices.Sort(problems)
	return problems
}

func (r *run) execute(ctx context.Context, template *render.Template, input render.Input) ([]map[string]any, error) {
	select {
	case r.executing <- struct{}{}:
		defer func() { <-r.executing }()
		return template.Objects(ctx, input)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
