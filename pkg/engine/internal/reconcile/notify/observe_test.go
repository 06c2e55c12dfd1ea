package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
)

func TestEachPhaseIsQueuedOnceAndSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk")
	permit := f.permit("shop", addons.PhaseRequested)
	f.expect("desk", "permit.requested")
	f.enter(permit, addons.PhaseApproved, addons.PhaseFailed)
	f.start(f.Config)
	f.enter(permit, addons.PhaseRetrying, addons.PhaseApproved)
	first := f.expect("desk", "permit.approved", "permit.failed", "permit.retrying", "permit.approved")
	equal(t, "both approvals have one id", first[0].ID == first[3].ID, false)

	// A crash has lost the record of what was seen.
	f.forget(permit.UID)
	f.enter(permit)
	equal(t, "notices that are sent again", f.take("desk")[1:], first)
}

func TestNoHistoryReachesANewReceiverOrAWiderFilter(t *testing.T) {
	f := newFixture(t)
	permit := f.permit("shop", addons.PhaseRequested)
	f.clock.Step(time.Minute)
	early := f.receiver("early", "events", "permit.expired")
	f.enter(permit, addons.PhaseApproved)
	f.clock.Step(time.Minute)
	f.receiver("late")
	early.Data = secretData()
	f.start(f.Config)
	f.enter(permit, addons.PhaseActive)
	f.expect("early", "permit.active")
	f.expect("late", "permit.active")
}

func TestSecretThatIsLabelledLaterStartsThen(t *testing.T) {
	f := newFixture(t)
	secret := f.receiver("desk")
	f.clock.Step(time.Hour)
	labelled := f.now()
	secret.ManagedFields = []metav1.ManagedFieldsEntry{{}, {Time: &labelled}}
	equal(t, "start", addedAt(secret, labelled.Add(time.Minute)), labelled.Time)
}

func TestNothingIsStoredWithoutAReceiver(t *testing.T) {
	f := newFixture(t)
	f.permit("shop", addons.PhaseRequested)
	equal(t, "notes before", len(f.Ledger.Notes(notebook.UID)), 0)
	f.receiver("desk")
	f.permit("shop", addons.PhaseRequested)
	equal(t, "notes with a receiver", len(f.Ledger.Notes(notebook.UID)), 3)
	f.secrets = nil
	f.start(f.Config)
	equal(t, "notes after", len(f.Ledger.Notes(notebook.UID)), 0)
}

func TestSettleQueuesWhatTheCacheHasNotShown(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk")
	cached := f.permit("shop", addons.PhaseRequested)
	latest := cached.DeepCopy()
	latest.Status.Transitions = append(latest.Status.Transitions, addons.Transition{Type: addons.PhaseExpired, Timestamp: f.now()})
	equal(t, "error", errors.Join(f.permits.Add(cached), f.Settle(t.Context(), latest)), nil)
	f.expect("desk", "permit.requested", "permit.expired")
	f.observe(cached, false)
	f.observe(latest, false)
	f.forget(cached.UID)
	equal(t, "error", errors.Join(f.permits.Delete(cached), f.Settle(t.Context(), latest)), nil)
	f.expect("desk")

	next := New(f.Config)
	defer next.reminders.ShutDown()
	equal(t, "a new leader waits for the Secrets", errors.Is(next.Settle(t.Context(), latest), loop.ErrRetry), true)
}

func TestEachEndHasOneReminder(t *testing.T) {
	for length, warning := range map[time.Duration]time.Duration{8 * time.Hour: 10 * time.Minute, 20 * time.Minute: 5 * time.Minute} {
		f := newFixture(t)
		f.receiver("desk", "events", "permit.expiring")
		permit := f.permit("shop", addons.PhaseActive)
		permit.Status.Active = &addons.ActivePeriod{From: f.now(), Until: &metav1.Time{Time: f.now().Add(length)}}
		after := func(wait time.Duration, want ...topic) {
			t.Helper()
			f.clock.Step(wait)
			f.enter(permit)
			f.expect("desk", want...)
		}
		after(length - warning - time.Second)
		after(time.Second, permitExpiring)
		after(time.Second)
		permit.Status.Active.Until.Time = f.now().Add(time.Hour)
		after(0)
		after(50*time.Minute, permitExpiring)
		permit.Status.Active.Until.Time = f.now().Add(time.Hour)
		after(time.Hour)
	}
}

func TestExtensionIsSentWhenAskedForAndWhenDecided(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk", "events", "permit.extension")
	permit := f.permit("shop", addons.PhaseActive)
	permit.Status.Extension = &addons.Extension{By: "30m", Reason: "not done", Timestamp: f.now()}
	f.enter(permit)
	asked := f.expect("desk", extensionRequested)[0].Data
	equal(t, "request", []string{asked.Duration, asked.Reason, asked.Command}, []string{"30m0s", "not done", "kubectl tenure review fix -n shop"})

	f.clock.Step(time.Minute)
	f.receiver("late")
	permit.Status.Extension.Review = addons.Review{Verdict: addons.VerdictDenied, Reviewer: &addons.Entity{Name: "lead"}}
	permit.Status.Extensions, permit.Status.Extension = []addons.Extension{*permit.Status.Extension}, nil
	f.enter(permit)
	equal(t, "actor", f.expect("late", extensionDenied)[0].Data.Actor, "lead")

	end := metav1.NewTime(f.now().Add(time.Hour))
	permit.Status.Extensions = append(permit.Status.Extensions, addons.Extension{Timestamp: f.now(), Until: &end, Review: addons.Review{Verdict: addons.VerdictApproved}})
	f.enter(permit)
	equal(t, "new end", f.expect("desk", extensionDenied, extensionRequested, extensionApproved)[2].Data.Until, end.Time)

	lapsed := addons.Extension{Timestamp: f.now(), Review: addons.Review{Verdict: addons.VerdictPending}}
	permit.Status.Extensions = append(permit.Status.Extensions, lapsed)
	f.enter(permit)
	f.expect("desk", extensionRequested)
}

func TestNoticeHasNoParameterContentOrError(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk")
	permit := f.permit("shop")
	permit.Spec.Params = &runtime.RawExtension{Raw: []byte(`{"password": "hunter2"}`)}
	permit.Status.Request = &addons.Snapshot{Resources: []addons.RenderedGroup{{Targets: []runtime.RawExtension{
		{Raw: []byte(`{"kind": "ConfigMap", "metadata": {"name": "login", "namespace": "shop"}, "data": {"password": "hunter2"}}`)},
	}}}}
	permit.Status.Transitions = append(permit.Status.Transitions, addons.Transition{
		Type: addons.PhaseFailed, Timestamp: f.now(), Actor: addons.Actor{Type: addons.EntitySystem}, Reason: "ResourceApplyFailed", Message: "hunter2 is invalid",
	})
	f.enter(permit)
	sent := f.expect("desk", "permit.failed")[0]
	equal(t, "grants and message", []string{sent.Data.Grants, sent.Data.Message}, []string{"ConfigMap shop/login", "ResourceApplyFailed"})
	if encoded, err := json.Marshal(sent); err != nil || strings.Contains(string(encoded), "hunter2") {
		t.Errorf("got %s, %v", encoded, err)
	}
}

func TestTroubleIsSentOnceUnlessItWasThereBefore(t *testing.T) {
	f := newFixture(t)
	replication := &capsule.TenantResource{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "notes", UID: "notes"}}
	replication.Status.Conditions = []metav1.Condition{{Type: managed.ConditionReady, Status: metav1.ConditionFalse, LastTransitionTime: f.now()}}
	replication.Status.HeldPrune = &capsule.HeldPrune{ID: "old"}
	f.clock.Step(time.Hour)
	f.receiver("desk")
	f.observe(replication, true)
	f.start(f.Config)
	f.observe(replication, false)
	f.expect("desk")

	replication.Status.HeldPrune.ID = "new"
	replication.Status.Rollout = &capsule.RolloutStatus{ID: "1", Phase: capsule.RolloutHalted}
	f.observe(replication, false)
	f.observe(replication, false)
	equal(t, "command", f.expect("desk", pruneHeld, rolloutStopped)[0].Data.Command, "kubectl tenure prune tr/notes -n shop")
	replication.Status.HeldPrune, replication.Status.Rollout.Phase = nil, capsule.RolloutProgressing
	f.observe(replication, false)
	f.expect("desk")
	equal(t, "objects that are remembered", len(f.seen), 0)
}

func TestDeletedWindowHasFailedOnlyIfItCannotRestore(t *testing.T) {
	for _, c := range []struct {
		reason, phase string
		want          int
	}{
		{v1alpha1.ReasonReconcileError, "", 1}, {v1alpha1.ReasonReconcileError, "start", 1}, {v1alpha1.ReasonJournalLost, "", 1},
		{v1alpha1.ReasonTerminating, "end", 1}, {v1alpha1.ReasonTerminating, "prepare", 0},
	} {
		window := &v1alpha1.ChangeWindow{Status: v1alpha1.ChangeWindowStatus{
			Conditions: []metav1.Condition{{Type: managed.ConditionReady, Status: metav1.ConditionFalse, Reason: c.reason}},
			Failures:   []v1alpha1.Failure{{Phase: c.phase}},
		}}
		equal(t, fmt.Sprint(c), len(troubles(window)), c.want)
	}
}

func TestNoisyTenantLosesOnlyItsOwnNoticesAndTakesTurns(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk")
	f.permit("early", addons.PhaseRequested)
	noisy := f.permit("noisy")
	for range maxQueued {
		noisy.Status.Transitions = append(noisy.Status.Transitions, addons.Transition{Type: addons.PhaseFailed, Timestamp: f.now()})
	}
	f.enter(noisy, addons.PhaseExpired)
	f.permit("late", addons.PhaseRequested)
	equal(t, "notes, less those of the receiver and the permits", len(f.Ledger.Notes(notebook.UID))-4, maxQueued)
	f.start(f.Config)
	sent := f.take("desk")
	equal(t, "notices", len(sent), maxQueued)
	for i, want := range []string{"early", "noisy", "late", "noisy"} {
		equal(t, fmt.Sprint("turn ", i), sent[i].Data.Object.Namespace, want)
	}
	equal(t, "the last notice", sent[maxQueued-1].Topic, "permit.expired")
}

func TestAutomaticPermitAsksForNoReview(t *testing.T) {
	f := newFixture(t)
	f.receiver("desk")
	permit := f.permit("shop")
	permit.Status.Request = &addons.Snapshot{Approvals: addons.Approvals{Auto: true, Conditions: []string{"true"}}}
	f.enter(permit, addons.PhaseRequested)
	equal(t, "command", f.expect("desk", "permit.requested")[0].Data.Command, "")
}

func TestNoticeNamesItsObjectAsItIsServed(t *testing.T) {
	f := newFixture(t)
	config := f.Config
	config.Names.Permits = true
	f.start(config)
	f.receiver("desk")
	f.permit("shop", addons.PhaseRequested)
	equal(t, "apiVersion", f.expect("desk", "permit.requested")[0].Data.Object.APIVersion, "tenure.dev/v1")
}
