package plan

import (
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// Drifted returns the ledger entries whose live object has changed since we last
// wrote it, and those that failed, since the change may let them succeed.
func Drifted(entries []*ledger.Entry, cached watch.Cached) []*ledger.Entry {
	live := cached.Object
	current, byClaim := true, false
	for _, entry := range entries {
		current = current && !watch.Before(cached.AsOf, entry.ResourceVersion)
		byClaim = byClaim || live != nil && entry.ResourceVersion == live.ResourceVersion
	}
	claims := ClaimsOn(entries, live)
	mismarked := current && len(claims) > 0 && Marks(claims[0].Target, claims, live, claims[0].Parent.Family) != live.Marks

	var result []*ledger.Entry
	for _, entry := range entries {
		var changed bool
		switch {
		case watch.Before(cached.AsOf, entry.ResourceVersion):
			// The cache has not yet seen this entry's own write.
		case entry.Failed():
			changed = true
		case entry.State != ledger.Held || entry.Gone:
		case live == nil || live.UID != entry.UID || live.Deleting || mismarked:
			changed = true
		case live.Fields(entry.Manager) != entry.Fields:
			// If another claim forced the field away, taking it back would start an endless fight.
			changed = !byClaim || !entry.Policy.Force
		}
		if changed {
			result = append(result, entry)
		}
	}
	return result
}

// Intact reports whether a claim's target is known to be as the claim last wrote it, so that wanting the same
// content again would change nothing. entries are all those on the target. One that is shared needs a closer look.
func Intact(entries []*ledger.Entry, cached watch.Cached) bool {
	if len(entries) != 1 || cached.Object == nil {
		return false
	}
	claim, live := entries[0], cached.Object
	settled := claim.State == ledger.Held && claim.Content != "" && !claim.PruneHeld && claim.Losses == ledger.Losses{} && claim.Health == nil
	return settled && !watch.Before(cached.AsOf, claim.ResourceVersion) && !live.OwnedByParent &&
		live.Fields(claim.Manager) == claim.Fields && len(Drifted(entries, cached)) == 0
}
