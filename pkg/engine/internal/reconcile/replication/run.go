package replication

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const (
	// workersPerRequest lets some destinations render, or wait for the ledger, while others are being sent.
	workersPerRequest = 4
	// A slot that is woken more than freeWakes times without a pause of calmSpell is
	// probably fighting another controller over a field. Further wakes are delayed.
	freeWakes = 20
	calmSpell = 2 * time.Second
	// busyReport is how often status is written while there is work.
	busyReport = 2 * time.Second
)

// run does the work of one replication, with one job for each destination. The
// Reconciler starts passes over all destinations, and watches and timers wake single ones.
type run struct {
	reconciler *Reconciler
	parent     ledger.Parent
	ctx        context.Context
	cancel     context.CancelFunc
	session    *load.Session
	// syncs counts the syncs that have started.
	syncs sync.WaitGroup
	// progress is used only by the Reconciler's sync, and needs no lock.
	progress progress
	// prospect is nil until the Reconciler has seen the replication.
	prospect atomic.Pointer[prospect]

	mu sync.Mutex
	// plan is nil while nothing may be applied or cleaned up.
	plan *plan
	// listed holds the destinations of the last pass, and listedAt the Reconciler's directoryChanges at that time.
	listed   []ledger.Slot
	listedAt uint64
	// pass is nil between passes.
	pass *pass
	// settled is set once a whole pass of the plan has finished.
	settled bool
	// resyncAt is when the next periodic pass is due. It is zero if there is to be none.
	resyncAt time.Time
	// resyncDue is set from that time until a pass begins.
	resyncDue bool
	gate      gate
	slots     map[ledger.Slot]*slotState
	// queued counts the syncs that wait for a worker, and running those that have one.
	queued, running int
	leftovers       sets.Set[string]
}

// pass visits every destination once: first the selected ones, and then the retired
// ones, whose targets a selected one may have taken over.
type pass struct {
	// owed holds the slots of the current stage that have not finished.
	owed    sets.Set[ledger.Slot]
	retired []ledger.Slot
}

type slotState struct {
	queued, running bool
	problem, note   string
	failures        int
	// timed is set while a timer is meant to wake the slot.
	timed    bool
	wakes    int
	lastWork time.Time
	// visit is zero unless the replication has a rollout.
	visit visit
}

func (r *Reconciler) newRun(ctx context.Context, object *replication) *run {
	parent := object.parent()
	n := &run{
		reconciler: r, parent: parent,
		gate: gate{
			pending: map[ledger.Slot][]*ledger.Entry{}, unknown: sets.New[ledger.Slot](),
			brake: newBrake(object.status), verdicts: map[ledger.ID]bool{}, deleted: sets.New[ledger.Target](),
		},
		slots: map[ledger.Slot]*slotState{}, leftovers: sets.New[string](),
	}
	n.ctx, n.cancel = context.WithCancel(ctx)
	n.session = load.NewSession(r.Loader, r.Sources, r.Rendering.Sources, r.Clock, n.sourceChanged)
	return n
}

func (r *run) key() key { return key{Namespace: r.parent.Namespace, Name: r.parent.Name} }

func (r *run) stop() {
	r.cancel()
	r.hold()
	r.syncs.Wait()
	r.session.Close()
}

// hold lets what is running finish, and starts nothing until the next pass.
func (r *run) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan, r.pass, r.settled = nil, nil, false
	clear(r.gate.pending)
	clear(r.gate.verdicts)
	clear(r.gate.unknown)
}

// begin starts a pass, in place of any that is under way.
func (r *run) begin(p *plan) {
	r.session.Forget()
	r.mu.Lock()
	defer r.mu.Unlock()
	// Listing the destinations under the lock ensures that any later change to them wakes the new plan.
	selected := r.selected(p)
	known := sets.New(r.reconciler.Ledger.Slots(r.parent.UID)...).Union(sets.KeySet(r.slots))
	r.plan, r.settled, r.resyncDue = p, r.settled && r.plan == p, false
	r.pass = &pass{owed: sets.New(selected...), retired: known.Delete(selected...).UnsortedList()}
	r.gate.unknown.Insert(r.pass.retired...)
	// The limit may be another, so what is held is judged again.
	r.gate.changed = true
	r.enqueue(selected...)
	r.advance()
}

// selected lists a plan's destinations. A periodic pass repeats the last list if no namespace or Tenant has
// changed since, because listing costs as much for one destination as for all.
func (r *run) selected(p *plan) []ledger.Slot {
	if changes := r.reconciler.directoryChanges.Load(); p != r.plan || p.staging != nil || changes != r.listedAt {
		r.listed, r.listedAt = p.selected(), changes
	}
	return r.listed
}

// advance starts the next stage of the pass, or ends the pass, once no slot is owed.
func (r *run) advance() {
	if r.pass.owed.Len() > 0 {
		return
	}
	if retired := r.pass.retired; len(retired) > 0 {
		r.pass.owed, r.pass.retired = sets.New(retired...), nil
		r.enqueue(retired...)
		return
	}
	r.pass, r.settled = nil, true
	r.scheduleResync()
	r.reconciler.queue.Add(r.key())
}

// wake queues those of the slots that the replication selects or has worked on.
func (r *run) wake(slots ...ledger.Slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range slots {
		if r.plan == nil || r.slots[slot] == nil && r.plan.Iterate(slot) == nil && !r.plan.selects(slot) {
			continue
		}
		state := r.state(slot)
		delay := time.Duration(0)
		if state.wakes > freeWakes {
			delay = loop.Backoff(state.wakes - freeWakes)
		}
		switch idle := r.reconciler.Clock.Since(state.lastWork); {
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

// enqueue has slots synced. A slot that is already running is queued when it finishes.
func (r *run) enqueue(slots ...ledger.Slot) {
	r.gate.unknown.Insert(slots...)
	for _, slot := range slots {
		state := r.state(slot)
		if !state.queued && !state.running {
			r.submit(slot)
		}
		state.queued = true
	}
}

func (r *run) submit(slot ledger.Slot) {
	if r.queued+r.running == 0 && r.gate.deleted.Len() == 0 {
		r.gate.busySince = r.reconciler.Clock.Now()
	}
	r.queued++
	share := r.reconciler.shareOf(r.key(), slot)
	r.reconciler.workers.Go(share, func() { r.work(fair.NewContext(r.ctx, share), slot) })
}

// work syncs a slot whose turn has come, unless the run is on hold by now.
func (r *run) work(ctx context.Context, slot ledger.Slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state, plan, pass := r.state(slot), r.plan, r.pass
	r.queued, state.queued = r.queued-1, false
	if plan != nil && ctx.Err() == nil {
		r.running, state.running, state.timed, state.lastWork = r.running+1, true, false, r.reconciler.Clock.Now()
		r.syncs.Add(1)
		defer r.syncs.Done()
		plan.join(slot)

		r.mu.Unlock()
		result := r.syncSlot(ctx, plan, slot)
		r.mu.Lock()

		r.running--
		if plan.staging != nil && plan == r.plan {
			r.observe(plan, slot, result)
		}
		r.finish(slot, result)
		if pass != nil && pass == r.pass && pass.owed.Has(slot) && !result.outdated && ctx.Err() == nil {
			pass.owed.Delete(slot)
			r.advance()
		}
	}
	if r.running == 0 && (r.queued == 0 || plan != nil && r.plan == nil) {
		// The content that was read may be secret, so it is not kept while the replication is idle.
		r.session.Forget()
		r.reconciler.queue.Add(r.key())
	}
}

// crowded reports whether half of the destinations that are being synced could keep all requests in flight.
func (r *run) crowded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running > 2*r.reconciler.Concurrency
}

// finish records how a slot ended, and arranges for its next turn.
func (r *run) finish(slot ledger.Slot, result outcome) {
	state := r.slots[slot]
	state.running, state.problem, state.note = false, result.problem, result.note
	if state.failures++; !result.retry {
		state.failures = 0
	}
	switch {
	case state.queued:
		r.gate.unknown.Insert(slot)
		r.submit(slot)
	case result.retry:
		r.wakeAfter(slot, loop.Backoff(state.failures))
	case result.recheck > 0:
		r.wakeAfter(slot, result.recheck)
	case r.plan != nil && !r.plan.selects(slot) && len(r.reconciler.Ledger.InSlot(r.parent.UID, slot)) == 0:
		delete(r.slots, slot)
	}
	if r.settled {
		r.reconciler.queue.AddAfter(r.key(), busyReport)
	}
}

// unsettled reports whether a slot of the current scope is unfinished or has failed.
func (r *run) unsettled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot, state := range r.slots {
		if r.plan == nil || r.plan.Fits(slot) && (state.queued || state.running || state.failures > 0) {
			return true
		}
	}
	return false
}

// snapshot is a run's state at one moment.
type snapshot struct {
	plan      *plan
	settled   bool
	busy      bool
	busySince time.Time
	resyncDue bool
}

func (r *run) snapshot() snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return snapshot{
		plan: r.plan, settled: r.settled, busy: r.running > 0 || r.queued > 0 && r.plan != nil, busySince: r.gate.busySince, resyncDue: r.resyncDue,
	}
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

// problems returns the destinations' errors and notes, each sorted.
func (r *run) problems() (problems, notes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	distinct := sets.New[string]()
	for _, state := range r.slots {
		if distinct.Insert(state.note); state.problem != "" {
			problems = append(problems, state.problem)
		}
	}
	slices.Sort(problems)
	return problems, sets.List(distinct.Delete(""))
}
