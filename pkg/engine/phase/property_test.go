package phase

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// allowedMoves is written apart from the tables that it checks.
var allowedMoves = strings.Fields(`
	engine:Created>Requested engine:Requested>Approved engine:Requested>Pending engine:Approved>Active
	engine:Created>Failed engine:Approved>Failed engine:Retrying>Failed
	engine:Failed>Retrying engine:Retrying>Requested engine:Retrying>Approved
	caller:Requested>Approved caller:Pending>Approved caller:Requested>Denied caller:Pending>Denied caller:Failed>Retrying
	engine:Created>Expired engine:Requested>Expired engine:Pending>Expired engine:Denied>Expired
	engine:Approved>Expired engine:Active>Expired engine:Failed>Expired engine:Retrying>Expired
	caller:Created>Expired caller:Requested>Expired caller:Pending>Expired caller:Denied>Expired
	caller:Approved>Expired caller:Active>Expired caller:Failed>Expired caller:Retrying>Expired`)

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func TestRandomWritesMakeExactlyTheAllowedMoves(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 2))
	seen := map[string]bool{}
	for range 500 {
		l := newLife(t, addons.Snapshot{Duration: "1h", MaxDuration: "2h", KeepFor: "1d", Approvals: addons.Approvals{
			Auto: random.IntN(4) == 0, Required: new(pick[int32](random, 1, 2)),
		}})
		for range 80 {
			l.now = l.now.Add(time.Minute)
			actor, to := pick(random, system, system, ada, bob, robot), pick(random, phases...)
			if to == addons.PhaseExpired && random.IntN(8) > 0 {
				continue
			}
			stored := l.Status
			before := stored.DeepCopy()
			err := l.write(actor, to, func(s *status) { scramble(random, s, before.Phase) })
			if err != nil {
				continue
			}
			equal(t, &stored, before)
			checkInvariants(t, before, &l.Status)
			if l.Status.Phase != before.Phase {
				who := map[bool]string{true: "engine:", false: "caller:"}[actor.Type == addons.EntitySystem]
				seen[who+string(before.Phase)+">"+string(l.Status.Phase)] = true
			}
			if t.Failed() {
				t.Fatalf("after %s asked for %s from %s", actor.Name, to, before.Phase)
			}
		}
	}
	equal(t, slices.Sorted(maps.Keys(seen)), slices.Sorted(slices.Values(allowedMoves)))
}

// scramble changes fields whether or not the writer may.
func scramble(random *rand.Rand, s *status, stored addons.Phase) {
	failing(s)
	if random.IntN(3) == 0 {
		until(at(pick(random, time.Hour, 2*time.Hour)))(s)
	}
	if random.IntN(3) == 0 && stored != addons.PhaseCreated {
		s.Request = &addons.Snapshot{Duration: pick[managed.Duration](random, "0s", "5m", "9h"), Approvals: addons.Approvals{Auto: true}}
		s.Review = &addons.Review{Verdict: addons.VerdictApproved, Reviewer: &system, Approvals: make([]addons.Vote, 2)}
		s.Transitions, s.KeepUntil = nil, at(0)
	}
}

func checkInvariants(t *testing.T, before, after *status) {
	t.Helper()
	history := len(before.Transitions)
	equal(t, after.Transitions[:history], before.Transitions)
	equal(t, len(after.Transitions)-history, map[bool]int{true: 1}[after.Phase != before.Phase])
	equal(t, after.Transitions[len(after.Transitions)-1].Type, after.Phase)
	equal(t, after.Request.Approvals, before.Request.Approvals)
	equal(t, after.Failure != nil, after.Phase == addons.PhaseFailed || after.Phase == addons.PhaseRetrying)
	if duration := after.Request.Duration.Value(); duration <= 0 || duration > 2*time.Hour {
		t.Errorf("the duration became %s", duration)
	}
	if before.Active != nil {
		equal(t, after.Active, before.Active)
	}
	if before.KeepUntil != nil {
		equal(t, after.KeepUntil, before.KeepUntil)
	}
	if after.Active == nil && after.Phase != addons.PhaseApproved {
		return
	}
	equal(t, after.Review.Verdict, addons.VerdictApproved)
	voters := map[string]bool{}
	for _, vote := range after.Review.Approvals {
		voters[vote.Reviewer.Name] = true
	}
	if policy := after.Request.Approvals; voters[ada.Name] || !policy.Auto && len(voters) != int(*policy.Required) {
		t.Errorf("approved by %v", voters)
	}
}
