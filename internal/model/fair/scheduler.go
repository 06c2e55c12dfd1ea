package fair

import (
	"cmp"
	"slices"
)

// Limits say how much may be in use once a piece of work has started. What lies
// between the three is a reserve for those who are using nothing.
type Limits struct {
	// Common applies to any work.
	Common int64
	// IdleLane applies to the first work of a lane, and IdleOwner to the first work of an owner.
	IdleLane, IdleOwner int64
}

// Split keeps an eighth of size for idle lanes, and another for idle owners.
func Split(size int) Limits {
	reserve := int64(size+6) / 8
	return Limits{Common: max(1, int64(size)-2*reserve), IdleLane: int64(size) - reserve, IdleOwner: int64(size)}
}

// Scheduler decides which waiting work starts next. It is not safe for concurrent use.
type Scheduler[T any] struct {
	Limits Limits
	root   account[T]
}

// account is what the scheduler as a whole, an owner or a lane uses and waits for.
type account[T any] struct {
	used     int64
	children map[string]*account[T]
	// rotation holds the children with waiting work. The one that was served last is at the end.
	rotation []*account[T]
	// queue holds a lane's waiting work.
	queue []request[T]
}

type request[T any] struct {
	item T
	cost int64
}

func (a *account[T]) child(name string) *account[T] {
	if a.children == nil {
		a.children = map[string]*account[T]{}
	}
	if a.children[name] == nil {
		a.children[name] = &account[T]{}
	}
	return a.children[name]
}

func (a *account[T]) waits() bool { return len(a.rotation)+len(a.queue) > 0 }

// served moves a child to the end of the rotation, or out of it.
func (a *account[T]) served(child *account[T]) {
	// The child is near the start, so the few before it move, and not the thousands that may follow.
	copy(a.rotation[1:], a.rotation[:slices.Index(a.rotation, child)])
	if a.rotation[0], a.rotation = nil, a.rotation[1:]; child.waits() {
		a.rotation = append(a.rotation, child)
	}
}

// Push adds work that will use cost once it has started.
func (s *Scheduler[T]) Push(share Share, cost int64, item T) {
	owner := s.root.child(share.Owner)
	lane := owner.child(share.Lane)
	if !owner.waits() {
		s.root.rotation = append(s.root.rotation, owner)
	}
	if !lane.waits() {
		owner.rotation = append(owner.rotation, lane)
	}
	lane.queue = append(lane.queue, request[T]{item: item, cost: cost})
}

// Ready reports whether Pop would return anything.
func (s *Scheduler[T]) Ready() bool {
	owner, _ := s.next()
	return owner != nil
}

// Pop starts the next work that fits the limits, if there is any. Call Done when it is over.
func (s *Scheduler[T]) Pop() (item T, ok bool) {
	owner, lane := s.next()
	if owner == nil {
		return item, false
	}
	next := lane.queue[0]
	lane.queue[0], lane.queue = request[T]{}, lane.queue[1:]
	owner.served(lane)
	s.root.served(owner)
	s.charge(owner, lane, next.cost)
	return next.item, true
}

// Try starts work without queueing it, unless it does not fit or its owner has other work waiting.
func (s *Scheduler[T]) Try(share Share, cost int64) bool {
	owner := s.root.child(share.Owner)
	lane := owner.child(share.Lane)
	if owner.waits() || s.root.used+cost > s.limit(owner, lane) {
		s.Done(share, 0)
		return false
	}
	s.charge(owner, lane, cost)
	return true
}

// Done gives back what a piece of work has used.
func (s *Scheduler[T]) Done(share Share, cost int64) {
	owner := s.root.child(share.Owner)
	lane := owner.child(share.Lane)
	s.charge(owner, lane, -cost)
	if lane.used == 0 && !lane.waits() {
		delete(owner.children, share.Lane)
	}
	if len(owner.children) == 0 {
		delete(s.root.children, share.Owner)
	}
}

func (s *Scheduler[T]) charge(owner, lane *account[T], cost int64) {
	s.root.used, owner.used, lane.used = s.root.used+cost, owner.used+cost, lane.used+cost
}

func (s *Scheduler[T]) limit(owner, lane *account[T]) int64 {
	switch {
	case owner.used == 0:
		return s.Limits.IdleOwner
	case lane.used == 0:
		return s.Limits.IdleLane
	}
	return s.Limits.Common
}

// next prefers an idle owner, then an idle lane, and then the owner that uses least.
func (s *Scheduler[T]) next() (bestOwner, bestLane *account[T]) {
	for _, owner := range s.root.rotation {
		lane := leastUsed(owner.rotation)
		fits := s.root.used+lane.queue[0].cost <= s.limit(owner, lane)
		switch {
		case owner.used == 0 && fits:
			return owner, lane
		case owner.used == 0:
			// Nobody may overtake it, or small work could keep large work waiting for ever.
			return nil, nil
		case fits && (bestOwner == nil || cmp.Or(cmp.Compare(min(lane.used, 1), min(bestLane.used, 1)), cmp.Compare(owner.used, bestOwner.used)) < 0):
			bestOwner, bestLane = owner, lane
		}
	}
	return bestOwner, bestLane
}

func leastUsed[T any](rotation []*account[T]) *account[T] {
	least := rotation[0]
	for i := 1; i < len(rotation) && least.used > 0; i++ {
		if rotation[i].used < least.used {
			least = rotation[i]
		}
	}
	return least
}
