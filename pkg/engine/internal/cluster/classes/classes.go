// Package classes knows the names and labels of the cluster's classes, such as StorageClasses. A kind may be
// absent, or be installed later.
package classes

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
)

// rediscovery is how long it may take to notice that a kind was installed, or has moved to another version.
const rediscovery = 30 * time.Second

// Resolver finds where a kind is served. kinds.Mapper describes the method.
type Resolver interface {
	ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (kinds.Resource, error)
}

// Catalog lists a kind again whenever a watch reports a change. Classes are few, and seldom change.
type Catalog struct {
	Kinds   Resolver
	Cluster watch.Cluster
	Sources *watch.Sources
	Clock   clock.WithTicker

	// classes maps a kind to the labels of its classes, by name. Those maps are never changed.
	classes sync.Map
}

// Of returns the labels of each class of a kind, by name. A kind that is not served has none. A kind is unknown
// until it has been listed, and a later failure leaves what was known.
func (c *Catalog) Of(kind schema.GroupVersionKind) (classes map[string]labels.Set, known bool) {
	value, known := c.classes.Load(kind)
	classes, _ = value.(map[string]labels.Set)
	return classes, known
}

// follower is the watch of one kind.
type follower struct {
	scope        watch.Scope
	subscription *watch.Subscription
}

// Run follows the kinds until ctx ends, and calls changed after each change to what Of returns.
func (c *Catalog) Run(ctx context.Context, wanted []schema.GroupVersionKind, changed func()) {
	queue := loop.NewQueue[schema.GroupVersionKind]("tenant_classes", c.Clock)
	followers := map[schema.GroupVersionKind]*follower{}
	for _, kind := range wanted {
		followers[kind] = &follower{}
		queue.Add(kind)
	}
	queue.Run(ctx, len(wanted), func(ctx context.Context, kind schema.GroupVersionKind) error {
		classes, err := c.list(ctx, kind, followers[kind], func(*metav1.PartialObjectMetadata) { queue.Add(kind) })
		if err != nil {
			return fmt.Errorf("list each %s: %w", kind.Kind, err)
		}
		if before, known := c.Of(kind); !known || !maps.EqualFunc(before, classes, labels.Equals) {
			c.classes.Store(kind, classes)
			changed()
		}
		queue.AddAfter(kind, rediscovery)
		return nil
	})
}

func (c *Catalog) list(ctx context.Context, kind schema.GroupVersionKind, f *follower, notify func(*metav1.PartialObjectMetadata)) (map[string]labels.Set, error) {
	resource, err := c.Kinds.ResolveAnyVersion(ctx, kind)
	if kinds.IsNotServed(err) {
		f.subscription.Cancel()
		*f = follower{}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if scope := (watch.Scope{Resource: resource.GroupVersionResource}); scope != f.scope {
		f.subscription.Cancel()
		*f = follower{scope, c.Sources.Subscribe(scope, types.NamespacedName{}, notify)}
		f.subscription.Await(ctx)
	}
	classes := map[string]labels.Set{}
	_, err = c.Cluster.List(ctx, f.scope, func(class *metav1.PartialObjectMetadata) { classes[class.Name] = class.Labels })
	return classes, err
}
