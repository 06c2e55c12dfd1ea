package permit

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

var allKinds = []string{"ConfigMap", "RoleBinding", "Secret"}

func TestPermitExpiresAtItsEndAndNoEarlier(t *testing.T) {
	f := newFixture(t, usual).active()
	for _, wait := range []time.Duration{0, time.Hour - time.Second} {
		f.clock.Step(wait)
		f.must(f.expire())
	}
	equal(t, "wakes", f.wakes, []string{"expiry in 1h0m0s", "expiry in 1s"})
	equal(t, "held", f.held(), allKinds)
	equal(t, "overdue", f.overdue().Len(), 0)

	f.clock.Step(time.Second)
	equal(t, "overdue at the end", f.overdue().Len(), 1)
	f.must(f.expire())
	equal(t, "held at the end", f.held(), nil)
}

func TestUnreviewedPermitExpires(t *testing.T) {
	f := newFixture(t, usual+`, approvals: {timeout: 10m}`)
	f.step(addons.PhaseRequested)
	f.clock.Step(10 * time.Minute)
	f.step(addons.PhaseExpired)
}

func TestCleanup(t *testing.T) {
	const account, server = "prune RoleBinding", "prune RoleBinding as server"
	refused := map[string]error{account: errForbidden}
	for name, test := range map[string]struct {
		fail        map[string]error
		entry       func(*ledger.Entry)
		terminating bool
		// first are the calls that come before any other object is pruned.
		first, held, events []string
	}{
		"bindings go first":                         {first: []string{account}},
		"server revokes what the account cannot":    {fail: refused, first: []string{account, server}, events: []string{"RevokedByServer"}},
		"server fails too":                          {fail: map[string]error{account: errForbidden, server: errBroken}, first: []string{account, server}, held: []string{"RoleBinding"}},
		"server leaves an adopted binding":          {fail: refused, entry: func(e *ledger.Entry) { e.Created = false }, first: []string{account}, held: []string{"RoleBinding"}},
		"server leaves a binding to be orphaned":    {fail: refused, entry: func(e *ledger.Entry) { e.Policy.Orphan = true }, first: []string{account}, held: []string{"RoleBinding"}},
		"server leaves a binding being deleted":     {fail: map[string]error{account: apply.ErrLingering}, first: []string{account}, held: []string{"RoleBinding"}},
		"server deletes nothing but bindings":       {fail: map[string]error{"prune Secret": errForbidden}, first: []string{account}, held: []string{"Secret"}},
		"terminating namespace is not kept waiting": {fail: map[string]error{"prune Secret": errForbidden}, terminating: true, first: []string{account}, events: []string{"CleanupAbandoned"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, usual).active()
			if f.fail = test.fail; test.entry != nil {
				for _, entry := range f.Ledger.OfParent(uid) {
					changed := *entry
					test.entry(&changed)
					f.Ledger.Put(changed)
				}
			}
			if test.terminating {
				f.must(f.Namespaces.GetStore().Update(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "web", DeletionTimestamp: new(metav1.NewTime(epoch))}}))
			}
			f.ask(addons.PhaseExpired)
			equal(t, "retried", f.retries(f.expire()), len(test.held) > 0)
			slices.Sort(f.calls[len(test.first):])
			equal(t, "calls", f.calls, append(test.first, "prune ConfigMap", "prune Secret"))
			equal(t, "held", f.held(), test.held)
			equal(t, "events", f.events, test.events)
		})
	}
}

func TestDeletedPermitKeepsItsFinalizerUntilItIsCleanedUp(t *testing.T) {
	f := newFixture(t, usual).active()
	f.edit(func(permit *addons.ResourcePermit) { permit.DeletionTimestamp = new(metav1.NewTime(epoch)) })
	check := func(when string, finalizers int, ready metav1.ConditionStatus, kept ...string) {
		f.step(addons.PhaseExpired)
		equal(t, "finalizers "+when, len(f.stored().Finalizers), finalizers)
		equal(t, "Ready "+when, f.ready().Status, ready)
		equal(t, "kept "+when, f.kept(), kept)
	}
	check("before the cleanup", 1, metav1.ConditionTrue, "receipt", "values")
	f.fail["prune Secret"] = errBroken
	f.retries(f.expire())
	check("after a failed cleanup", 1, metav1.ConditionFalse, "receipt", "values")
	clear(f.fail)
	f.must(f.expire())
	check("after the cleanup", 0, metav1.ConditionTrue)
}

func TestExpiredPermitIsDeletedAfterItsRetention(t *testing.T) {
	f := newFixture(t, usual+`, keepFor: 1d`).active()
	f.clock.Step(time.Hour)
	f.step(addons.PhaseExpired)
	f.must(f.expire())
	f.clock.Step(24*time.Hour - time.Second)
	f.step(addons.PhaseExpired)
	equal(t, "last wake", f.wakes[len(f.wakes)-1], "work in 1s")
	f.clock.Step(time.Second)
	f.must(f.sync(t.Context(), look))
	equal(t, "permit", f.stored(), nil)
}

func TestExpiryDoesNotWaitForRecovery(t *testing.T) {
	f := newFixture(t, usual).active()
	f.clock.Step(time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	f.before = func(call string) {
		switch call {
		case "list secrets":
			<-ctx.Done()
		case "prune Secret":
			cancel()
		}
	}
	f.expiry.Add(look)
	f.Run(ctx)
	equal(t, "held", f.held(), nil)
	// The other workers were woken, and would have recorded the expiry.
	equal(t, "phase", f.stored().Status.Phase, addons.PhaseActive)
}

func TestExpiryRemovesOnlyBindingsAndTheCleanupWaitsForIt(t *testing.T) {
	f := newFixture(t, usual).active()
	f.clock.Step(time.Hour)
	f.must(f.syncCleanup(t.Context(), look))
	equal(t, "calls before the expiry", f.calls, nil)
	f.must(f.syncExpiry(t.Context(), look))
	equal(t, "calls of the expiry", f.calls, []string{"prune RoleBinding"})
}

func TestEndIsNoticedAfterAJumpOfTheClock(t *testing.T) {
	f := newFixture(t, usual).active()
	f.queueEndingSoon()
	equal(t, "wakes long before the end", f.wakes, nil)
	f.clock.Step(2 * time.Hour)
	f.queueEndingSoon()
	equal(t, "wakes after the jump", f.wakes, []string{"expiry"})
}
