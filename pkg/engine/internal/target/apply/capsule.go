package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/fields"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// capsulesGuard is how the API server starts a refusal by the webhook that guards Capsule's copies.
const capsulesGuard = `admission webhook "replications.validating.projectcapsule.dev" denied`

// usesBesideManager reports whether a parent's field managers on a target have the form that Capsule never uses. A
// replication keeps the form that it has there, so that a change of the API's name writes nothing.
func (a *Applier) usesBesideManager(parent Parent, target ledger.Target) bool {
	if parent.Family != marks.Replications {
		return false
	}
	for _, entry := range a.Ledger.OnTarget(target) {
		if entry.Parent.UID == parent.UID && entry.Claims() {
			return marks.IsBesideManager(entry.Manager)
		}
	}
	return a.BesideCapsule
}

// inheritsLegacy reports whether the step's object is a copy with fields that Capsule 0.12 wrote.
func (s step) inheritsLegacy() bool {
	return s.object != nil && s.Claim.Parent.Family == marks.Replications && (s.Claim.Created || s.Live.Marks[marks.MarkLegacyCreatedBy] != "") &&
		slices.ContainsFunc(s.object.GetManagedFields(), fields.IsLegacyUpdate)
}

// inherit gives the claim's field manager the fields of those that came before it, so that an apply can
// change and remove them. If there were any it returns errMoved, and the write is decided again.
func (w *write) inherit(ctx context.Context, s step) error {
	predecessor := s.Predecessor()
	if s.object == nil || predecessor == "" && !s.inheritsLegacy() {
		return nil
	}
	entries := s.object.GetManagedFields()
	if predecessor != "" {
		entries, _ = renameManagers(entries, map[string]string{predecessor: s.Claim.Manager})
	}
	if s.inheritsLegacy() {
		entries = fields.InheritLegacy(entries, s.Claim.Manager)
	}
	metadata := map[string]any{"resourceVersion": s.Live.ResourceVersion, "managedFields": entries}
	_, err := w.endpoint.patch(ctx, types.MergePatchType, map[string]any{"metadata": metadata}, metav1.PatchOptions{FieldManager: marks.Manager})
	if err != nil && !moved(err) {
		return err
	}
	return errMoved
}

// asInherited stands in for inherit, which a dry run cannot do.
func (s step) asInherited() step {
	s.Claim.Policy.Force = s.Claim.Policy.Force || s.inheritsLegacy()
	s.Claim.Manager = cmp.Or(s.Predecessor(), s.Claim.Manager)
	return s
}

// awaitsCapsule reports whether a take-over was refused only because Capsule still guards the copy. The API
// server asks that webhook after it has checked the account's rights, the field managers and the object.
func (w *write) awaitsCapsule(err error) bool {
	return !w.capsule.Moved.IsZero() && strings.Contains(err.Error(), capsulesGuard)
}

// handBack ends a claim, and leaves the object as Capsule's replication of the same name would have left it.
func (c *cleanup) handBack(ctx context.Context, entry *ledger.Entry) error {
	e, err := c.readAndDecide(ctx, entry, metadataOnly)
	if e.claim == nil {
		return err
	}
	_, err = c.endpoint.amend(ctx, e.object, amendment{
		marks: func(live *watch.Object) marks.Set { return plan.HandedBack(e.claim, e.others, live) },
		managers: func(live *watch.Object) map[string]string {
			if live.Fields(entry.Manager) == "" {
				// An interrupted attempt has renamed it already.
				return nil
			}
			return map[string]string{entry.Manager: plan.CapsulesManager(entry)}
		},
	})
	return err
}
