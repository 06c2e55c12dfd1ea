package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

var note = ledger.Target{Kind: "ConfigMap", Namespace: "web", Name: "note"}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(ledger.Entry{}.Alias)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func at(hour int) time.Time { return time.Date(2030, 1, 2, hour, 0, 0, 0, time.UTC) }

type trait func(*ledger.Entry)

func creator(e *ledger.Entry)    { e.Created = true }
func merging(e *ledger.Entry)    { e.Policy.Merge = true }
func forcing(e *ledger.Entry)    { e.Policy.Force = true }
func protecting(e *ledger.Entry) { e.Policy.Protect = true }
func orphaning(e *ledger.Entry)  { e.Policy.Orphan = true }
func global(e *ledger.Entry) {
	e.Parent.Kind, e.Parent.Namespace, e.Parent.Global = "GlobalTenantResource", "", true
}

func permit(e *ledger.Entry) {
	e.Parent.Kind, e.Parent.Family, e.Manager = "ResourcePermit", marks.Permits, marks.PermitManager(e.Parent.UID)
}
func since(hour int) trait { return func(e *ledger.Entry) { e.Since = at(hour) } }
func until(hour int) trait { return func(e *ledger.Entry) { e.Until = at(hour) } }

// claimBy is a TenantResource's claim on the object that liveWith makes.
func claimBy(name string, traits ...trait) *ledger.Entry {
	e := &ledger.Entry{
		Target: note, Version: "v1", Manager: name + "/web/shop/0/raw-0/", Identity: "sa-" + name,
		Parent: ledger.Parent{Kind: "TenantResource", Namespace: "ops", Name: name, UID: "parent", Family: marks.Replications},
		State:  ledger.Held, UID: "u", Content: "content", Fields: "fields", ResourceVersion: "10",
	}
	for _, add := range traits {
		add(e)
	}
	return e
}

// liveWith is the object as its claims left it.
func liveWith(claims ...*ledger.Entry) *watch.Object {
	live := &watch.Object{UID: "u", ResourceVersion: "10", Marks: Marks(note, claims, nil, marks.Replications)}
	for _, c := range claims {
		live.Managers = append(live.Managers, watch.Manager{Name: c.Manager, Fields: c.Fields})
	}
	return live
}

func edited(live *watch.Object, edit func(*watch.Object)) *watch.Object {
	edit(live)
	return live
}

func marked(set marks.Set) *watch.Object { return &watch.Object{UID: "u", Marks: set} }

func TestOwnership(t *testing.T) {
	const (
		refusal   = "object v1/ConfigMap web/note exists and cannot be adopted"
		protected = "is protected by GlobalTenantResource b"
		ours      = "update created=true"
		adopted   = "adopt created=false"
		takenOver = "adopt created=true"
	)
	made, joined, guard := claimBy("a", creator), claimBy("a"), claimBy("b", creator, global, protecting)
	stale := claimBy("a", func(e *ledger.Entry) { e.Content = "older" })
	for name, c := range map[string]struct {
		facts        Facts
		owner, merge string
	}{
		"absent":                      {Facts{}, "create created=true", "create created=true"},
		"created by the family":       {Facts{Live: liveWith(claimBy("b", creator))}, takenOver, takenOver},
		"created by Capsule":          {Facts{Live: marked(marks.Set{marks.MarkCreatedBy: "replications"})}, takenOver, takenOver},
		"created by an older Capsule": {Facts{Live: marked(marks.Set{marks.MarkLegacyCreatedBy: "true"})}, takenOver, takenOver},
		"somebody else's":             {Facts{Live: liveWith()}, refusal, adopted},
		"created by a permit":         {Facts{Live: liveWith(claimBy("b", creator, permit))}, refusal, adopted},
		"a copy of one of ours":       {Facts{Live: marked(marks.Set{marks.MarkCreatedBy: "resources", marks.MarkTarget: "/ConfigMap/web/other"})}, refusal, adopted},
		"adopted earlier":             {Facts{Own: stale, Live: liveWith(joined)}, refusal, "update created=false"},
		"labels removed":              {Facts{Own: made, Live: edited(liveWith(made), func(o *watch.Object) { o.Marks = marks.Set{} })}, ours, ours},
		"intact":                      {Facts{Own: made, Live: liveWith(made)}, "unchanged created=true", "unchanged created=true"},
		"a field was taken":           {Facts{Own: made, Live: edited(liveWith(made), func(o *watch.Object) { o.Managers[0].Fields = "fewer" })}, ours, ours},
		"owned by its parent":         {Facts{Own: made, Live: edited(liveWith(made), func(o *watch.Object) { o.OwnedByParent = true })}, ours, ours},
		"being deleted":               {Facts{Own: made, Live: edited(liveWith(made), func(o *watch.Object) { o.Deleting = true })}, "being deleted", "being deleted"},
		"globally protected":          {Facts{Others: []*ledger.Entry{guard}, Live: liveWith()}, protected, protected},
		"protected, store lost":       {Facts{Live: liveWith(guard)}, protected, protected},
		"false condition, absent":     {Facts{ConditionFalse: true}, "skip", "skip"},
		"false condition, unclaimed":  {Facts{ConditionFalse: true, Live: liveWith()}, "skip", "skip"},
		"false condition, claimed":    {Facts{ConditionFalse: true, Own: stale, Live: liveWith(joined)}, "retain created=false", "retain created=false"},
	} {
		for want, wanted := range map[*string]*ledger.Entry{&c.owner: claimBy("a", forcing), &c.merge: claimBy("a", forcing, merging)} {
			c.facts.Wanted = *wanted
			v, err := Decide(c.facts)
			got := fmt.Sprintf("%s created=%t", v.Action, v.Claim.Created)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, *want) {
				t.Errorf("%s, merge=%t: got %q, want %q", name, wanted.Policy.Merge, got, *want)
			}
		}
	}
}

func TestMergeNeverDeletesWhatEveryNamespaceHas(t *testing.T) {
	for target, want := range map[ledger.Target]Action{
		{Kind: "ServiceAccount", Name: "default"}:     Release,
		{Kind: "ConfigMap", Name: "kube-root-ca.crt"}: Release,
		{Kind: "ServiceAccount", Name: "builder"}:     Delete,
		{Kind: "ConfigMap", Name: "default"}:          Delete,
	} {
		step, err := Decide(Facts{Wanted: *claimBy("a", merging, func(e *ledger.Entry) { e.Target = target })})
		equal(t, target.String(), []any{step.Action, End(&step.Claim, nil), err}, []any{Create, want, nil})
	}
}

func TestContentIsWrittenOnceAcrossReplications(t *testing.T) {
	written := func(hash string) trait { return func(e *ledger.Entry) { e.Written = hash } }
	gone := func(e *ledger.Entry) { e.Gone = true }
	for name, c := range map[string]struct {
		wanted, other *ledger.Entry
		spent         bool
	}{
		"the same content has gone":    {claimBy("a", written("x")), claimBy("b", written("x"), gone), true},
		"other content has gone":       {claimBy("a", written("x")), claimBy("b", written("y"), gone), false},
		"the object is still there":    {claimBy("a", written("x")), claimBy("b", written("x")), false},
		"both are global":              {claimBy("a", written("x"), global), claimBy("b", written("x"), gone, global), true},
		"a tenant wrote it in advance": {claimBy("a", written("x"), global), claimBy("b", written("x"), gone), false},
	} {
		claim := SpentByOthers(*c.wanted, []*ledger.Entry{c.other})
		equal(t, name, claim != nil && claim.Gone && claim.ID() == c.wanted.ID(), c.spent)
	}
}

func TestCleanup(t *testing.T) {
	kin, stranger := []*ledger.Entry{claimBy("b")}, []*ledger.Entry{claimBy("b", permit)}
	equal(t, "created, alone", End(claimBy("a", creator), nil), Delete)
	equal(t, "created, shared with the other family", End(claimBy("a", creator), stranger), Delete)
	equal(t, "created, shared within the family", End(claimBy("a", creator), kin), Release)
	equal(t, "adopted, alone", End(claimBy("a"), nil), Release)
	equal(t, "adopted, shared", End(claimBy("a"), kin), Release)
	equal(t, "orphaned, alone", End(claimBy("a", creator, orphaning), nil), Orphan)
	equal(t, "orphaned, shared", End(claimBy("a", orphaning), kin), Orphan)
}

func TestIntentIsSettledByWhatTheObjectShows(t *testing.T) {
	intent := claimBy("a", creator, func(e *ledger.Entry) { e.State, e.UID = ledger.Intended, "" })
	outcome := func(entry *ledger.Entry, live *watch.Object) string {
		if c := Settle(entry, live); c != nil {
			return fmt.Sprintf("%s %s created=%t", c.State, c.UID, c.Created)
		}
		return "no claim"
	}
	equal(t, "the create landed", outcome(intent, liveWith(claimBy("a", creator))), "Held u created=true")
	equal(t, "it landed as an adoption", outcome(intent, liveWith(claimBy("a"))), "Held u created=false")
	equal(t, "somebody else was first", outcome(intent, liveWith()), "no claim")
	equal(t, "absent", outcome(intent, nil), "no claim")
	equal(t, "replaced", outcome(claimBy("a", creator), &watch.Object{UID: "other"}), "no claim")
}

func TestMarksAreComputedFromAllClaims(t *testing.T) {
	const target = "/ConfigMap/web/note"
	replication := claimBy("r", creator, protecting, since(1))
	early, late := claimBy("p", permit, protecting, since(2), until(5)), claimBy("q", permit, protecting, since(3), until(9))
	for name, c := range map[string]struct {
		claims []*ledger.Entry
		live   *watch.Object
		want   marks.Set
	}{
		"the earlier family is named": {claims: []*ledger.Entry{late, early, replication}, want: marks.Set{
			marks.MarkTarget: target, marks.MarkCreatedBy: "resources", marks.MarkManagedBy: "resources", marks.MarkProtectedBy: "resources",
			marks.MarkReplicationProtection: "true", marks.MarkPermitProtection: "true", marks.MarkProtector: "TenantResource ops/r",
			marks.MarkWriters: "sa-p,sa-q,sa-r", marks.MarkPermitAccount: "sa-p", marks.MarkActiveUntil: "2030-01-02T09:00:00Z",
		}},
		"the other takes over when it leaves": {claims: []*ledger.Entry{early}, live: liveWith(replication, early), want: marks.Set{
			marks.MarkTarget: target, marks.MarkManagedBy: "resource-permit", marks.MarkProtectedBy: "resource-permit",
			marks.MarkPermitProtection: "true", marks.MarkProtector: "ResourcePermit ops/p",
			marks.MarkWriters: "sa-p", marks.MarkPermitAccount: "sa-p", marks.MarkActiveUntil: "2030-01-02T05:00:00Z",
		}},
		"an unlimited permit leaves no end": {claims: []*ledger.Entry{claimBy("p", permit, creator, until(5)), claimBy("q", permit)}, want: marks.Set{
			marks.MarkTarget: target, marks.MarkCreatedBy: "resource-permit", marks.MarkManagedBy: "resource-permit", marks.MarkAppManagedBy: marks.PermitController,
		}},
		"a global protector admits only global accounts": {claims: []*ledger.Entry{replication, claimBy("g", global, protecting, since(2))}, want: marks.Set{
			marks.MarkTarget: target, marks.MarkCreatedBy: "resources", marks.MarkManagedBy: "resources", marks.MarkProtectedBy: "resources",
			marks.MarkReplicationProtection: "true", marks.MarkProtector: "GlobalTenantResource g", marks.MarkWriters: "sa-g",
		}},
		"Capsule's spellings are rewritten": {
			claims: []*ledger.Entry{claimBy("r", creator)},
			live:   marked(marks.Set{marks.MarkLegacyCreatedBy: "true", marks.MarkManagedBy: "replications"}),
			want:   marks.Set{marks.MarkTarget: target, marks.MarkCreatedBy: "resources", marks.MarkManagedBy: "resources"},
		},
		"a family that the ledger does not know keeps its marks": {
			claims: []*ledger.Entry{claimBy("r")}, live: liveWith(early), want: liveWith(early).Marks,
		},
		"the last claim takes all marks along": {live: liveWith(replication)},
	} {
		equal(t, name, Marks(note, c.claims, c.live, marks.Replications), c.want)
	}
}

func TestOnlyOtherPeoplesChangesWakeAClaim(t *testing.T) {
	own, forced := claimBy("a", creator), claimBy("a", creator, forcing)
	rival := claimBy("b", creator, forcing, func(e *ledger.Entry) { e.ResourceVersion = "11" })
	refused := claimBy("a", func(e *ledger.Entry) { e.State, e.Failure.Stage = ledger.Listed, ledger.Applying })
	taken := func(o *watch.Object) { o.ResourceVersion, o.Managers[0].Fields = "11", "fewer" }
	for name, c := range map[string]struct {
		entries []*ledger.Entry
		live    *watch.Object
		asOf    string
		woken   int
	}{
		"our own write":            {[]*ledger.Entry{own}, liveWith(own), "10", 0},
		"a cache behind our write": {[]*ledger.Entry{own}, nil, "9", 0},
		"another's field":          {[]*ledger.Entry{own}, edited(liveWith(own), func(o *watch.Object) { o.ResourceVersion = "11" }), "11", 0},
		"deleted":                  {[]*ledger.Entry{own}, nil, "11", 1},
		"replaced":                 {[]*ledger.Entry{own}, edited(liveWith(own), func(o *watch.Object) { o.UID = "other" }), "11", 1},
		"a mark was removed":       {[]*ledger.Entry{own}, edited(liveWith(own), func(o *watch.Object) { o.Marks[marks.MarkCreatedBy] = "" }), "11", 1},
		"a user took a field":      {[]*ledger.Entry{forced}, edited(liveWith(forced), taken), "11", 1},
		"two forcing claims":       {[]*ledger.Entry{forced, rival}, edited(liveWith(forced, rival), taken), "11", 0},
		"a failure may be over":    {[]*ledger.Entry{refused}, nil, "11", 1},
	} {
		equal(t, name, len(Drifted(c.entries, watch.Cached{Object: c.live, AsOf: c.asOf})), c.woken)
	}
}
