package ledger

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

func granted(permit types.UID, name string) Entry {
	entry := held(permit, name)
	entry.Manager = marks.PermitManager(permit)
	return entry
}

// shown lists the entries as parent/name.
func shown(l *Ledger) (names []string) {
	for _, parent := range l.Parents() {
		for _, entry := range l.OfParent(parent.UID) {
			names = append(names, string(parent.UID)+"/"+entry.Shown().Target.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestAllClaimsOnTheTargetsOfPermitsAreReadFirst(t *testing.T) {
	term := newTerm(t)
	l := term.open()
	masked := held("z", "password")
	masked.SetAlias(Alias{Target: Target{Kind: "ConfigMap", Namespace: "web", Name: "***"}})
	l.Replace(nil, held("a", "grant"), granted("p", "grant"), held("z", "grant"), granted("q", "own"), masked,
		held("a", "gran"), held("a", "grant-2"), held("z", "own-2"))
	term.persist(l)

	l, err := Open(t.Context(), term.store, term.fence)
	must(t, err)
	equal(t, "at first", shown(l), []string{"a/grant", "p/grant", "q/own", "z/***", "z/grant"})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "whole at first", l.AwaitWhole(ended), false)

	// Neither a change that is stored nor one that is not may be undone by the rest.
	l.Forget("p")
	term.persist(l)
	failed := granted("q", "own")
	failed.Failure.Stage = Pruning
	l.Put(failed)
	must(t, l.ReadRest(t.Context()))
	equal(t, "whole at last", l.AwaitWhole(t.Context()), true)
	equal(t, "at last", shown(l), []string{"a/gran", "a/grant", "a/grant-2", "q/own", "z/***", "z/grant", "z/own-2"})
	equal(t, "the changed entry", l.OfParent("q"), []*Entry{&failed})
}

func TestManyPermitsAreReadFirst(t *testing.T) {
	const count = 2*maxOperations + 1
	term := newTerm(t)
	l := term.open()
	for i := range count {
		l.Put(granted("p", fmt.Sprint(i)))
	}
	term.persist(l)
	l, err := Open(t.Context(), term.store, term.fence)
	must(t, err)
	equal(t, "entries", len(l.OfParent("p")), count)
}
