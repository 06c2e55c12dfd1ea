// Package apply is the one path by which the engine writes to the cluster. It
// decides what each target needs, records the intent in the ledger, applies,
// and cleans up, always as the parent's identity.
package apply

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// Parent is a parent as it acts just now.
type Parent struct {
	ledger.Parent
	// Identity is the username to impersonate, or identity.Server.
	Identity string
	// Until is when the parent's claims are due to end, if ever.
	Until time.Time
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
	// MemberOf, if set, names the Tenant that a namespace belongs to, if any.
	MemberOf func(namespace string) string
}

// Applier writes targets. No two of its callers touch one target at once.
type Applier struct {
	Config
	targets *watch.Targets
	locks   locks
	wakers  map[marks.Family]func(ledger.Parent, ledger.Slot)
}

// New returns an Applier whose watches end with ctx.
func New(ctx context.Context, config Config) *Applier {
	a := &Applier{Config: config, wakers: map[marks.Family]func(ledger.Parent, ledger.Slot){}}
	a.targets = watch.NewTargets(ctx, config.Cluster, func(target ledger.Target) {
		a.locks.whenFree(target, func() { a.reportDrift(target) })
	})
	return a
}

// OnDrift has wake called when a target of the family's parents is lost or
// edited by somebody else. It must be called before the first write, and wake
// must not block.
func (a *Applier) OnDrift(family marks.Family, wake func(ledger.Parent, ledger.Slot)) {
	a.wakers[family] = wake
}

// UnlessOwnWrite calls notify, perhaps later, unless the parent has written to
// the target at or after the given resourceVersion. It keeps a parent that
// reads its own targets from waking itself.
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

func (a *Applier) reportDrift(target ledger.Target) {
	sighting, ok := a.targets.Lookup(target)
	if !ok {
		return
	}
	entries := a.Ledger.OnTarget(target)
	for _, entry := range drifted(entries, sighting) {
		if wake := a.wakers[entry.Parent.Family]; wake != nil {
			wake(entry.Parent, entry.Destination.Slot())
		}
	}
}

// drifted picks the entries for which a sighting is news.
func drifted(entries []*ledger.Entry, sighting watch.Sighting) []*ledger.Entry {
	live := sighting.Object
	current, byClaim := true, false
	for _, entry := range entries {
		current = current && !watch.Before(sighting.AsOf, entry.ResourceVersion)
		byClaim = byClaim || live != nil && entry.ResourceVersion == live.ResourceVersion
	}
	claims := claimsOn(entries, live)
	mismarked := current && len(claims) > 0 && marksFor(claims[0].Target, claims, live, claims[0].Parent.Family) != live.Marks

	var result []*ledger.Entry
	for _, entry := range entries {
		var news bool
		switch {
		case watch.Before(sighting.AsOf, entry.ResourceVersion):
			// The claim's own write has yet to arrive.
		case entry.Failed():
			news = true
		case entry.State != ledger.Held:
		case live == nil || live.UID != entry.UID || live.Deleting || mismarked:
			news = true
		case live.Fields(entry.Manager) != entry.Fields:
			// Two forcing claims would otherwise take a field from each other without end.
			news = !byClaim || !entry.Policy.Force
		}
		if news {
			result = append(result, entry)
		}
	}
	return result
}
