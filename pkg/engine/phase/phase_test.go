package phase

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

type status = addons.ResourcePermitStatus

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	ada   = Caller("ada", nil) // the requestor
	bob   = Caller("bob", []string{"oncall"})
	robot = Caller("system:serviceaccount:ci:robot", nil)
)

// life is a permit and its clock.
type life struct {
	*addons.ResourcePermit
	t                 *testing.T
	now               time.Time
	allowSelfApproval bool
}

// newLife returns a permit that is Created and Ready, and has its snapshot.
func newLife(t *testing.T, snapshot addons.Snapshot) *life {
	permit := &addons.ResourcePermit{Spec: addons.ResourcePermitSpec{Requestor: ada, Reason: "outage"}}
	permit.CreationTimestamp = metav1.NewTime(epoch)
	permit.Status = Initial(permit)
	permit.Status.Request = &snapshot
	permit.Status.Conditions = []metav1.Condition{{Type: managed.ConditionReady, Status: metav1.ConditionTrue}}
	return &life{ResourcePermit: permit, t: t, now: epoch}
}

func requested(t *testing.T, snapshot addons.Snapshot) *life {
	return newLife(t, snapshot).must(system, addons.PhaseRequested)
}

// write sends the stored status with another phase, and keeps the outcome.
func (l *life) write(actor addons.Entity, to addons.Phase, edits ...func(*status)) error {
	sent := l.Status.DeepCopy()
	sent.Phase = to
	for _, edit := range edits {
		edit(sent)
	}
	var next status
	var err error
	if actor.Type == addons.EntitySystem {
		next, err = Report(l.t.Context(), l.ResourcePermit, sent, l.now)
	} else {
		next, err = Ask(l.t.Context(), l.ResourcePermit, Request{Caller: actor, Status: sent, AllowSelfApproval: l.allowSelfApproval}, l.now)
	}
	if err == nil {
		l.Status = next
	}
	return err
}

func (l *life) must(actor addons.Entity, to addons.Phase, edits ...func(*status)) *life {
	l.t.Helper()
	wantRefusal(l.t, l.write(actor, to, edits...), "")
	return l
}

// wantRefusal wants an error that holds fragment, or none if that is empty.
func wantRefusal(t *testing.T, err error, fragment string) {
	t.Helper()
	if (err == nil) != (fragment == "") || err != nil && !strings.Contains(err.Error(), fragment) {
		t.Fatalf("got error %v, want %q", err, fragment)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func at(offset time.Duration) *metav1.Time { return stamp(epoch.Add(offset)) }

func failing(s *status) { s.Failure = &addons.Failure{Reason: "Broken", Message: "it broke"} }

func until(end *metav1.Time) func(*status) {
	return func(s *status) { s.Active = &addons.ActivePeriod{From: *at(0), Until: end} }
}

func terms(snapshot addons.Snapshot) func(*status) { return func(s *status) { s.Request = &snapshot } }

func TestHistoryOfAnEventfulPermit(t *testing.T) {
	l := newLife(t, addons.Snapshot{}).must(system, addons.PhaseFailed, failing)
	equal(t, *l.Status.Failure, addons.Failure{Stage: "Preflight", RetryPhase: "Requested", Reason: "Broken", Message: "it broke"})
	wantRefusal(t, l.write(system, addons.PhaseRetrying), "only on request")
	l.must(robot, addons.PhaseRetrying)
	wantRefusal(t, l.write(system, addons.PhaseApproved), "not been reviewed")
	l.must(system, addons.PhaseRequested).must(system, addons.PhasePending)
	equal(t, l.Status.Review, &addons.Review{Verdict: addons.VerdictPending})
	l.must(bob, addons.PhaseApproved, func(s *status) { s.Review.Message = "fine" }).must(system, addons.PhaseFailed, failing)
	equal(t, *l.Status.Failure, addons.Failure{Stage: "Activation", RetryPhase: "Approved", Reason: "Broken", Message: "it broke"})
	l.must(system, addons.PhaseRetrying).must(system, addons.PhaseApproved)
	equal(t, l.Status.Failure, nil)
	l.must(system, addons.PhaseActive, until(nil)).must(ada, addons.PhaseExpired)
	equal(t, l.Status.Review.Reviewer, &bob)

	var got []string
	for _, tr := range l.Status.Transitions {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", tr.Type, tr.Reason, tr.Actor.Name, tr.Message)))
	}
	equal(t, got, []string{
		"Created CreatedByUser ada", "Failed Broken tenure it broke", "Retrying RetryPermitedByServiceAccount " + robot.Name,
		"Requested PendingReview ada", "Pending PendingBySystem tenure", "Approved ApprovedByUser bob fine",
		"Failed Broken tenure it broke", "Retrying RetryPermitedBySystem tenure", "Approved RetrySucceeded tenure",
		"Active ActivatedBySystem tenure", "Expired ExpiredByUser ada",
	})
}

func TestWhoMayApprove(t *testing.T) {
	approver := func(kind addons.EntityType, name string) addons.Approvals {
		return addons.Approvals{Approvers: []addons.Approver{{Kind: kind, Name: name}}}
	}
	conditions := func(sources ...string) addons.Approvals { return addons.Approvals{Conditions: sources} }
	tests := map[string]struct {
		policy     addons.Approvals
		caller     addons.Entity
		serverSelf bool
		refusal    string
	}{
		"anybody without a list":    {caller: robot},
		"listed user":               {policy: approver("User", "bob"), caller: bob},
		"listed group":              {policy: approver("Group", "oncall"), caller: bob},
		"listed ServiceAccount":     {policy: approver("ServiceAccount", robot.Name), caller: robot},
		"user named like the group": {policy: approver("Group", "bob"), caller: bob, refusal: "approvers"},
		"group named like the user": {policy: approver("User", "oncall"), caller: bob, refusal: "approvers"},
		"one true condition":        {policy: conditions("request.nothing", "false", "'oncall' in reviewer.groups"), caller: bob},
		"failing condition":         {policy: conditions("request.nothing"), caller: bob, refusal: "conditions"},
		"both spellings":            {policy: conditions("request.spec.requester == requestor && request.spec.requestor == requester"), caller: bob},
		"groups are always a list":  {policy: conditions("size(reviewer.groups) + size(requestor.groups) == 0"), caller: robot},
		"requestor":                 {caller: ada, refusal: "allowSelfApproval"},
		"template allows requestor": {policy: addons.Approvals{AllowSelfApproval: new(true)}, caller: ada},
		"server allows requestor":   {caller: ada, serverSelf: true},
		"template overrides server": {policy: addons.Approvals{AllowSelfApproval: new(false)}, caller: ada, serverSelf: true, refusal: "allowSelfApproval"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := requested(t, addons.Snapshot{Approvals: tt.policy})
			l.allowSelfApproval = tt.serverSelf
			wantRefusal(t, l.write(tt.caller, addons.PhaseApproved), tt.refusal)

			denied := requested(t, addons.Snapshot{Approvals: tt.policy}).must(tt.caller, addons.PhaseDenied)
			equal(t, denied.Status.Review, &addons.Review{Reviewer: &tt.caller, Verdict: addons.VerdictDenied})
			equal(t, denied.Status.Transitions[2].Reason, "DeniedByReviewer")
		})
	}
}

func TestApprovalNeedsAReadyPermitInTime(t *testing.T) {
	l := newLife(t, addons.Snapshot{Approvals: addons.Approvals{Timeout: "10m"}})
	l.now = epoch.Add(time.Hour)
	l.must(system, addons.PhaseRequested).Status.Conditions[0].Status = metav1.ConditionFalse
	wantRefusal(t, l.write(bob, addons.PhaseApproved), "Ready")
	l.Status.Conditions[0].Status = metav1.ConditionTrue
	l.now = epoch.Add(70 * time.Minute)
	wantRefusal(t, l.must(system, addons.PhasePending).write(bob, addons.PhaseApproved), "timeout")
	l.now = l.now.Add(-time.Second)
	if _, waiting := ReviewDeadline(l.must(bob, addons.PhaseApproved).ResourcePermit); waiting {
		t.Error("an approved permit has a review deadline")
	}
}

func TestAutomaticApproval(t *testing.T) {
	for condition, refusal := range map[string]string{
		"request.spec.reason == 'outage'":              "",
		"size(reviewer) == 1 && reviewer.groups == []": "",
		"requestor.name == 'bob'":                      "needs a reviewer",
	} {
		policy := addons.Approvals{Auto: true, Conditions: []string{condition}, Approvers: []addons.Approver{{Kind: "User", Name: "eve"}}}
		l := requested(t, addons.Snapshot{Approvals: policy})
		if wantRefusal(t, l.write(system, addons.PhaseApproved), refusal); refusal == "" {
			equal(t, l.Status.Review, &addons.Review{Reviewer: &system, Verdict: addons.VerdictApproved})
			equal(t, l.Status.Transitions[2].Reason, "ApprovedBySystem")
		}
	}
	wantRefusal(t, requested(t, addons.Snapshot{}).write(system, addons.PhaseApproved), "needs a reviewer")
}

func TestApprovalMayChangeOnlyTheTimes(t *testing.T) {
	offered := addons.Snapshot{Duration: "1h", MaxDuration: "2h", KeepFor: "1d", StartTime: at(time.Hour)}
	tests := map[string]struct {
		sent, want addons.Snapshot
		refusal    string
		malformed  bool
	}{
		"omitted": {want: offered},
		"changed": {
			sent: addons.Snapshot{Duration: "2h", MaxDuration: "9h", KeepFor: "1w", StartTime: at(-time.Hour), Resources: make([]addons.RenderedGroup, 1)},
			want: addons.Snapshot{Duration: "2h", MaxDuration: "2h", KeepFor: "1w", StartTime: at(0)},
		},
		"too long":          {sent: addons.Snapshot{Duration: "3h", MaxDuration: "9h"}, refusal: "maxDuration"},
		"endless":           {sent: addons.Snapshot{Duration: "0s"}, refusal: "maxDuration"},
		"shorter retention": {sent: addons.Snapshot{KeepFor: "23h"}, refusal: "keepFor"},
		"negative":          {sent: addons.Snapshot{Duration: "-1h"}, refusal: "status.request.duration", malformed: true},
		"unreadable":        {sent: addons.Snapshot{KeepFor: "long"}, refusal: "status.request.keepFor", malformed: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := requested(t, offered)
			err := l.write(bob, addons.PhaseApproved, terms(tt.sent))
			wantRefusal(t, err, tt.refusal)
			equal(t, errors.As(err, new(*InvalidError)), tt.malformed)
			if err == nil {
				equal(t, *l.Status.Request, tt.want)
			}
		})
	}
}

func TestQuorumGrantsTheShortestVote(t *testing.T) {
	quorum := addons.Snapshot{Approvals: addons.Approvals{Required: new(int32(3))}}
	l := requested(t, quorum).must(bob, addons.PhaseApproved)
	wantRefusal(t, l.write(bob, addons.PhaseApproved), "already approved")
	l.must(robot, addons.PhaseApproved, terms(addons.Snapshot{Duration: "5m"}))
	equal(t, l.Status.Phase, addons.PhaseRequested)
	equal(t, l.Status.Review.Verdict, addons.VerdictPending)
	l.must(Caller("eve", nil), addons.PhaseApproved, terms(addons.Snapshot{Duration: "1h"}))
	equal(t, l.Status.Phase, addons.PhaseApproved)
	equal(t, l.Status.Request.Duration, "5m")
	equal(t, len(l.Status.Review.Approvals), 3)

	equal(t, requested(t, quorum).must(bob, addons.PhaseApproved).must(robot, addons.PhaseDenied).Status.Phase, addons.PhaseDenied)
}

func TestOnlyAnApproverStartsAPermitEarly(t *testing.T) {
	l := requested(t, addons.Snapshot{StartTime: at(time.Hour)}).must(bob, addons.PhaseApproved)
	wantRefusal(t, l.write(system, addons.PhaseActive, until(nil)), "does not start until")
	wantRefusal(t, l.write(ada, addons.PhaseActive), "allowSelfApproval")
	l.must(bob, addons.PhaseActive).must(ada, addons.PhaseActive)
	equal(t, l.Status.Phase, addons.PhaseApproved)
	equal(t, l.Status.Request.StartTime, at(0))
}

func TestRetriesAreLimitedAndKeepTheEnd(t *testing.T) {
	l := requested(t, addons.Snapshot{Duration: "1h"}).must(bob, addons.PhaseApproved).must(system, addons.PhaseFailed, failing, until(at(time.Hour)))
	for range 20 {
		l.must(system, addons.PhaseRetrying).must(system, addons.PhaseFailed).must(ada, addons.PhaseRetrying).must(system, addons.PhaseFailed)
	}
	wantRefusal(t, l.write(ada, addons.PhaseRetrying), "20 times")
	wantRefusal(t, l.write(system, addons.PhaseRetrying, until(at(2*time.Hour))), "cannot be moved")
	equal(t, l.must(system, addons.PhaseFailed, func(s *status) { s.Active = nil }).Status.Active, nil)
}

func TestRetention(t *testing.T) {
	limited := requested(t, addons.Snapshot{Duration: "1h", KeepFor: "1d"}).must(bob, addons.PhaseApproved).must(system, addons.PhaseActive, until(at(time.Hour)))
	equal(t, limited.Status.KeepUntil, at(25*time.Hour))
	wantRefusal(t, CheckDelete(limited.ResourcePermit, epoch), "Active")
	limited.must(ada, addons.PhaseExpired)
	wantRefusal(t, CheckDelete(limited.ResourcePermit, epoch.Add(25*time.Hour-time.Second)), "keepUntil")
	wantRefusal(t, CheckDelete(limited.ResourcePermit, epoch.Add(25*time.Hour)), "")

	endless := requested(t, addons.Snapshot{KeepFor: "1d"}).must(bob, addons.PhaseApproved).must(system, addons.PhaseActive, until(nil))
	equal(t, endless.Status.KeepUntil, nil)
	endless.now = epoch.Add(3 * time.Hour)
	equal(t, endless.must(ada, addons.PhaseExpired).Status.KeepUntil, at(27*time.Hour))

	for _, phase := range phases {
		allowed := CheckDelete(&addons.ResourcePermit{Status: status{Phase: phase}}, epoch) == nil
		equal(t, allowed, slices.Contains([]addons.Phase{"Created", "Requested", "Pending", "Expired"}, phase))
	}
}

func TestOnlyTheEventTimeIsFilledInLater(t *testing.T) {
	l := requested(t, addons.Snapshot{}).must(bob, addons.PhaseDenied, func(s *status) { s.Review.Message = strings.Repeat("ü", 1025) })
	equal(t, l.Status.Transitions[2].Message, strings.Repeat("ü", 1024))
	want := l.Status.DeepCopy()
	want.Transitions[2].EventTime = at(0)
	for _, eventTime := range []*metav1.Time{at(0), at(time.Hour)} {
		l.must(system, addons.PhaseDenied, func(s *status) { s.Transitions[2].EventTime, s.Transitions[2].Reason = eventTime, "Other" })
	}
	equal(t, &l.Status, want)
}
