package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// mirror starts one, and returns a function that gives its current ledger.
func (t term) mirror() func() *Ledger {
	m := &Mirror{Store: t.store, Watcher: t.store.Client.(clientv3.Watcher)}
	var running sync.WaitGroup
	running.Go(func() { m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return func() *Ledger {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for {
			if l, err := m.Current(ctx); !errors.Is(err, ErrNotMirrored) || ctx.Err() != nil {
				must(t.T, err)
				return l
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func randomEntry(r *rand.Rand) Entry {
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	entry := held(types.UID(pick("p", "q")), pick("a", "b/c", "hunter2"))
	entry.Target.Namespace, entry.Manager = pick("", "web", "db"), pick("m", "n")
	entry.Destination = Destination{Tenant: pick("oil", "gas"), Namespace: pick("", "web", "ops")}
	// No two items are alike, so their order is defined.
	entry.Origin, entry.State = entry.Manager+entry.Target.Namespace, State(pick("Held", "Held", "Intended", "Listed"))
	entry.Failure.Stage, entry.PruneHeld = Stage(pick("", "", "Applying")), r.IntN(5) == 0
	if alias := entry.Shown(); alias.Target.Name == "hunter2" && r.IntN(4) > 0 {
		alias.Target.Name = "***"
		entry.SetAlias(alias)
	}
	return entry
}

func paged(l *Ledger, filter Filter) (all []managed.ProcessedItem) {
	var after *managed.ProcessedItem
	for {
		page, _ := l.Page(filter, after, 2)
		if all = append(all, page...); len(page) < 2 {
			return all
		}
		after = &page[1]
	}
}

func TestPagesOfLeaderAndMirrorAddUpToAllItems(t *testing.T) {
	term, r := newTerm(t), rand.New(rand.NewPCG(1, 2))
	leader := term.open()
	leader.Put(randomEntry(r))
	term.persist(leader)
	current := term.mirror()
	for round := range 40 {
		for range 5 {
			leader.Put(randomEntry(r))
		}
		leader.Delete(new(randomEntry(r)).ID(), new(randomEntry(r)).ID())
		term.persist(leader)
		if round%2 == 0 {
			_, err := term.store.Client.Put(t.Context(), "/unwatched", "")
			must(t, err)
		}
		mirror := current()
		// A preview resolves the targets that it renders.
		mirror.Resolve(randomEntry(r).Target, "")

		for _, filter := range []Filter{{"p", "", false}, {"q", "", true}, {"p", "web", false}, {"q", "ops", true}} {
			want := slices.DeleteFunc(Items(leader.OfParent(filter.Parent)), func(item managed.ProcessedItem) bool {
				return filter.Failed && !item.Failed() || filter.Namespace != "" && item.Namespace != filter.Namespace
			})
			for name, l := range map[string]*Ledger{"leader": leader, "mirror": mirror} {
				_, total := l.Page(filter, nil, 1)
				equal(t, fmt.Sprintf("round %d, the %s, %v", round, name, filter), []any{paged(l, filter), total}, []any{want, len(want)})
			}
		}
		targets := sets.New[Target]()
		for _, entry := range leader.OfParent("p") {
			if entry.State == Held {
				targets.Insert(entry.Target)
			}
		}
		equal(t, "held targets", leader.CountHeld("p"), targets.Len())
	}
}
