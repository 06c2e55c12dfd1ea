package replication

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// in spells one write to a ConfigMap in several namespaces.
func in(verb, name string, namespaces ...string) (actions []string) {
	for _, namespace := range namespaces {
		actions = append(actions, verb+" ConfigMap "+namespace+"/"+name)
	}
	return actions
}

func TestWhatAChangeWrites(t *testing.T) {
	cordon := func(namespace *corev1.Namespace) { namespace.Labels[capsule.CordonedLabel] = "true" }
	for name, tc := range map[string]struct {
		change func(*fixture)
		want   []string
		ready  string
	}{
		"a resync writes nothing":           {change: func(f *fixture) { f.wait(5 * time.Minute) }},
		"a new namespace costs only itself": {change: func(f *fixture) { f.namespace("d", "shop") }, want: in("apply", "note", "d")},
		"another Tenant's costs nothing":    {change: func(f *fixture) { f.namespace("d", "lab") }},
		"a namespace that leaves is pruned": {change: func(f *fixture) { f.namespace("a", "lab") }, want: in("prune", "note", "a")},
		"a resync keeps what has joined since the last": {
			change: func(f *fixture) { f.namespace("d", "shop"); f.namespace("a", "lab"); f.wait(5 * time.Minute) },
			want:   slices.Concat(in("apply", "note", "d"), in("prune", "note", "a")),
		},
		"a resync repairs what no event has told of": {
			change: func(f *fixture) {
				f.wait(5 * time.Minute)
				lost := f.Ledger.InSlot(f.get(key{Name: "r"}).UID, ledger.Slot{Namespace: "a"})[0]
				f.Ledger.Update(lost.ID(), func(entry *ledger.Entry) { entry.Content = "" })
				f.wait(70 * time.Second)
			},
			want: in("apply", "note", "a"),
		},
		"a resync renders a template again": {
			change: func(f *fixture) {
				f.apply("r", `resources: [{generators: [{template: '{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: {{ randAlpha 20 }} }}'}]}]`)
				f.wait(3 * time.Second)
				f.applier.Take()
				f.wait(70 * time.Second)
			},
			want: in("apply", "note", "a", "b"),
		},
		"a rename": {
			change: func(f *fixture) { f.apply("r", raw("memo")) },
			want:   slices.Concat(in("apply", "memo", "a", "b"), in("prune", "note", "a", "b")),
		},
		"another selector": {
			change: func(f *fixture) { f.apply("r", "tenantSelector: {matchLabels: {name: lab}},"+raw("note")) },
			want:   slices.Concat(in("apply", "note", "c"), in("prune", "note", "a", "b")),
		},
		"a cordoned namespace is left alone": {
			change: func(f *fixture) { f.namespace("a", "shop", cordon); f.apply("r", raw()) },
			want:   in("prune", "note", "b"),
		},
		"a cordoned Tenant catches up afterwards": {
			change: func(f *fixture) {
				f.tenant("shop", "{cordoned: true}")
				f.apply("r", raw())
				f.did()
				f.tenant("shop", "{}")
			},
			want: in("prune", "note", "a", "b"),
		},
		"a cordoned replication does nothing": {change: func(f *fixture) { f.apply("r", "cordoned: true,"+raw("memo")) }},
		"a missing dependency holds it": {
			change: func(f *fixture) { f.apply("r", "dependsOn: [{name: base}],"+raw("memo")) },
			ready:  "False dependency base not found",
		},
		"a dependency that becomes Ready releases it": {
			change: func(f *fixture) { f.apply("r", "dependsOn: [{name: base}],"+raw()); f.did(); f.apply("base", raw()) },
			want:   in("prune", "note", "a", "b"),
		},
		"a failed render prunes nothing": {
			change: func(f *fixture) { f.apply("r", `resources: [{generators: [{template: '{{ fail "oops" }}'}]}]`) },
			ready:  "False tenant shop, namespace a: resources[0].generators[0]",
		},
		"a refused prune is reported": {
			change: func(f *fixture) { f.refuse("prune ConfigMap a"); f.apply("r", raw()) },
			want:   in("prune", "note", "b"), ready: "False pruning of 1 resources failed",
		},
		"a lost target is written again": {
			change: func(f *fixture) {
				entry := f.Ledger.InSlot("r", ledger.Slot{Namespace: "a"})[0]
				f.Ledger.Delete(entry.ID())
				f.applier.Wake(entry.Parent, entry.Destination.Slot())
			},
			want: in("apply", "note", "a"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.apply("r", raw("note"))
				f.did(in("apply", "note", "a", "b")...)
				tc.change(f)
				f.did(tc.want...)
				if got, want := f.ready("r"), cmp.Or(tc.ready, "True reconciled"); !strings.HasPrefix(got, want) {
					f.t.Errorf("Ready is %q, want %q", got, want)
				}
			})
		})
	}
}

func TestFailureIsRetriedAndAnnouncedOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.refuse("a/note")
		f.apply("r", raw("note"))
		f.did(in("apply", "note", "b")...)
		f.wait(time.Minute)
		f.equal("Ready", f.ready("r"), "False applying of 1 resources failed")
		f.onWrite(nil)
		f.wait(loop.MaxBackoff)
		f.did(in("apply", "note", "a")...)
		f.equal("events", f.emitted(), []string{"Warning Failed", "Normal Succeeded"})
	})
}

func TestFinalizerStaysUntilAllIsPruned(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		f.refuse("a/note")
		f.delete("r")
		f.did(in("prune", "note", "b")...)
		f.equal("finalizers", f.get(key{Name: "r"}).Finalizers, []string{managed.Finalizer})
		f.onWrite(nil)
		f.wait(loop.MaxBackoff)
		f.did(in("prune", "note", "a")...)
		f.equal("finalizers", f.get(key{Name: "r"}).Finalizers, []string{})
	})
}

func TestRemovingTheFinalizerByHandLeavesTheTargets(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		f.must(f.Client.GlobalTenantResources().Delete(f.t.Context(), "r", metav1.DeleteOptions{}))
		f.did()
		f.equal("claims", len(f.Ledger.OfParent("r")), 0)
	})
}

func TestCopiesFollowTheirSource(t *testing.T) {
	for name, tc := range map[string]struct {
		value       string
		soon, later []string
	}{
		"an edit arrives at once":             {value: "2", soon: in("apply", "login", "a", "b")},
		"a deleted source has a grace":        {value: "", later: in("prune", "login", "a", "b")},
		"an unreadable source prunes nothing": {value: "unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.source("login", "1")
				f.apply("r", "resources: [{namespacedItems: [{kind: ConfigMap, namespace: src, name: login}]}]")
				f.did(in("apply", "login", "a", "b")...)
				f.source("login", tc.value)
				f.did(tc.soon...)
				f.wait(load.MaxGrace)
				f.did(tc.later...)
			})
		})
	}
}

func TestDuringWorkStatusShowsAFailureSoonAndNewTimesLater(t *testing.T) {
	rotate := func(f *fixture, inA error) {
		f.source("login", "1")
		f.apply("r", "resources: [{namespacedItems: [{kind: ConfigMap, namespace: src, name: login}]}]")
		f.did(in("apply", "login", "a", "b")...)
		f.onWrite(func(action string) error {
			if strings.Contains(action, "a/login") {
				return inA
			}
			<-f.t.Context().Done()
			return nil
		})
		f.source("login", "2")
		f.wait(time.Millisecond)
	}
	scenario(t, func(f *fixture) {
		rotate(f, errors.New("no"))
		f.wait(busyReport)
		f.equal("Ready", f.ready("r"), "False applying of 1 resources failed")
	})
	scenario(t, func(f *fixture) {
		rotate(f, nil)
		f.Ledger.Update(f.Ledger.InSlot("r", ledger.Slot{Namespace: "a"})[0].ID(), func(entry *ledger.Entry) { entry.LastApply = time.Now() })
		for _, shown := range []bool{false, true} {
			f.wait(itemsDelay - time.Second)
			f.equal("the time is shown", f.get(key{Name: "r"}).status.ProcessedItems[0].Status.LastApply != nil, shown)
		}
	})
}

func TestRequestedPassClearsItsAnnotation(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", "resyncPeriod: 0s,"+raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		f.Ledger.Forget("r")
		f.edit("r", func(object *capsule.GlobalTenantResource) {
			object.Annotations = map[string]string{capsule.RequestedAtAnnotation: "now"}
		})
		f.did(in("apply", "note", "a", "b")...)
		f.equal("annotations", f.get(key{Name: "r"}).Annotations, map[string]string{})
	})
}

func TestFightOverATargetIsSlowedDown(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("r", "resyncPeriod: 0s,"+raw("note"))
		f.did(in("apply", "note", "a", "b")...)
		for range 200 {
			f.Ledger.Forget("r")
			f.applier.Wake(ledger.Parent{Name: "r"}, ledger.Slot{Namespace: "a"})
			f.wait(100 * time.Millisecond)
		}
		if writes := len(f.applier.Take()); writes < freeWakes || writes > freeWakes+10 {
			f.t.Errorf("200 wakes caused %d writes, want a few more than %d", writes, freeWakes)
		}
	})
}
