package ledger

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// GoneMessage describes an entry whose Gone is set.
const GoneMessage = "it was written once and has been deleted since, so it is not created again until its content changes"

// PolicyOf is the part of a defaulted API policy that is recorded.
func PolicyOf(policy *managed.Policy) Policy {
	return Policy{
		Merge:      policy.Creation == managed.CreationMerge,
		Protect:    policy.Protects(),
		Force:      policy.Force,
		Orphan:     policy.Deletion == managed.DeletionOrphan,
		Recreate:   policy.Recreate,
		Once:       policy.Once,
		Ignore:     Pack(policy.Ignore),
		MergeLists: Pack(policy.MergeLists),
	}
}

func (p Policy) api() *managed.Policy {
	policy := &managed.Policy{
		Protect: &p.Protect, Force: p.Force, Recreate: p.Recreate,
		Once: p.Once, Ignore: p.Ignore.Unpack(), MergeLists: p.MergeLists.Unpack(),
	}
	if p.Merge {
		policy.Creation = managed.CreationMerge
	}
	if p.Orphan {
		policy.Deletion = managed.DeletionOrphan
	}
	policy.Default()
	return policy
}

// Items shows entries as sorted processed items.
func Items(entries []*Entry) []managed.ProcessedItem {
	var items []managed.ProcessedItem
	for _, entry := range entries {
		if entry.hasOutcome() {
			items = append(items, entry.masked().item())
		}
	}
	slices.SortFunc(items, managed.CompareItems)
	return items
}

// Summary is what a parent's status holds of its entries.
type Summary struct {
	Size      int32
	Items     []managed.ProcessedItem
	Truncated bool
	// Failures counts the failed items by stage.
	Failures map[Stage]int
}

// Summarize lists every item while they are few, and otherwise the first that have failed or are not healthy.
func Summarize(entries []*Entry) Summary {
	summary := Summary{Failures: map[Stage]int{}}
	var failed []*Entry
	for _, entry := range entries {
		if entry.hasOutcome() {
			summary.Size++
		}
		if entry.Failed() {
			summary.Failures[entry.Failure.Stage]++
		}
		if entry.Failed() || entry.PruneHeld || entry.Unhealthy() {
			failed = append(failed, entry)
		}
	}
	if summary.Truncated = summary.Size > managed.MaxStatusItems; summary.Truncated {
		items := Items(failed)
		if len(items) > managed.MaxTruncatedFailures && slices.ContainsFunc(failed, (*Entry).Unhealthy) {
			// Objects that are only not healthy yet must not crowd out the failures.
			items = slices.DeleteFunc(items, func(item managed.ProcessedItem) bool { return item.Status.Health == managed.HealthProgressing })
		}
		summary.Items = items[:min(len(items), managed.MaxTruncatedFailures)]
	} else {
		summary.Items = Items(entries)
	}
	return summary
}

// hasOutcome is false while an entry's first write is under way.
func (e *Entry) hasOutcome() bool { return e.State == Held || e.Failed() || e.Skipped }

func (e *Entry) item() managed.ProcessedItem {
	item := managed.ProcessedItem{
		Group: e.Target.Group, Version: e.Version, Kind: e.Target.Kind, Namespace: e.listedIn(), Name: e.Target.Name,
		Tenant: e.Destination.Tenant, Origin: e.Origin,
		Status: managed.ItemStatus{Type: managed.ConditionReady, Status: metav1.ConditionTrue, Message: e.message(), ClusterScoped: e.Target.Namespace == ""},
	}
	if e.Failed() || e.PruneHeld {
		item.Status.Status, item.Status.Held = metav1.ConditionFalse, e.PruneHeld
	} else if e.Health != nil {
		item.Status.Health, item.Status.HealthMessage = e.Health.Verdict, e.Health.Message
	}
	if e.State == Held {
		item.Status.Created, item.Status.UID, item.Status.Policy = e.Created, e.UID, e.Policy.api()
		if !e.LastApply.IsZero() {
			item.Status.LastApply = &metav1.Time{Time: e.LastApply.Truncate(time.Second)}
		}
	}
	return item
}

func (e *Entry) message() string {
	switch {
	case e.PruneHeld:
		return "it is no longer wanted, and its deletion waits for confirmation"
	case e.Failure.Stage == Pruning:
		return "pruning failed for item: " + e.Failure.Cause
	case e.Failed() && e.Origin != "":
		return "apply failed for item " + e.Origin + ": " + e.Failure.Cause
	case e.Failed():
		return e.Failure.Cause
	case e.Gone:
		return GoneMessage
	case e.Skipped:
		return "ConditionNotMet: apply skipped"
	}
	return ""
}
