package replication

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// hang blocks one write until the returned function is called.
func (f *fixture) hang(action string) (release func()) {
	released := make(chan struct{})
	f.onWrite(func(got string) error {
		if got == action {
			<-released
		}
		return nil
	})
	return func() { close(released) }
}

func TestSlowNamespaceDelaysOnlyItsOwnPruning(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		release := f.hang("apply ConfigMap a/memo")
		f.apply("r", raw("memo"))
		f.did("apply ConfigMap b/memo", "prune ConfigMap b/note")
		f.equal("Ready", f.ready("r"), "Unknown processing")
		release()
		f.did("apply ConfigMap a/memo", "prune ConfigMap a/note")
	})
}

func TestDeletionsOfAnOutdatedPlanAreDiscarded(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.namespace("b", "lab")
		f.apply("r", raw("note"))
		f.did("apply ConfigMap a/note")
		release := f.hang("apply ConfigMap a/memo")
		f.apply("r", raw("memo"))
		f.did()
		f.apply("r", raw("note"))
		f.did()
		release()
		f.did("apply ConfigMap a/memo", "prune ConfigMap a/memo")
	})
}

func TestDeletionsStillCountWhileTheyWaitForAPossibleHeir(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", "maxPrune: 1, "+raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		f.apply("r", "maxPrune: 1, "+raw("memo"))
		f.did(in("apply", "memo", "a", "b")...)

		// The Reconciler has not yet heard of this one, so it is unknown what it wants.
		unseen := &capsule.GlobalTenantResource{ObjectMeta: metav1.ObjectMeta{Name: "unseen", UID: "unseen"}}
		store(f, f.Global, unseen.Name, unseen)
		run := f.runOf(key{Name: "r"})
		run.wake(ledger.Slot{Namespace: "b"})
		f.did()
		run.mu.Lock()
		defer run.mu.Unlock()
		_, objects := run.unjudgedDeletions(run.plan)
		f.equal("deletions that count against the limit", objects, 2)
	})
}
