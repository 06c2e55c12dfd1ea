package plan

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// ErrCapsules means that the target is left alone, because it belongs to the Capsule that runs beside us.
var ErrCapsules = errors.New(`it is Capsule's: move its replication with "kubectl tenure migrate replication", or write to another object`)

// Capsule says how a parent stands to Capsule.
type Capsule struct {
	// Beside is set if Capsule runs in the cluster. Its marks then prove nothing about us.
	Beside bool
	// Moved is when the parent took the place of Capsule's replication of the same name, or zero if it did not.
	Moved time.Time
}

func (c Capsule) takesOver() bool { return !c.Moved.IsZero() }

// Left reports whether Capsule marked a live object before the parent took its place.
func (c Capsule) Left(live *watch.Object) bool {
	// Creation timestamps are in whole seconds, so the same second counts as before.
	return c.takesOver() && live.Marks.OfCapsule() && !live.Created.After(c.Moved)
}

// Owns reports whether a live object is Capsule's, and must be left alone by the claim with this entry.
func (c Capsule) Owns(entry *ledger.Entry, live *watch.Object) bool {
	switch {
	case !c.Beside || live == nil || !live.Marks.OfCapsule() || entry.State == ledger.Held && entry.UID == live.UID:
		return false
	case !c.takesOver():
		return true
	case live.Marks.ManagedByCapsule() && (!c.Left(live) || marks.FamilyOf(live.Marks[marks.MarkManagedBy]) != marks.Replications):
		// On an older copy the label does not count. Capsule forgets to remove it if its last apply failed or set no field.
		return true
	}
	// A copy that has no fields, or is from Capsule 0.12, has no field manager to say which replication made it.
	return len(live.Managers) > 0 && !slices.ContainsFunc(live.Managers, func(manager watch.Manager) bool {
		return marks.IsManagerOf(manager.Name, entry.Parent.Namespace, entry.Parent.Name)
	})
}

// limit keeps a claim on what Capsule only adopted from protecting or deleting it.
func (c Capsule) limit(claim ledger.Entry) ledger.Entry {
	if claim.FromCapsule = c.takesOver(); claim.FromCapsule {
		// Capsule counts a default account as created if it reached the namespace before Kubernetes did.
		claim.Created = claim.Created && (!claim.Policy.Merge || !inEveryNamespace(claim.Target))
		claim.Policy.Protect = claim.Policy.Protect && claim.Created
	}
	return claim
}

// BesideManager is the field manager of a replication's claim, in the form that Capsule never uses.
func BesideManager(claim *ledger.Entry) string {
	return manager(marks.BesidePrefix, claim, claim.Destination.Namespace)
}

// CapsulesManager is the field manager that Capsule has for a replication's item. If the destination
// is no namespace, it names the object's namespace, where ours names none.
func CapsulesManager(claim *ledger.Entry) string {
	return manager(marks.ReplicationPrefix, claim, cmp.Or(claim.Destination.Namespace, claim.Target.Namespace))
}

func manager(prefix func(namespace, name string) string, claim *ledger.Entry, namespace string) string {
	return marks.ReplicationManager(prefix(claim.Parent.Namespace, claim.Parent.Name), namespace, claim.Destination.Tenant, claim.Origin)
}

// Predecessor returns the field manager whose fields a first write takes over, if any. That is the one of
// Capsule's replication, or our own from before the store was lost and the API changed its name.
func (s Step) Predecessor() string {
	claim := &s.Claim
	if s.Live == nil || claim.Parent.Family != marks.Replications || s.Live.Fields(claim.Manager) != "" ||
		s.Capsule.Beside && !s.Capsule.takesOver() && s.Live.Marks[marks.MarkTarget] != claim.Target.Mark() {
		return ""
	}
	for _, name := range []string{CapsulesManager(claim), BesideManager(claim), manager(marks.ReplicationPrefix, claim, claim.Destination.Namespace)} {
		if s.Live.Fields(name) != "" && !slices.ContainsFunc(s.Others, func(other *ledger.Entry) bool { return other.Manager == name }) {
			return name
		}
	}
	return ""
}

// HandedBack returns the marks that an object has once a claim has gone back to Capsule. others are the claims that stay.
func HandedBack(ending *ledger.Entry, others []*ledger.Entry, live *watch.Object) marks.Set {
	set := Marks(ending.Target, others, live, marks.Replications)
	if ending.Created && len(others) == 0 {
		// Without this label Capsule would refuse the object, or adopt it and never delete it.
		set[marks.MarkCreatedBy] = string(marks.LegacyReplications)
	}
	return set
}
