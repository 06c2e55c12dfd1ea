package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	workers = 16
	manager = "bench"
	// home holds sources and probes, and is in no Tenant.
	home = "bench-home"
	// groupSize namespaces share a value of the label group.
	groupSize = 10
	// patience bounds any one wait.
	patience = time.Hour
	// calm is how long the cluster must go without a write before a measurement.
	calm = 500 * time.Millisecond
)

var (
	namespaces   = corev1.SchemeGroupVersion.WithResource("namespaces")
	configMaps   = corev1.SchemeGroupVersion.WithResource("configmaps")
	secrets      = corev1.SchemeGroupVersion.WithResource("secrets")
	tenants      = capsule.SchemeGroupVersion.WithResource("tenants")
	replications = capsule.SchemeGroupVersion.WithResource("globaltenantresources")
)

// bench is a cluster under measurement. The first error ends ctx, after which
// every step returns at once and nothing is recorded.
type bench struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	cluster *localcluster.Cluster
	config  *rest.Config
	client  kubernetes.Interface
	dynamic dynamic.Interface
	// size is the unit of the scenarios, and members the number of namespaces in the Tenant.
	size, members int
	results       results
}

func newBench(ctx context.Context, cluster *localcluster.Cluster, size int) (*bench, error) {
	config, err := cluster.Config()
	if err != nil {
		return nil, err
	}
	// Each deleted Tenant would print what it leaves behind.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	b := &bench{cluster: cluster, size: size, results: results{}}
	b.ctx, b.fail = context.WithCancelCause(ctx)
	b.config = config
	b.client, err = kubernetes.NewForConfig(config)
	b.check(err)
	b.dynamic, err = dynamic.NewForConfig(config)
	b.check(err)
	return b, context.Cause(b.ctx)
}

// check reports whether the run goes on.
func (b *bench) check(err error) bool {
	if err != nil {
		b.fail(err)
	}
	return b.ctx.Err() == nil
}

func (b *bench) say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}

// each does n pieces of work, and says how long they took.
func (b *bench) each(n int, work func(i int)) time.Duration {
	start := time.Now()
	var group errgroup.Group
	group.SetLimit(workers)
	for i := 0; i < n && b.ctx.Err() == nil; i++ {
		group.Go(func() error {
			work(i)
			return nil
		})
	}
	b.check(group.Wait())
	return time.Since(start)
}

// ref names an object.
type ref struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func (b *bench) endpoint(r ref) dynamic.ResourceInterface {
	return b.dynamic.Resource(r.resource).Namespace(r.namespace)
}

// apply takes a manifest without its name, as a format.
func (b *bench) apply(r ref, format string, args ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if !b.check(yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object.Object)) {
		return object
	}
	object.SetAPIVersion(r.resource.GroupVersion().String())
	object.SetName(r.name)
	applied, err := b.endpoint(r).Apply(b.ctx, r.name, object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	if !b.check(err) {
		return object
	}
	return applied
}

func (b *bench) patch(r ref, format string, args ...any) {
	_, err := b.endpoint(r).Patch(b.ctx, r.name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	b.check(err)
}

func (b *bench) delete(r ref) {
	b.check(b.endpoint(r).Delete(b.ctx, r.name, metav1.DeleteOptions{}))
}

// remove returns once the object has gone.
func (b *bench) remove(r ref) {
	gone := b.expect(r, 1, deleted)
	b.delete(r)
	gone()
}

type condition func(watch.EventType, *unstructured.Unstructured) bool

func added(event watch.EventType, _ *unstructured.Unstructured) bool { return event == watch.Added }

func deleted(event watch.EventType, _ *unstructured.Unstructured) bool { return event == watch.Deleted }

// expect starts to watch the objects that r covers. The function that it
// returns waits until n of them have met the condition, and says when that was.
func (b *bench) expect(r ref, n int, met condition) func() time.Time {
	return expectThrough(b, b.endpoint(r).Watch, r, n, met)
}

// expectThrough is expect with a typed client's watch. That is in protobuf, as the watches of the cluster's controllers
// are. One of many objects in JSON would take much of the CPU that is being measured.
func expectThrough[T metav1.Object](b *bench, start cache.WatchFuncWithContext, r ref, n int, met func(watch.EventType, T) bool) func() time.Time {
	var fields string
	if r.name != "" {
		fields = "metadata.name=" + r.name
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	done := make(chan time.Time, 1)
	list, err := b.endpoint(r).List(ctx, metav1.ListOptions{FieldSelector: fields, Limit: 1})
	b.check(err)
	go func() {
		defer func() { done <- time.Now() }()
		defer cancel()
		if err != nil {
			return
		}
		source := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fields
			return start(ctx, options)
		}}
		seen := map[types.UID]bool{}
		_, err := watchtools.Until(ctx, list.GetResourceVersion(), source, func(event watch.Event) (bool, error) {
			object, ok := event.Object.(T)
			if !ok || event.Type == watch.Error {
				return false, errors.New("the watch broke")
			}
			if met(event.Type, object) {
				seen[object.GetUID()] = true
			}
			return len(seen) >= n, nil
		})
		if err != nil {
			b.fail(fmt.Errorf("wait for %d %s %s, of which %d came: %w", n, r.resource.Resource, r.name, len(seen), err))
		}
	}()
	return func() time.Time { return <-done }
}

// settle waits until the cluster's controllers have stopped writing.
func (b *bench) settle() {
	var last string
	b.check(wait.PollUntilContextTimeout(b.ctx, calm, patience, true, func(ctx context.Context) (bool, error) {
		// A paged list is read from etcd, and so shows the revision of the whole cluster.
		list, err := b.client.CoreV1().LimitRanges(home).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return false, err
		}
		quiet := list.ResourceVersion == last
		last = list.ResourceVersion
		return quiet, nil
	}))
}

func member(i int) string { return fmt.Sprintf("bench-%d", i) }

// growTo gives the Tenant n namespaces. Their labels number the tens, the halves and the units of the size.
func (b *bench) growTo(n int) {
	if n <= b.members {
		return
	}
	b.say("Creating namespaces, up to %d", n)
	b.apply(ref{namespaces, "", home}, "kind: Namespace")
	b.apply(ref{tenants, "", manager}, "kind: Tenant")
	b.each(n-b.members, func(i int) {
		i += b.members
		b.apply(ref{namespaces, "", member(i)}, `{kind: Namespace, metadata: {labels: {%s: %s, group: "%d", half: "%d", unit: "%d"}}}`,
			capsule.TenantLabel, manager, i/groupSize, i/(b.size/2), i/b.size)
	})
	b.members = n
	b.settle()
}

// plainApply is the request that the floor is made of.
func (b *bench) plainApply(namespace, name, value string) {
	object := corev1apply.ConfigMap(name, namespace).WithData(map[string]string{"value": value})
	_, err := b.client.CoreV1().ConfigMaps(namespace).Apply(b.ctx, object, metav1.ApplyOptions{FieldManager: manager})
	b.check(err)
}

// floor is how long kube-apiserver takes to create n ConfigMaps by apply.
func (b *bench) floor(n int) time.Duration {
	object := func(i int) ref { return ref{configMaps, member(i % b.size), fmt.Sprintf("floor-%d", i/b.size)} }
	b.settle()
	took := b.each(n, func(i int) { b.plainApply(object(i).namespace, object(i).name, "one") })
	b.each(n, func(i int) { b.delete(object(i)) })
	b.settle()
	return took
}

// roundTrip is the median time of an apply that changes a ConfigMap, with nothing else going on.
func (b *bench) roundTrip(namespace string) time.Duration {
	const samples = 200
	var times []time.Duration
	for i := range samples {
		start := time.Now()
		b.plainApply(namespace, "probe", fmt.Sprint(i))
		times = append(times, time.Since(start))
	}
	b.delete(ref{configMaps, namespace, "probe"})
	return median(times)
}

// restart also starts the server's peak memory afresh.
func (b *bench) restart(flags ...string) {
	b.check(b.cluster.StartTenure(b.ctx, flags...))
}
