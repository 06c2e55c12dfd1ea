package ledger

import (
	"cmp"

	"github.com/google/btree"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const listingDegree = 16

// Filter selects among a parent's items.
type Filter struct {
	Parent types.UID
	// Namespace is empty for all of them.
	Namespace string
	Failed    bool
}

// listings keeps the entries that each filter selects in the order of their items, so that the cost of a page
// does not depend on the size of its parent.
type listings struct {
	trees map[Filter]*btree.BTreeG[*Entry]
	free  *btree.FreeListG[*Entry]
}

func newListings() listings {
	return listings{trees: map[Filter]*btree.BTreeG[*Entry]{}, free: btree.NewFreeListG[*Entry](btree.DefaultFreeListSize)}
}

func (l listings) add(entry *Entry) {
	entry.eachFilter(func(filter Filter) {
		if l.trees[filter] == nil {
			l.trees[filter] = btree.NewWithFreeListG(listingDegree, listedBefore, l.free)
		}
		l.trees[filter].ReplaceOrInsert(entry)
	})
}

func (l listings) remove(entry *Entry) {
	entry.eachFilter(func(filter Filter) {
		if l.trees[filter].Delete(entry); l.trees[filter].Len() == 0 {
			delete(l.trees, filter)
		}
	})
}

// eachFilter visits the filters that select the entry.
func (e *Entry) eachFilter(visit func(Filter)) {
	if !e.hasOutcome() {
		return
	}
	in := func(namespace string) {
		visit(Filter{Parent: e.Parent.UID, Namespace: namespace})
		if e.Failed() || e.PruneHeld {
			visit(Filter{Parent: e.Parent.UID, Namespace: namespace, Failed: true})
		}
	}
	in("")
	if namespace := e.listedIn(); namespace != "" {
		in(namespace)
	}
}

// listedIn is the namespace of the entry's item. That of a cluster-scoped target is its destination's.
func (e *Entry) listedIn() string { return cmp.Or(e.Shown().Target.Namespace, e.Destination.Namespace) }

// compareListed agrees with managed.CompareItems.
func compareListed(a, b *Entry) int {
	if order := cmp.Or(cmp.Compare(a.Destination.Tenant, b.Destination.Tenant), cmp.Compare(a.listedIn(), b.listedIn())); order != 0 {
		return order
	}
	x, y := a.Shown().Target, b.Shown().Target
	return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Group, y.Group), cmp.Compare(a.Origin, b.Origin))
}

// listedBefore also tells apart the entries whose items are alike.
func listedBefore(a, b *Entry) bool {
	if order := compareListed(a, b); order != 0 {
		return order < 0
	}
	return cmp.Or(cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Digest, b.Digest), cmp.Compare(a.Target.Namespace, b.Target.Namespace),
		cmp.Compare(a.Target.Name, b.Target.Name)) < 0
}

// Page returns the items that follow after, or the first if that is nil. A limit of 0 is none. It also says how many
// items the filter selects in all.
func (l *Ledger) Page(filter Filter, after *managed.ProcessedItem, limit int) (items []managed.ProcessedItem, total int) {
	from := &Entry{}
	if after != nil {
		from.Target = Target{Group: after.Group, Kind: after.Kind, Name: after.Name}
		from.Destination, from.Origin = Destination{Tenant: after.Tenant, Namespace: after.Namespace}, after.Origin
	}
	var entries []*Entry
	l.mu.RLock()
	if tree := l.listings.trees[filter]; tree != nil {
		total = tree.Len()
		tree.AscendGreaterOrEqual(from, func(entry *Entry) bool {
			if after == nil || compareListed(entry, from) > 0 {
				entries = append(entries, entry)
			}
			return limit == 0 || len(entries) < limit
		})
	}
	l.mu.RUnlock()
	for _, entry := range entries {
		items = append(items, entry.masked().item())
	}
	return items, total
}
