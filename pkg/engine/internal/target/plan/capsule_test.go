package plan

import (
	"errors"
	"testing"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

var (
	besideCapsule = Capsule{Beside: true}
	fromCapsule   = Capsule{Beside: true, Moved: at(1)}
	// namesake is the field manager of Capsule's replication that has the name of the claim's.
	namesake = marks.ReplicationPrefix("ops", "a") + "web/shop/0/raw-0/"
)

func besideClaim(traits ...trait) *ledger.Entry {
	claim := claimBy("a", func(e *ledger.Entry) {
		e.Destination, e.Origin, e.State, e.UID = ledger.Destination{Tenant: "shop", Namespace: "web"}, "0/raw-0", ledger.Listed, ""
	})
	for _, add := range traits {
		add(claim)
	}
	claim.Manager = BesideManager(claim)
	return claim
}

func appliedBy(manager string, set marks.Set) *watch.Object {
	return edited(marked(set), func(o *watch.Object) { o.Managers = []watch.Manager{{Name: manager, Fields: "fields"}} })
}

func TestWhatIsCapsules(t *testing.T) {
	released := marks.Set{marks.MarkCreatedBy: "replications"}
	managed := marks.Set{marks.MarkCreatedBy: "replications", marks.MarkManagedBy: "replications"}
	later := func(o *watch.Object) { o.Created = at(2) }
	for name, c := range map[string]struct {
		capsule Capsule
		live    *watch.Object
		want    bool
	}{
		"nothing is while Capsule is not there":    {Capsule{}, appliedBy(namesake, managed), false},
		"a copy of the same name's":                {besideCapsule, appliedBy(namesake, managed), true},
		"an adopted object":                        {besideCapsule, marked(marks.Set{marks.MarkManagedBy: "replications"}), true},
		"a copy from 0.12":                         {besideCapsule, marked(marks.Set{marks.MarkLegacyCreatedBy: "true"}), true},
		"a released copy":                          {besideCapsule, appliedBy(namesake, released), true},
		"not what only has a Tenant's labels":      {besideCapsule, marked(marks.Set{marks.MarkTenant: "shop", marks.MarkTenantManagedBy: "shop"}), false},
		"not ours after a lost store":              {besideCapsule, liveWith(claimBy("a", creator)), false},
		"not a moved copy":                         {fromCapsule, appliedBy(namesake, released), false},
		"not one that was made during the move":    {fromCapsule, edited(appliedBy(namesake, released), later), false},
		"not one whose label Capsule forgot":       {fromCapsule, marked(managed), false},
		"not a moved copy from 0.12":               {fromCapsule, marked(marks.Set{marks.MarkLegacyCreatedBy: "true"}), false},
		"what Capsule has made since the move":     {fromCapsule, edited(appliedBy(namesake, managed), later), true},
		"another replication's, even after a move": {fromCapsule, appliedBy("b/web/shop/0/raw-0/", released), true},
		"a Tenant's binding, even after a move":    {fromCapsule, marked(marks.Set{marks.MarkManagedBy: "controller"}), true},
	} {
		equal(t, name, c.capsule.Owns(besideClaim(), c.live), c.want)
	}
	_, err := Decide(Facts{Wanted: *besideClaim(merging, forcing), Live: marked(managed), OwnedByCapsule: true})
	equal(t, "merge and force are refused", errors.Is(err, ErrCapsules), true)
}

func TestTakeOverProtectsAndDeletesOnlyWhatCapsuleCreated(t *testing.T) {
	created := marks.Set{marks.MarkCreatedBy: "replications"}
	for name, c := range map[string]struct {
		target ledger.Target
		marks  marks.Set
		want   bool
	}{
		"a copy":                {note, created, true},
		"a copy of one of ours": {note, marks.Set{marks.MarkCreatedBy: "replications", marks.MarkTarget: "/ConfigMap/ops/note"}, true},
		"an adopted object":     {note, marks.Set{}, false},
		"a default account that Capsule reached first": {ledger.Target{Kind: "ServiceAccount", Namespace: "web", Name: "default"}, created, false},
	} {
		wanted := besideClaim(merging, protecting, func(e *ledger.Entry) { e.Target = c.target })
		s, err := Decide(Facts{Wanted: *wanted, Capsule: fromCapsule, Live: appliedBy(namesake, c.marks)})
		if err != nil {
			t.Fatal(name, err)
		}
		equal(t, name+" records the move", s.Claim.FromCapsule, true)
		equal(t, name+" is protected", s.Marks[marks.MarkProtectedBy] != "", c.want)
		equal(t, name+" is deleted in the end", End(&s.Claim, nil) == Delete, c.want)
		equal(t, name+" goes back as created", HandedBack(&s.Claim, nil, liveWith(&s.Claim)) == created, c.want)
	}
}

func TestWhoseFieldsAreInherited(t *testing.T) {
	ours := liveWith(claimBy("a")).Marks
	perTenant := besideClaim(func(e *ledger.Entry) { e.Destination.Namespace = "" })
	holder := claimBy("a", func(e *ledger.Entry) { e.Manager = namesake })
	for name, c := range map[string]struct {
		facts Facts
		want  string
	}{
		"Capsule's, in a move":            {Facts{Wanted: *besideClaim(), Capsule: fromCapsule, Live: appliedBy(namesake, marks.Set{})}, namesake},
		"Capsule's, in the scope Tenant":  {Facts{Wanted: *perTenant, Capsule: fromCapsule, Live: appliedBy(namesake, marks.Set{})}, namesake},
		"our own from under another name": {Facts{Wanted: *besideClaim(), Capsule: besideCapsule, Live: appliedBy(namesake, ours)}, namesake},
		"not Capsule's without a move":    {Facts{Wanted: *besideClaim(), Capsule: besideCapsule, Live: appliedBy(namesake, marks.Set{})}, ""},
		"not those of another claim":      {Facts{Wanted: *perTenant, Capsule: fromCapsule, Live: appliedBy(namesake, ours), Others: []*ledger.Entry{holder}}, ""},
		"not those of another item":       {Facts{Wanted: *besideClaim(), Capsule: fromCapsule, Live: appliedBy(namesake+"x/", marks.Set{})}, ""},
	} {
		equal(t, name, Step{Facts: c.facts, Claim: c.facts.Wanted}.Predecessor(), c.want)
	}
}
