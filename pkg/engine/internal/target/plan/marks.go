package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

var protectionLabels = map[marks.Family]marks.Mark{
	marks.Replications: marks.MarkReplicationProtection,
	marks.Permits:      marks.MarkPermitProtection,
}

// Marks computes the labels and annotations that a target should carry. It uses
// all claims on the target, so every writer arrives at the same result. live is nil
// if the target does not exist yet, and acting is the family of the writer.
func Marks(target ledger.Target, claims []*ledger.Entry, live *watch.Object, acting marks.Family) marks.Set {
	claims = slices.SortedFunc(slices.Values(claims), func(a, b *ledger.Entry) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Manager, b.Manager))
	})
	var set marks.Set
	if len(claims) > 0 {
		set[marks.MarkTarget] = target.Mark()
		set[marks.MarkManagedBy] = string(claims[0].Parent.Family)
	}
	recorded := map[marks.Family]bool{acting: true}
	for _, claim := range claims {
		recorded[claim.Parent.Family] = true
		if claim.Created {
			set[marks.MarkCreatedBy] = string(claim.Parent.Family)
			set.SetTenant(cmp.Or(set[marks.MarkTenant], claim.MemberOf))
		}
	}
	if set.Creator() == marks.Permits {
		set[marks.MarkAppManagedBy] = marks.PermitController
	}
	set[marks.MarkActiveUntil] = activeUntil(claims)
	addProtection(&set, claims)

	if live == nil {
		return set
	}
	if set[marks.MarkTenant] == "" {
		// The engine sets these labels only on objects that it created, so here they are somebody else's.
		set[marks.MarkTenant], set[marks.MarkTenantManagedBy] = live.Marks[marks.MarkTenant], live.Marks[marks.MarkTenantManagedBy]
	}
	if !recorded[marks.Permits] {
		// Only permits use this label as a mark. A replication may have it in its content.
		set[marks.MarkAppManagedBy] = live.Marks[marks.MarkAppManagedBy]
	}
	if creator := ownMarks(target, live).Creator(); creator != "" && !recorded[creator] && set.Creator() == "" {
		// Only the family that created an object may remove its created-by label.
		set[marks.MarkCreatedBy], set[marks.MarkLegacyCreatedBy] = live.Marks[marks.MarkCreatedBy], live.Marks[marks.MarkLegacyCreatedBy]
	}
	for _, manager := range live.Managers {
		if family := marks.ManagerFamily(manager.Name); !recorded[family] {
			keepFamily(&set, live.Marks, family)
		}
	}
	return set
}

func addProtection(set *marks.Set, claims []*ledger.Entry) {
	var protector *ledger.Entry
	for _, claim := range claims {
		if !claim.Policy.Protect {
			continue
		}
		family := claim.Parent.Family
		set[marks.MarkProtectedBy] = cmp.Or(set[marks.MarkProtectedBy], string(family))
		if label, ok := protectionLabels[family]; ok {
			set[label] = "true"
		}
		if family == marks.Permits {
			set[marks.MarkPermitAccount] = cmp.Or(set[marks.MarkPermitAccount], claim.Identity)
		}
		if protector == nil || claim.Parent.Global && !protector.Parent.Global {
			protector = claim
		}
	}
	if protector == nil {
		return
	}
	var writers []string
	for _, claim := range claims {
		if claim.Identity != "" && (claim.Parent.Global || !protector.Parent.Global) {
			writers = append(writers, claim.Identity)
		}
	}
	slices.Sort(writers)
	set[marks.MarkWriters] = strings.Join(slices.Compact(writers), ",")
	set[marks.MarkProtector] = protector.Parent.String()
}

func activeUntil(claims []*ledger.Entry) string {
	var latest time.Time
	for _, claim := range claims {
		switch {
		case claim.Parent.Family != marks.Permits:
		case claim.Until.IsZero():
			return ""
		case claim.Until.After(latest):
			latest = claim.Until
		}
	}
	if latest.IsZero() {
		return ""
	}
	return latest.UTC().Format(time.RFC3339)
}

// keepFamily keeps the marks of a family that has a field manager on the object
// but no claim in the ledger. That may be Capsule running beside us, or a parent
// that has not been applied again since the store was lost.
func keepFamily(set *marks.Set, live marks.Set, family marks.Family) {
	keep := func(kept ...marks.Mark) {
		for _, mark := range kept {
			set[mark] = live[mark]
		}
	}
	if live.Creator() == family {
		keep(marks.MarkCreatedBy, marks.MarkLegacyCreatedBy)
	}
	if marks.FamilyOf(live[marks.MarkManagedBy]) == family {
		keep(marks.MarkManagedBy)
	}
	if marks.FamilyOf(live[marks.MarkProtectedBy]) == family && set[marks.MarkProtectedBy] == "" {
		keep(marks.MarkProtectedBy, marks.MarkProtector, marks.MarkWriters)
		set[marks.MarkTarget] = cmp.Or(set[marks.MarkTarget], live[marks.MarkTarget])
	}
	if label, ok := protectionLabels[family]; ok {
		keep(label)
	}
	if family == marks.Permits {
		keep(marks.MarkPermitAccount, marks.MarkActiveUntil)
	}
}

// ownMarks returns the marks of a live object. It returns none if they name another
// object, as they do on a copy of one of ours. Marks from Capsule name no object.
func ownMarks(target ledger.Target, live *watch.Object) marks.Set {
	switch named := live.Marks[marks.MarkTarget]; {
	case named == "" || named == target.Mark():
		return live.Marks
	case marks.Family(live.Marks[marks.MarkCreatedBy]) == marks.LegacyReplications:
		// Capsule has copied one of our objects with its marks, and has then set this one itself.
		return marks.Set{marks.MarkCreatedBy: live.Marks[marks.MarkCreatedBy]}
	}
	return marks.Set{}
}
