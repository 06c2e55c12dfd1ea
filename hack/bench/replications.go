package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// Selectors of the Tenant's namespaces.
const (
	everyMember = "{}"
	firstUnit   = `{matchLabels: {unit: "0"}}`
	firstHalf   = `{matchLabels: {half: "0"}}`
)

// replication is a GlobalTenantResource with one block.
type replication struct {
	name, selector string
	// content is the block's field that yields the objects.
	content string
	targets int
	// rollout is spec.rollout, or empty.
	rollout string
}

func (r replication) ref() ref { return ref{replications, "", r.name} }

// rawItems yields ConfigMaps like the floor's.
func rawItems(name string, count int, value string) string {
	var items []string
	for i := range count {
		items = append(items, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-%d}, data: {value: %s}}", name, i, value))
	}
	return "rawItems: [" + strings.Join(items, ", ") + "]"
}

func (b *bench) submit(r replication) {
	b.apply(r.ref(), "{kind: GlobalTenantResource, spec: {resyncPeriod: 1h, rollout: %s, resources: [{namespaceSelector: %s, %s}]}}",
		cmp.Or(r.rollout, "null"), r.selector, r.content)
}

// ready is met by a replication that has that many targets at its current generation, and no unfinished rollout.
func ready(targets int) condition {
	return func(_ watch.EventType, object *unstructured.Unstructured) bool {
		var r capsule.GlobalTenantResource
		unstructured.RemoveNestedField(object.Object, "status", "processedItems") // Converting them would add to the time.
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r) == nil && int(r.Status.Size) == targets &&
			r.Status.ObservedGeneration == r.Generation && meta.IsStatusConditionTrue(r.Status.Conditions, managed.ConditionReady) &&
			(r.Spec.Rollout == nil || r.Status.Rollout != nil && r.Status.Rollout.Phase == capsule.RolloutComplete)
	}
}

// rollOut is the time from the apply of a replication until it is Ready.
func (b *bench) rollOut(r replication) time.Duration {
	return timed(b.expect(r.ref(), 1, ready(r.targets)), func() { b.submit(r) })
}

func timed(end func() time.Time, begin func()) time.Duration {
	start := time.Now()
	begin()
	return end().Sub(start)
}

func (b *bench) notes(value string) replication {
	return replication{name: "note", selector: firstUnit, content: rawItems("note", 1, value), targets: b.size}
}

func (b *bench) fanOut() {
	b.restart()
	floor := b.floor(b.size)
	before := b.counters()
	b.recordRatio(rowFanOut, b.rollOut(b.notes("one")), floor)
	spent := b.counters().since(before)
	b.record(rowRequests, spent.requests/float64(b.size))
	b.record(rowWebhookCalls, spent.webhookCalls/float64(b.size))

	b.settle()
	b.recordRatio(rowEdit, b.rollOut(b.notes("two")), floor)
	b.settle()
	parent := b.notes("two").ref()
	b.recordRatio(rowCleanup, timed(b.expect(parent, 1, deleted), func() { b.delete(parent) }), floor)
	b.record(rowMemory, b.memory(peak))
}

func (b *bench) idle() {
	notes := b.notes("one")
	b.rollOut(notes)
	b.settle()
	before := b.counters()
	b.resync(notes)
	b.record(rowResync, b.counters().since(before).requests/float64(b.size))

	before = b.counters()
	b.restart()
	b.resync(notes)
	b.record(rowRestart, b.counters().since(before).requests/float64(b.size))
	b.remove(notes.ref())
}

// resync asks for a pass, and waits for its end.
func (b *bench) resync(r replication) {
	done := b.expect(r.ref(), 1, func(_ watch.EventType, object *unstructured.Unstructured) bool {
		return object.GetAnnotations()[capsule.RequestedAtAnnotation] == ""
	})
	b.patch(r.ref(), `{"metadata": {"annotations": {%q: %q}}}`, capsule.RequestedAtAnnotation, rand.String(8))
	done()
}

var login = ref{secrets, home, "login"}

func (b *bench) rotate() {
	b.apply(login, "{kind: Secret, stringData: {password: p%s}}", rand.String(32))
}

func (b *bench) copyLogin() replication {
	copies := replication{
		name: login.name, selector: firstUnit, targets: b.size,
		content: fmt.Sprintf("namespacedItems: [{kind: Secret, namespace: %s, name: %s}]", login.namespace, login.name),
	}
	b.rotate()
	b.rollOut(copies)
	return copies
}

func (b *bench) rotation() {
	copies := b.copyLogin()
	floor := b.floor(b.size)
	b.recordRatio(rowRotation, b.timeRotation(), floor)
	b.remove(copies.ref())
}

func (b *bench) timeRotation() time.Duration {
	// The source has the name of its copies, and changes too.
	return timed(expectThrough(b, b.client.CoreV1().Secrets(metav1.NamespaceAll).Watch, ref{secrets, "", login.name}, b.size+1,
		func(event watch.EventType, _ *corev1.Secret) bool { return event == watch.Modified }), b.rotate)
}

// unrelatedSecrets counts what they cost as they arrive or at a start, whichever is more.
func (b *bench) unrelatedSecrets() {
	copies := b.copyLogin()
	afterRestart := func() float64 {
		b.restart()
		b.resync(copies)
		b.settle()
		return b.memory(resident)
	}
	before, payload := afterRestart(), rand.String(20_000)
	object := func(i int) ref { return ref{secrets, member(i % b.size), fmt.Sprintf("unrelated-%d", i/b.size)} }
	b.each(largeFactor*b.size, func(i int) { b.apply(object(i), "{kind: Secret, stringData: {blob: p%s}}", payload) })
	b.settle()
	b.record(rowSecrets, max(b.memory(resident), afterRestart())-before)
	b.each(largeFactor*b.size, func(i int) { b.delete(object(i)) })
	b.remove(copies.ref())
}

func (b *bench) newNamespace() { b.timeNewNamespace(rowNamespace) }

// timeNewNamespace counts from the answer to the create until the copy is seen.
func (b *bench) timeNewNamespace(r row) {
	const samples = 5
	notes := replication{name: "note", selector: everyMember, content: rawItems("note", 1, "one"), targets: b.members}
	b.rollOut(notes)
	b.settle()
	roundTrip := b.roundTrip(home)
	var times []time.Duration
	var made []ref
	for range samples {
		namespace := ref{namespaces, "", "bench-new-" + rand.String(8)}
		copied := b.expect(ref{configMaps, namespace.name, "note-0"}, 1, added)
		b.settle()
		b.apply(namespace, "{kind: Namespace, metadata: {labels: {%s: %s}}}", capsule.TenantLabel, manager)
		times, made = append(times, timed(copied, func() {})), append(made, namespace)
	}
	b.recordRatio(r, median(times), roundTrip)
	b.remove(notes.ref())
	// Leaving the Tenant is quick, and a deletion would go on into the next measurement.
	for _, namespace := range made {
		b.apply(namespace, "kind: Namespace")
	}
}

func (b *bench) manyParents() {
	parents := b.size / 2
	parent := func(i int) replication {
		name := fmt.Sprintf("small-%d", i)
		return replication{name: name, selector: fmt.Sprintf(`{matchLabels: {group: "%d"}}`, i%(b.size/groupSize)), content: rawItems(name, 1, "one")}
	}
	floor, all := b.floor(parents*groupSize), ref{resource: replications}
	b.recordRatio(rowMany, timed(b.expect(all, parents, ready(groupSize)), func() {
		b.each(parents, func(i int) { b.submit(parent(i)) })
	}), floor)
	gone := b.expect(all, parents, deleted)
	b.each(parents, func(i int) { b.delete(parent(i).ref()) })
	gone()
}
