package classes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata/fake"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
)

// discovery answers with the error that it holds, and counts the questions.
type discovery struct {
	err   atomic.Pointer[error]
	asked atomic.Int32
}

func (d *discovery) ResolveAnyVersion(_ context.Context, kind schema.GroupVersionKind) (kinds.Resource, error) {
	defer d.asked.Add(1)
	return kinds.Resource{GroupVersionResource: kind.GroupVersion().WithResource("gatewayclasses")}, *d.err.Load()
}

func TestKindIsFollowedThroughFailuresAndInstallation(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "GatewayClass"}
	class := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "public"}}
	class.SetGroupVersionKind(kind)
	scheme := fake.NewTestScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	cluster, clock := watch.Cluster{Client: fake.NewSimpleMetadataClient(scheme, class), Renewal: time.Minute}, clocktesting.NewFakeClock(time.Now())
	answers, failure := &discovery{}, errors.New("no answer")
	answers.err.Store(&failure)
	catalog := &Catalog{Kinds: answers, Cluster: cluster, Sources: watch.NewSources(t.Context(), cluster), Clock: clock}
	var changes atomic.Int32
	go catalog.Run(t.Context(), []schema.GroupVersionKind{kind}, func() { changes.Add(1) })

	for _, step := range []struct {
		name    string
		err     error
		known   bool
		classes []string
		changes int32
	}{
		{"discovery fails", failure, false, nil, 0},
		{"not served", &meta.NoKindMatchError{}, true, nil, 1},
		{"installed", nil, true, []string{"public"}, 2},
		{"discovery fails again", failure, true, []string{"public"}, 2},
	} {
		answers.err.Store(&step.err)
		// The first question may have been under way, and the third shows that the second has been dealt with.
		enough := answers.asked.Load() + 3
		if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			clock.Step(rediscovery)
			return answers.asked.Load() >= enough, nil
		}); err != nil {
			t.Fatalf("%s: %v", step.name, err)
		}
		classes, known := catalog.Of(kind)
		if names := slices.Sorted(maps.Keys(classes)); known != step.known || !slices.Equal(names, step.classes) || changes.Load() != step.changes {
			t.Errorf("%s: got %q, known %t, after %d changes", step.name, names, known, changes.Load())
		}
	}
}
