package plan

import (
	"testing"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

func TestAnyDoubtMakesATargetNotIntact(t *testing.T) {
	for name, change := range map[string]func(*ledger.Entry, *watch.Cached){
		"":                      func(*ledger.Entry, *watch.Cached) {},
		"deleted":               func(_ *ledger.Entry, c *watch.Cached) { c.Object = nil },
		"replaced":              func(_ *ledger.Entry, c *watch.Cached) { c.Object.UID = "other" },
		"edited":                func(_ *ledger.Entry, c *watch.Cached) { c.Object.Managers[0].Fields = "fewer" },
		"unmarked":              func(_ *ledger.Entry, c *watch.Cached) { c.Object.Marks = marks.Set{} },
		"given an owner":        func(_ *ledger.Entry, c *watch.Cached) { c.Object.OwnedByParent = true },
		"not seen yet":          func(_ *ledger.Entry, c *watch.Cached) { c.AsOf = "6" },
		"failed":                func(e *ledger.Entry, _ *watch.Cached) { e.Failure.Stage = ledger.Applying },
		"of unknown content":    func(e *ledger.Entry, _ *watch.Cached) { e.Content = "" },
		"only intended":         func(e *ledger.Entry, _ *watch.Cached) { e.State = ledger.Intended },
		"waiting for a prune":   func(e *ledger.Entry, _ *watch.Cached) { e.PruneHeld = true },
		"deleted a while ago":   func(e *ledger.Entry, _ *watch.Cached) { e.Losses.Count = 1 },
		"judged for its health": func(e *ledger.Entry, _ *watch.Cached) { e.Health = &ledger.Health{} },
	} {
		claim := &ledger.Entry{
			Target: ledger.Target{Kind: "ConfigMap", Namespace: "web", Name: "note"}, Parent: ledger.Parent{UID: "p", Family: marks.Replications},
			Manager: "m", State: ledger.Held, Created: true, UID: "uid", ResourceVersion: "7", Content: "c", Fields: "f",
		}
		entries := []*ledger.Entry{claim}
		cached := watch.Cached{AsOf: "9", Object: &watch.Object{
			UID: "uid", ResourceVersion: "7", Managers: []watch.Manager{{Name: "m", Fields: "f"}}, Marks: Marks(claim.Target, entries, nil, marks.Replications),
		}}
		if change(claim, &cached); Intact(entries, cached) != (name == "") {
			t.Errorf("wrong answer for a target that is %q", name)
		}
		if Intact(append(entries, &ledger.Entry{Target: claim.Target}), cached) {
			t.Errorf("a shared target that is %q counts as intact", name)
		}
	}
}
