package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	etcd "github.com/tenure-k8s/tenure/internal/server/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	byKey := cmpopts.SortSlices(func(a, b *Entry) bool { return a.ID().key() < b.ID().key() })
	if diff := cmp.Diff(want, got, byKey, cmpopts.EquateEmpty(), cmpopts.EquateComparable(Entry{}.Alias)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func held(parent types.UID, name string) Entry {
	return Entry{Target: Target{Kind: "ConfigMap", Namespace: "web", Name: name}, Parent: Parent{UID: parent}, Manager: "m", State: Held}
}

// term is one leader's hold on a real etcd.
type term struct {
	*testing.T
	store Store
	fence Fence
}

func newTerm(t *testing.T) term {
	t.Helper()
	embedded, err := etcd.StartEmbedded(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(embedded.Close)
	client, err := etcd.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{embedded.Endpoint()}}, "/t")
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	elected, err := client.Put(t.Context(), "/leader", "")
	must(t, err)
	return term{t, Store{Client: client, Prefix: "/t"}, Fence{Key: "/leader", Revision: elected.Header.Revision}}
}

func (t term) open() *Ledger {
	t.Helper()
	l, err := Open(t.Context(), t.store, t.fence)
	must(t.T, err)
	must(t.T, l.ReadRest(t.Context()))
	return l
}

// persist runs the writer until all that is queued is durable.
func (t term) persist(l *Ledger) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	stopped := make(chan error)
	go func() { stopped <- l.Run(ctx) }()
	err := l.Flush(ctx)
	cancel()
	must(t.T, errors.Join(err, <-stopped))
}

func (t term) stored() *clientv3.GetResponse {
	t.Helper()
	response, err := t.store.Client.Get(t.Context(), "/t/ledger/", clientv3.WithPrefix())
	must(t.T, err)
	return response
}

func TestChangesSurviveReopening(t *testing.T) {
	term := newTerm(t)
	l := term.open()
	kept, dropped, renamed, other := held("p", "a"), held("p", "b"), held("p", "c"), held("q", "a")
	l.Replace(nil, kept, dropped, renamed, other, held("gone", "a"))
	term.persist(l)

	old := renamed.ID()
	kept.Created, renamed.Manager, renamed.Destination = true, "n", Destination{Tenant: "shop", Namespace: "web"}
	l.Put(kept)
	l.Delete(dropped.ID())
	l.Replace([]ID{old}, renamed)
	l.Forget("gone")
	term.persist(l)

	for _, l := range []*Ledger{l, term.open()} {
		equal(t, "of the parent", l.OfParent("p"), []*Entry{&kept, &renamed})
		equal(t, "on the target", l.OnTarget(kept.Target), []*Entry{&kept, &other})
		equal(t, "in the slot", l.InSlot("p", Slot{Namespace: "web"}), []*Entry{&renamed})
		equal(t, "slots and parents", []int{len(l.Slots("p")), len(l.Parents())}, []int{2, 2})
		equal(t, "the old name", l.Get(old), (*Entry)(nil))
	}
}

func TestManyEntriesAreBatchedAndPaged(t *testing.T) {
	const count = pageSize + 50
	term := newTerm(t)
	l := term.open()
	opened := term.stored().Header.Revision
	for i := range count {
		l.Put(held("p", fmt.Sprint(i)))
	}
	term.persist(l)
	revision := term.stored().Header.Revision
	equal(t, "transactions", int(revision-opened), count/maxOperations+1)

	l = term.open()
	followed := term.mirror()().OfParent("p")
	equal(t, "entries seen by a leader and a follower", []int{len(l.OfParent("p")), len(followed)}, []int{count, count})

	l.Put(held("p", "0"))
	term.persist(l)
	equal(t, "revision after an unchanged entry", term.stored().Header.Revision, revision)

	var ids []ID
	for _, entry := range followed[:3*maxOperations] {
		ids = append(ids, entry.ID())
	}
	l.Delete(ids...)
	term.persist(l)
	equal(t, "left by a change too large for one transaction", len(term.stored().Kvs), count-len(ids))
}

func TestDeposedLeaderWritesNothing(t *testing.T) {
	term := newTerm(t)
	l := term.open()
	_, err := term.store.Client.Delete(t.Context(), term.fence.Key)
	must(t, err)
	_, err = term.store.Client.Put(t.Context(), term.fence.Key, "")
	must(t, err)

	l.Put(held("p", "a"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	if err := l.Run(ctx); !errors.Is(err, ErrFenced) {
		t.Errorf("Run returned %v", err)
	}
	cancel()
	if l.Flush(ctx) == nil {
		t.Error("Flush calls the entry durable")
	}
	equal(t, "stored keys", len(term.stored().Kvs), 0)
}

func TestOddNamesKeepTheirOwnKeys(t *testing.T) {
	term := newTerm(t)
	l := term.open()
	var want []*Entry
	for _, name := range []string{"", "a/b", "a%2Fb", "..", "system:x y", "q", "größe\n\x00", strings.Repeat("é", 256)} {
		want = append(want, new(held("p", name)))
	}
	shifted := held("p", "b")
	shifted.Target.Namespace = "web/a"
	for _, entry := range append(want, &shifted) {
		l.Put(*entry)
	}
	term.persist(l)
	equal(t, "entries", term.open().OfParent("p"), append(want, &shifted))
	for _, entry := range want {
		id, err := parseKey(entry.ID().key())
		must(t, err)
		equal(t, "the ID in a key", id, entry.ID())
	}
}

func TestUnreadableEntryIsNotSkipped(t *testing.T) {
	term := newTerm(t)
	_, err := term.store.Client.Put(t.Context(), "/t/ledger/v1/torn", "{")
	must(t, err)
	l, err := Open(t.Context(), term.store, term.fence)
	must(t, err)
	if err := l.ReadRest(t.Context()); err == nil || !strings.Contains(err.Error(), "torn") {
		t.Errorf("got %v, want an error that names the key", err)
	}
}

// Stores in the field hold this form. It may gain fields, and never lose or rename one.
func TestStoredFormatIsStable(t *testing.T) {
	const key = "/t/ledger/v1/apps/Deployment/web/api/p-1/h%2Fweb%2F"
	const value = `{"target":{"group":"apps","kind":"Deployment","namespace":"web","name":"api"},"version":"v1",` +
		`"parent":{"kind":"TenantResource","namespace":"ops","name":"base","uid":"p-1","family":"resources","global":true},` +
		`"manager":"h/web/","destination":{"tenant":"shop","namespace":"web"},"origin":"0/raw-0","state":"Held","skipped":true,` +
		`"failure":{"stage":"Pruning","cause":"no","unserved":true},"identity":"sa","uid":"t-1","created":true,` +
		`"policy":{"merge":true,"protect":true,"force":true,"orphan":true,"recreate":true},` +
		`"since":"2030-01-02T01:00:00Z","until":"2030-01-02T02:00:00Z","lastApply":"2030-01-02T03:00:00Z",` +
		`"content":"c","fields":"f","resourceVersion":"7","formerly":"g"}`
	at := func(hour int) time.Time { return time.Date(2030, 1, 2, hour, 0, 0, 0, time.UTC) }
	entry := Entry{
		Target: Target{Group: "apps", Kind: "Deployment", Namespace: "web", Name: "api"}, Version: "v1",
		Parent:  Parent{Kind: "TenantResource", Namespace: "ops", Name: "base", UID: "p-1", Family: marks.Replications, Global: true},
		Manager: "h/web/", Destination: Destination{Tenant: "shop", Namespace: "web"}, Origin: "0/raw-0", State: Held, Skipped: true,
		Failure: Failure{Stage: Pruning, Cause: "no", Unserved: true}, Identity: "sa", UID: "t-1", Created: true,
		Policy: Policy{Merge: true, Protect: true, Force: true, Orphan: true, Recreate: true},
		Since:  at(1), Until: at(2), LastApply: at(3), Content: "c", Fields: "f", ResourceVersion: "7", Formerly: "g",
	}
	term := newTerm(t)
	l := term.open()
	l.Put(entry)
	term.persist(l)
	stored := term.stored().Kvs[0]
	equal(t, "stored", []string{string(stored.Key), string(stored.Value)}, []string{key, value})
	equal(t, "read back", term.open().Get(entry.ID()), &entry)
	if got := []string{string(Listed), string(Intended), string(Applying)}; !slices.Equal(got, []string{"Listed", "Intended", "Applying"}) {
		t.Errorf("stored constants are now %q", got)
	}
}

func TestContentOfRestoredEntriesIsInDoubt(t *testing.T) {
	term := newTerm(t)
	term.store.StampKey = "/t/stamp"
	restored, written := held("p", "restored"), held("p", "written")
	restored.Content, written.Content = "hash", "hash"
	must(t, term.store.commit(t.Context(), term.fence, &batch{changes: map[ID]*Entry{restored.ID(): &restored}}))
	_, err := term.store.Client.Put(t.Context(), term.store.StampKey, "")
	must(t, err)
	must(t, term.store.commit(t.Context(), term.fence, &batch{changes: map[ID]*Entry{written.ID(): &written}}))

	book, err := Snapshot(t.Context(), term.store)
	must(t, err)
	restored.Content = ""
	equal(t, "entries", book.OfParent("p"), []*Entry{&restored, &written})
}
