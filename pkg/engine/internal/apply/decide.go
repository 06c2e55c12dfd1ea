package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// action is what a target needs.
type action string

const (
	create    action = "create"
	update    action = "update"
	unchanged action = "unchanged"
	// skip leaves alone a target that is not claimed and whose condition is false.
	skip action = "skip"
	// retain keeps a claim whose condition is false: only its marks may change.
	retain action = "retain"

	remove  action = "delete"
	release action = "release"
	orphan  action = "orphan"
)

var errBeingDeleted = errors.New("the object is being deleted, and will be created again once it has gone")

// facts is everything that the decision about one wanted object rests on.
type facts struct {
	// wanted is the entry as a successful apply would leave it, less what only the cluster can tell.
	wanted ledger.Entry
	// own is the claim that this manager already has on live, if any.
	own *ledger.Entry
	// others are the other claims on live.
	others []*ledger.Entry
	// live is nil if the target is absent.
	live *watch.Object
	// heldBack is set if the condition is false.
	heldBack bool
}

// verdict is an action, with the claim and the marks that it leads to.
type verdict struct {
	action action
	claim  ledger.Entry
	marks  marks.Set
}

// decide is the ownership table. An error means that nothing may be written.
func decide(f facts) (verdict, error) {
	v := verdict{claim: f.nextClaim()}
	v.marks = marksFor(v.claim.Target, append(slices.Clip(f.others), &v.claim), f.live, v.claim.Parent.Family)

	switch protector := f.globalProtector(); {
	case f.heldBack && f.own == nil:
		v.action = skip
	case f.heldBack:
		v.action = retain
	case f.live == nil:
		v.action = create
	case f.live.Deleting:
		return v, errBeingDeleted
	case protector != "":
		return v, fmt.Errorf("object %s is protected by %s", objectName(&f.wanted), protector)
	case !v.claim.Created && !v.claim.Policy.Merge:
		return v, fmt.Errorf("object %s exists and cannot be adopted", objectName(&f.wanted))
	case f.intact() && v.marks == f.live.Marks && !f.live.OwnedByParent:
		v.action = unchanged
	default:
		v.action = update
	}
	return v, nil
}

func (f facts) nextClaim() ledger.Entry {
	claim := f.wanted
	switch {
	case f.live == nil:
		claim.Created = true
	case f.own != nil:
		claim.UID, claim.Created, claim.Since = f.own.UID, f.own.Created, f.own.Since
		claim.LastApply, claim.Fields, claim.ResourceVersion = f.own.LastApply, f.own.Fields, f.own.ResourceVersion
	default:
		family := claim.Parent.Family
		claim.UID = f.live.UID
		claim.Created = ownMarks(claim.Target, f.live).Creator() == family ||
			slices.ContainsFunc(f.others, func(other *ledger.Entry) bool { return other.Created && other.Parent.Family == family })
	}
	return claim
}

// intact reports whether the wanted content was applied and nobody has touched its fields since.
func (f facts) intact() bool {
	return f.own != nil && f.own.Content == f.wanted.Content && f.own.MemberOf == f.wanted.MemberOf &&
		f.own.Fields == f.live.Fields(f.own.Manager)
}

// globalProtector names the global parent whose protection keeps a namespaced one out.
func (f facts) globalProtector() string {
	if f.wanted.Parent.Global || f.live == nil {
		return ""
	}
	for _, other := range f.others {
		if other.Parent.Global && other.Policy.Protect {
			return other.Parent.Kind + " " + other.Parent.Name
		}
	}
	// After a lost store only the marks know. A global parent's name has no namespace.
	if protector := ownMarks(f.wanted.Target, f.live)[marks.MarkProtector]; !strings.Contains(protector, "/") {
		return protector
	}
	return ""
}

// decideEnd is the cleanup table, for a claim and the others that stay on its target.
func decideEnd(ending *ledger.Entry, staying []*ledger.Entry) action {
	sameFamily := func(other *ledger.Entry) bool { return other.Parent.Family == ending.Parent.Family }
	switch {
	case ending.Policy.Orphan:
		return orphan
	case ending.Created && !slices.ContainsFunc(staying, sameFamily):
		return remove
	}
	return release
}

// settle returns the claim that an entry is on the live object, or nil. An
// intent whose write has landed becomes a claim here.
func settle(entry *ledger.Entry, live *watch.Object) *ledger.Entry {
	switch {
	case live == nil:
		return nil
	case entry.State == ledger.Held && entry.UID == live.UID:
		return entry
	case entry.State == ledger.Intended && live.Fields(entry.Manager) != "":
		return rebuilt(*entry, live)
	}
	return nil
}

// rebuilt makes a claim from what the object shows. Only a create writes the
// creator's mark, so an adopted object never turns into a created one.
func rebuilt(entry ledger.Entry, live *watch.Object) *ledger.Entry {
	entry.State, entry.UID, entry.Content = ledger.Held, live.UID, ""
	entry.Created = ownMarks(entry.Target, live).Creator() == entry.Parent.Family
	entry.Fields = live.Fields(entry.Manager)
	return &entry
}

// claimsOn returns the claims that entries have on the live object.
func claimsOn(entries []*ledger.Entry, live *watch.Object) []*ledger.Entry {
	var claims []*ledger.Entry
	for _, entry := range entries {
		if claim := settle(entry, live); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

func objectName(entry *ledger.Entry) string {
	target := entry.Target
	return fmt.Sprintf("%s/%s %s/%s", kindOf(entry).GroupVersion(), target.Kind, target.Namespace, target.Name)
}

func kindOf(entry *ledger.Entry) schema.GroupVersionKind {
	return entry.Target.GroupKind().WithVersion(entry.Version)
}
