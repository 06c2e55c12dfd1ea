// Package apply is the only code that writes targets to the cluster. It asks
// package plan what each target needs, records the intent in the ledger, and sends
// the request as the parent's identity. Applying and pruning are separate calls.
package apply

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// Parent is a parent together with the identity that it acts as.
type Parent struct {
	ledger.Parent
	// Identity is the username to impersonate, or identity.Server.
	Identity string
	// Until is when the parent's claims are due to end, if ever.
	Until time.Time
	// FromCapsule is when the parent took the place of a replication of Capsule's, if it did.
	FromCapsule time.Time
	// ToCapsule is set if Prune is to leave the objects to Capsule, whatever their policy says.
	ToCapsule bool
}

// Config holds what an Applier works with.
type Config struct {
	Ledger  *ledger.Ledger
	Clients *identity.Clients
	Kinds   *kinds.Mapper
	Cluster watch.Cluster
	Clock   clock.WithTicker
	// Concurrency bounds the targets of one batch that are worked on at a time.
	Concurrency int
	// BesideCapsule is set if Capsule runs in the cluster, so that what has its marks must be left alone.
	BesideCapsule bool
	// MemberOf, if set, names the Tenant that a namespace belongs to, if any.
	MemberOf func(namespace string) string
	// Admit, if set, may refuse a parent a number of new ledger entries.
	Admit func(parent ledger.Parent, entries int) error
	// FieldsLeft, if set, is told which fields a release had to leave on an object. It must not block.
	FieldsLeft func(parent ledger.Parent, message string)
}

// Applier writes targets. It locks each target, so two callers never write the same one at once.
type Applier struct {
	Config
	targets *watch.Targets
	locks   locks
	wakers  map[marks.Family]func(ledger.Parent, ledger.Slot)
}

// New returns an Applier whose watches end with ctx.
func New(ctx context.Context, config Config) *Applier {
	a := &Applier{Config: config, wakers: map[marks.Family]func(ledger.Parent, ledger.Slot){}}
	a.targets = watch.NewTargets(ctx, config.Cluster, func(target ledger.Target, changed bool) {
		a.locks.whenFree(target, func() { a.reportDrift(target, changed) })
	})
	return a
}

// OnDrift registers the function to call when somebody else deletes or edits a
// target of this family, or changes one that has a verdict on its health.
// Call it before the first write. wake must not block.
func (a *Applier) OnDrift(family marks.Family, wake func(ledger.Parent, ledger.Slot)) {
	a.wakers[family] = wake
}

// UnlessOwnWrite calls notify unless the parent itself wrote the target at or after
// the given resourceVersion. That keeps a parent that reads its own targets from
// waking itself. If a write is in flight, the check waits for it in the background.
func (a *Applier) UnlessOwnWrite(parent ledger.Parent, target ledger.Target, resourceVersion string, notify func()) {
	a.locks.whenFree(target, func() {
		for _, entry := range a.Ledger.OnTarget(target) {
			written := entry.ResourceVersion
			if entry.Parent.UID == parent.UID && (written == resourceVersion || watch.Before(resourceVersion, written)) {
				return
			}
		}
		notify()
	})
}

// Intact reports whether the watches show all of a parent's targets as it last wrote them. It sends no request.
func (a *Applier) Intact(parent types.UID) bool {
	return !slices.ContainsFunc(a.Ledger.OfParent(parent), func(claim *ledger.Entry) bool {
		cached, watched := a.targets.Lookup(claim.Target)
		return !watched || !plan.Intact(a.Ledger.OnTarget(claim.Target), cached)
	})
}

func (a *Applier) reportDrift(target ledger.Target, changed bool) {
	cached, ok := a.targets.Lookup(target)
	if !ok {
		return
	}
	entries := a.Ledger.OnTarget(target)
	if a.reportNewStatus(entries, cached.Object); !changed {
		return
	}
	for _, entry := range plan.Drifted(entries, cached) {
		if wake := a.wakers[entry.Parent.Family]; wake != nil {
			wake(entry.Parent, entry.Destination.Slot())
		}
	}
}
