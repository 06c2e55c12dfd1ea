// Package plan decides what each target and each destination needs. It sends no
// request and changes nothing: package apply carries a decision out, or shows it
// in a preview.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// Action is what a target needs.
type Action string

const (
	// Create makes an object that does not exist.
	Create Action = "create"
	// Update applies to an object that the field manager already has a claim on.
	Update Action = "update"
	// Adopt applies to an existing object for the first time.
	Adopt Action = "adopt"
	// Unchanged needs no request.
	Unchanged Action = "unchanged"
	// Skip leaves alone a target that has no claim and whose condition is false.
	Skip Action = "skip"
	// Retain keeps a claim whose condition is false, or whose content is written only once. Only its marks may change.
	Retain Action = "retain"
	// Spent leaves alone a target that was written once and has been deleted since.
	Spent Action = "spent"

	// Delete ends a claim by deleting the object.
	Delete Action = "delete"
	// Release ends a claim by removing the fields that only it owns.
	Release Action = "release"
	// Orphan ends a claim and leaves its fields on the object.
	Orphan Action = "orphan"
)

// ErrBeingDeleted means that the target cannot be written until its deletion has finished.
var ErrBeingDeleted = errors.New("the object is being deleted, and will be created again once it has gone")

// Facts is everything that the decision about one wanted object depends on.
type Facts struct {
	// Wanted is the ledger entry that a successful apply would leave, without
	// the parts that only the cluster can supply, such as the UID.
	Wanted ledger.Entry
	// Own is the claim that this field manager already has on Live, if any.
	Own *ledger.Entry
	// Others are the other claims on Live.
	Others []*ledger.Entry
	// Live is nil if the target does not exist.
	Live *watch.Object
	// ConditionFalse is set if the policy has a condition, and it does not hold.
	ConditionFalse bool
	// Written is set if the policy writes each content once, and this content has been written.
	Written bool
	// Pausing is set while an object that keeps being deleted must not be created yet.
	Pausing bool
	// Planted names a field of Live that the family did not write, although the marks
	// say that it created the object. The marks then do not count.
	Planted string
	Capsule Capsule
	// OwnedByCapsule is set if Live belongs to the Capsule that runs beside us.
	OwnedByCapsule bool
}

// Step is the decision about one wanted object.
type Step struct {
	Facts
	Action Action
	// Claim and Marks are what the ledger and the object hold after the action.
	Claim ledger.Entry
	Marks marks.Set
}

// Decide chooses the action for a wanted object. An error means that nothing may be written.
func Decide(f Facts) (Step, error) {
	s := Step{Facts: f, Claim: f.nextClaim()}
	s.Marks = Marks(f.Wanted.Target, append(slices.Clip(f.Others), &s.Claim), f.Live, f.Wanted.Parent.Family)

	switch protector := f.globalProtector(); {
	case f.Written && (f.Own == nil || f.Live.Deleting):
		s.Action = Spent
	case f.ConditionFalse && f.Own == nil:
		s.Action = Skip
	case f.ConditionFalse:
		s.Action = Retain
	case f.Written && s.Marks == f.Live.Marks:
		s.Action = Unchanged
	case f.Written:
		s.Action = Retain
	case f.Live == nil && f.Pausing:
		return s, ErrShortLived
	case f.Live == nil:
		s.Action = Create
	case f.Live.Deleting:
		return s, ErrBeingDeleted
	case f.OwnedByCapsule:
		return s, fmt.Errorf("object %s exists and cannot be adopted: %w", objectName(&f.Wanted), ErrCapsules)
	case protector != "":
		return s, fmt.Errorf("object %s is protected by %s", objectName(&f.Wanted), protector)
	case f.Planted != "" && !s.Claim.Policy.Merge:
		return s, fmt.Errorf("object %s exists and cannot be adopted: it has Tenure's marks, but %s is not as rendered: "+
			"delete the object or that field, or set creation: Merge", objectName(&f.Wanted), f.Planted)
	case !s.Claim.Created && !s.Claim.Policy.Merge:
		return s, fmt.Errorf("object %s exists and cannot be adopted", objectName(&f.Wanted))
	case f.Own == nil:
		s.Action = Adopt
	case f.intact() && s.Marks == f.Live.Marks && !f.Live.OwnedByParent:
		s.Action = Unchanged
	default:
		s.Action = Update
	}
	return s, nil
}

// Applies reports whether the step sends the wanted content to the cluster.
func (s Step) Applies() bool { return s.Action == Create || s.Action == Update || s.Action == Adopt }

func (f Facts) nextClaim() ledger.Entry {
	claim := f.Wanted
	switch {
	case f.Live == nil:
		claim.Created = !claim.Policy.Merge || !inEveryNamespace(claim.Target)
	case f.Own != nil:
		claim.UID, claim.Created, claim.Since = f.Own.UID, f.Own.Created, f.Own.Since
		claim.LastApply, claim.Fields, claim.ResourceVersion = f.Own.LastApply, f.Own.Fields, f.Own.ResourceVersion
		claim.Added = f.Own.Added
	case f.Planted != "":
		claim.UID = f.Live.UID
	default:
		family := claim.Parent.Family
		claim.UID = f.Live.UID
		claim.Created = ownMarks(claim.Target, f.Live).Creator() == family ||
			slices.ContainsFunc(f.Others, func(other *ledger.Entry) bool { return other.Created && other.Parent.Family == family })
	}
	return f.Capsule.limit(claim)
}

// inEveryNamespace reports whether Kubernetes creates the target in each new namespace.
// A claim that merges into one may get there first, which does not make the object its own.
func inEveryNamespace(target ledger.Target) bool {
	return target.Group == "" && (target.Kind == "ServiceAccount" && target.Name == "default" || target.Kind == "ConfigMap" && target.Name == "kube-root-ca.crt")
}

// intact reports whether the wanted content was applied, and nobody has changed its fields since.
func (f Facts) intact() bool {
	return f.Own.Content == f.Wanted.Content && f.Own.MemberOf == f.Wanted.MemberOf &&
		f.Own.Policy.Ignore == f.Wanted.Policy.Ignore && f.Own.Policy.MergeLists == f.Wanted.Policy.MergeLists &&
		f.Own.Fields == f.Live.Fields(f.Own.Manager)
}

// globalProtector names the cluster-scoped parent that protects the target, if the
// writer is a namespaced parent. Such a writer may not share the target.
func (f Facts) globalProtector() string {
	if f.Wanted.Parent.Global || f.Live == nil {
		return ""
	}
	for _, other := range f.Others {
		if other.Parent.Global && other.Policy.Protect {
			return other.Parent.Kind + " " + other.Parent.Name
		}
	}
	// If the store was lost, only the marks name the protector. A cluster-scoped one has no slash in its name.
	if protector := ownMarks(f.Wanted.Target, f.Live)[marks.MarkProtector]; !strings.Contains(protector, "/") {
		return protector
	}
	return ""
}

// End chooses how a claim ends. staying are the other claims that remain on its target.
func End(ending *ledger.Entry, staying []*ledger.Entry) Action {
	sameFamily := func(other *ledger.Entry) bool { return other.Parent.Family == ending.Parent.Family }
	switch {
	case ending.Policy.Orphan:
		return Orphan
	case ending.Created && !slices.ContainsFunc(staying, sameFamily):
		return Delete
	}
	return Release
}

// Recognize returns the claim that the live object shows and the ledger does not
// have, or nil. That happens after the store was lost, or if Capsule wrote the object.
func Recognize(wanted ledger.Entry, live *watch.Object) *ledger.Entry {
	if live == nil || live.Fields(wanted.Manager) == "" || ownMarks(wanted.Target, live)[marks.MarkManagedBy] == "" {
		return nil
	}
	return Rebuilt(wanted, live)
}

// SpentByOthers returns the claim of a wanted object that another claim has written once, with the
// same content, and that has gone since. It returns nil if there is none. This keeps a renamed
// replication from running its Job again. A global parent does not rely on a namespaced one's record.
func SpentByOthers(wanted ledger.Entry, others []*ledger.Entry) *ledger.Entry {
	for _, other := range others {
		if other.Gone && other.Written == wanted.Written && (other.Parent.Global || !wanted.Parent.Global) {
			wanted.UID, wanted.Created, wanted.Since, wanted.LastApply, wanted.Gone = other.UID, other.Created, other.Since, other.LastApply, true
			return &wanted
		}
	}
	return nil
}

// Settle returns the claim that an entry has on the live object, or nil if it has
// none. An entry in the state Intended becomes a claim if its write turns out to have landed.
func Settle(entry *ledger.Entry, live *watch.Object) *ledger.Entry {
	switch {
	case live == nil:
		return nil
	case entry.State == ledger.Held && entry.UID == live.UID:
		return entry
	case entry.State == ledger.Intended && live.Fields(entry.Manager) != "":
		claim := Rebuilt(*entry, live)
		// A write that set out to adopt did not create the object, whatever its label says.
		claim.Created = claim.Created && entry.Created
		return claim
	}
	return nil
}

// Rebuilt completes an entry from the live object. Only a create sets the
// created-by label, so an adopted object is never mistaken for a created one.
func Rebuilt(entry ledger.Entry, live *watch.Object) *ledger.Entry {
	entry.State, entry.UID, entry.Content = ledger.Held, live.UID, ""
	entry.Created = ownMarks(entry.Target, live).Creator() == entry.Parent.Family
	entry.Fields = live.Fields(entry.Manager)
	return &entry
}

// ClaimsOn returns the claims that entries have on the live object.
func ClaimsOn(entries []*ledger.Entry, live *watch.Object) []*ledger.Entry {
	var claims []*ledger.Entry
	for _, entry := range entries {
		if claim := Settle(entry, live); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

func objectName(entry *ledger.Entry) string {
	target := entry.Target
	return fmt.Sprintf("%s/%s %s/%s", entry.Kind().GroupVersion(), target.Kind, target.Namespace, target.Name)
}
