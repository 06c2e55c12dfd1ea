package watch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

// slowLists takes a minute for a list, and has nothing to report afterwards.
type slowLists struct{ metadata.Getter }

func (s slowLists) Resource(schema.GroupVersionResource) metadata.Getter { return s }
func (s slowLists) Namespace(string) metadata.ResourceInterface          { return s }

func (slowLists) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	time.Sleep(time.Minute)
	return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil
}

func (slowLists) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

func TestOnlyThoseWhoAskWaitForASlowList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		targets := NewTargets(t.Context(), Cluster{Client: slowLists{}, Renewal: time.Hour}, func(kinds.Target, bool) {})
		watched := func() bool {
			_, ok := targets.Lookup(kinds.Target{Kind: secrets.Kind})
			return ok
		}
		if targets.Watch(t.Context(), secrets); watched() {
			t.Error("Watch has waited for the whole list")
		}
		if targets.AwaitList(t.Context(), secrets.GroupKind()); !watched() {
			t.Error("AwaitList has returned before the list")
		}
	})
}
