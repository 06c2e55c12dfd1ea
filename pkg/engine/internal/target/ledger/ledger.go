package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Ledger is the leader's view of the store: reads come from memory, and
// changes reach etcd in order and in batches. The entries that it returns are
// shared and must not be changed.
type Ledger struct {
	// writer is nil if the Ledger is kept in memory only.
	writer *writer
	since  time.Time
	// rest is nil unless the Ledger was opened from a store.
	rest *rest

	mu       sync.RWMutex
	byTarget map[Target][]*Entry
	byParent map[types.UID]map[Slot]map[*Entry]struct{}
	listings listings
	// newest is the entry that was indexed last.
	newest *Entry
	// held holds the number of targets on which each parent has a held claim.
	held map[types.UID]int
	// counts holds the number of entries by the namespace of their parent.
	counts map[string]int
	// unresolved holds the entries whose real target is not known yet, by parent and digest.
	unresolved map[types.UID]map[string][]*Entry
	// resolved is nil unless the Ledger is a mirror. It holds the present ID of each resolved entry, by its stored one.
	resolved  map[ID]ID
	notebooks map[types.UID]notebook
	// noteBytes holds the size of the notes by the namespace of their parent.
	noteBytes map[string]int64
}

// New returns an empty Ledger that is kept in memory only.
func New() *Ledger {
	return &Ledger{
		byTarget: map[Target][]*Entry{}, byParent: map[types.UID]map[Slot]map[*Entry]struct{}{}, counts: map[string]int{},
		unresolved: map[types.UID]map[string][]*Entry{}, notebooks: map[types.UID]notebook{}, noteBytes: map[string]int64{},
		listings: newListings(), held: map[types.UID]int{},
	}
}

// Run stores changes until ctx ends or the fence no longer holds.
func (l *Ledger) Run(ctx context.Context) error { return l.writer.run(ctx) }

// Put records an entry. It is durable after the next Flush.
func (l *Ledger) Put(entry Entry) { l.Replace(nil, entry) }

// Delete forgets entries.
func (l *Ledger) Delete(ids ...ID) { l.Replace(ids) }

// Replace forgets some entries and records others, in one transaction.
func (l *Ledger) Replace(old []ID, entries ...Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(old, entries...)
}

// Update changes an entry as it is now, if it still exists.
func (l *Ledger) Update(id ID, change func(*Entry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if stored := l.find(id); stored != nil {
		entry := *stored
		change(&entry)
		l.replace(nil, entry)
	}
}

func (l *Ledger) replace(old []ID, entries ...Entry) {
	changes := map[ID]*Entry{}
	for _, id := range old {
		if stored := l.unindex(id); stored != nil {
			changes[stored.storedID()] = nil
		}
	}
	for _, entry := range entries {
		id := entry.ID()
		entry.Failure.Cause = entry.Hide(entry.Failure.Cause)
		// An unresolved entry that is no longer there has been resolved or dropped, and must not come back.
		if stored := l.find(id); stored != nil && *stored == entry || stored == nil && entry.Unresolved() {
			continue
		}
		if stored := l.unindex(id); stored != nil {
			// The key changes when an entry gains or loses its alias.
			changes[stored.storedID()] = nil
		}
		l.index(&entry)
		changes[entry.storedID()] = &entry
	}
	l.writer.enqueue(changes)
}

// Flush returns once every change made so far is durable.
func (l *Ledger) Flush(ctx context.Context) error { return l.writer.flush(ctx, 0) }

// FlushTogether is Flush for one of many callers that are in no hurry. It waits a moment for others to share the transaction.
func (l *Ledger) FlushTogether(ctx context.Context) error { return l.writer.flush(ctx, worthSharing) }

// Get returns an entry, or nil.
func (l *Ledger) Get(id ID) *Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.find(id)
}

// OnTarget returns every parent's entries for a target.
func (l *Ledger) OnTarget(target Target) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clone(l.byTarget[target])
}

// InSlot returns a parent's entries for one destination, in no order.
func (l *Ledger) InSlot(parent types.UID, slot Slot) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Keys(l.byParent[parent][slot]))
}

// OfParent returns all of a parent's entries, in no order.
func (l *Ledger) OfParent(parent types.UID) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var entries []*Entry
	for _, slot := range l.byParent[parent] {
		entries = slices.AppendSeq(entries, maps.Keys(slot))
	}
	return entries
}

// Slots returns the slots in which a parent has entries.
func (l *Ledger) Slots(parent types.UID) []Slot {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Keys(l.byParent[parent]))
}

// Parents returns the parents that have entries.
func (l *Ledger) Parents() []Parent {
	l.mu.RLock()
	defer l.mu.RUnlock()
	parents := make([]Parent, 0, len(l.byParent))
	for _, slots := range l.byParent {
		parents = append(parents, anyEntry(slots).Parent)
	}
	return parents
}

// Count returns the number of entries whose parent is in one of the namespaces.
func (l *Ledger) Count(namespaces ...string) (count int) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, namespace := range namespaces {
		count += l.counts[namespace]
	}
	return count
}

// CountHeld returns the number of targets on which a parent has a held claim.
func (l *Ledger) CountHeld(parent types.UID) int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.held[parent]
}

// Forget drops all of a parent's entries and notes, and leaves the targets alone.
func (l *Ledger) Forget(parent types.UID) {
	l.DeleteNotes(parent)
	for _, entry := range l.OfParent(parent) {
		l.Delete(entry.ID())
	}
}

func anyEntry(slots map[Slot]map[*Entry]struct{}) *Entry {
	for _, entries := range slots {
		for entry := range entries {
			return entry
		}
	}
	return nil
}

func (l *Ledger) find(id ID) *Entry {
	for _, entry := range l.byTarget[id.Target] {
		if entry.Manager == id.Manager && entry.Parent.UID == id.Parent {
			return entry
		}
	}
	return nil
}

func (l *Ledger) index(entry *Entry) {
	entry.shareText(l.newest)
	l.newest = entry
	l.indexUnresolved(entry)
	l.listings.add(entry)
	l.countHeld(entry, 1)
	l.counts[entry.Parent.Namespace]++
	l.byTarget[entry.Target] = append(l.byTarget[entry.Target], entry)
	parent, slot := entry.Parent.UID, entry.Destination.Slot()
	if l.byParent[parent] == nil {
		l.byParent[parent] = map[Slot]map[*Entry]struct{}{}
	}
	if l.byParent[parent][slot] == nil {
		l.byParent[parent][slot] = map[*Entry]struct{}{}
	}
	l.byParent[parent][slot][entry] = struct{}{}
}

// countHeld counts an entry that is not in byTarget, unless another of its parent's stands for the target.
func (l *Ledger) countHeld(entry *Entry, change int) {
	parent := entry.Parent.UID
	holds := func(e *Entry) bool { return e.State == Held && e.Parent.UID == parent }
	if !holds(entry) || slices.ContainsFunc(l.byTarget[entry.Target], holds) {
		return
	}
	if l.held[parent] += change; l.held[parent] == 0 {
		delete(l.held, parent)
	}
}

// unindex returns the entry that it removed, or nil.
func (l *Ledger) unindex(id ID) *Entry {
	entry := l.find(id)
	if entry == nil {
		return nil
	}
	l.unindexUnresolved(entry)
	l.byTarget[id.Target] = slices.DeleteFunc(l.byTarget[id.Target], func(e *Entry) bool { return e == entry })
	if len(l.byTarget[id.Target]) == 0 {
		delete(l.byTarget, id.Target)
	}
	l.listings.remove(entry)
	l.countHeld(entry, -1)
	if l.counts[entry.Parent.Namespace]--; l.counts[entry.Parent.Namespace] == 0 {
		delete(l.counts, entry.Parent.Namespace)
	}
	slots, slot := l.byParent[id.Parent], entry.Destination.Slot()
	delete(slots[slot], entry)
	if len(slots[slot]) == 0 {
		delete(slots, slot)
	}
	if len(slots) == 0 {
		delete(l.byParent, id.Parent)
	}
	return entry
}
