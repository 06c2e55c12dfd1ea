package main

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
)

const (
	itemsPerHuge = 50
	// crowdFactor times the size is how many replications the crowd has, and how many permits.
	crowdFactor = 10
	// crowdWatch covers several periodic passes and garbage collections, and a compaction of the store.
	crowdWatch = 5 * time.Minute
)

// hugeParent compares a replication of every namespace with one of a fiftieth of them, and then restarts the server.
func (b *bench) hugeParent() {
	b.restart()
	groups := max(b.members/itemsPerHuge/groupSize, 1)
	parent := replication{name: "huge", content: rawItems("huge", itemsPerHuge, "one"), targets: groups * groupSize * itemsPerHuge}
	parent.selector = `{matchExpressions: [{key: group, operator: In, values: [`
	for i := range groups {
		parent.selector += fmt.Sprintf(`"%d",`, i)
	}
	parent.selector += "]}]}"
	b.settle()
	perTarget := b.rollOut(parent) / time.Duration(parent.targets)
	items, preview := b.pages(parent)
	b.remove(parent.ref())
	b.settle()

	parent.selector, parent.targets = everyMember, b.members*itemsPerHuge
	b.recordRatio(rowHuge, b.rollOut(parent)/time.Duration(parent.targets), perTarget)
	b.settle()
	hugeItems, hugePreview := b.pages(parent)
	b.recordRatio(rowItemsPage, hugeItems, items)
	b.recordRatio(rowPreviewPage, hugePreview, preview)
	used := b.memory(peak)

	b.record(rowHugeExpiry, b.overdueAtStart(parent).Seconds())
	b.record(rowHugeMemory, max(used, b.memory(peak)))
	b.remove(parent.ref())
}

// pages is the median time for a page of 500 items, and for a preview of two destinations.
func (b *bench) pages(parent replication) (items, preview time.Duration) {
	client, err := versioned.NewForConfig(b.config)
	if !b.check(err) {
		return 0, 0
	}
	replications := client.CapsuleV1beta2().GlobalTenantResources()
	stored, err := replications.Get(b.ctx, parent.name, metav1.GetOptions{})
	b.check(err)
	typical := func(request func() error) time.Duration {
		var times []time.Duration
		for range 9 {
			start := time.Now()
			b.check(request())
			times = append(times, time.Since(start))
		}
		return median(times)
	}
	return typical(func() error {
			return client.CapsuleV1beta2().RESTClient().Get().Resource(parent.ref().resource.Resource).Name(parent.name).
				SubResource("items").Param("limit", "500").Do(b.ctx).Error()
		}), typical(func() error {
			request := &capsule.ReplicationPreview{Spec: capsule.ReplicationPreviewSpec{GlobalTenantResource: &stored.Spec, Limit: 2}}
			request.Name = parent.name
			_, err := replications.Preview(b.ctx, parent.name, request, metav1.CreateOptions{})
			return err
		})
}

// overdueAtStart is the time from a start until a permit that ended during the outage has lost its object. It also
// records what a pass over the parent costs after that start.
func (b *bench) overdueAtStart(parent replication) time.Duration {
	const duration = 3 * time.Second
	grant := ref{configMaps, home, "grant"}
	b.offerGrant(grant.name, duration)
	granted := b.expect(grant, 1, added)
	b.requestGrant(ref{permits, home, "p" + rand.String(8)})
	granted()
	b.check(b.cluster.StopTenure())
	time.Sleep(duration)
	took := timed(b.expect(grant, 1, deleted), func() { b.restart() })
	before := b.counters()
	b.resync(parent)
	b.record(rowHugeWrites, b.counters().since(before).requests)
	return took
}

// idleCrowd measures a server that has much to keep, and nothing to do. It ends with an empty store, and leaves the targets.
func (b *bench) idleCrowd() {
	count, run := crowdFactor*b.size, rand.String(5)
	b.restart(fmt.Sprint("--max-tenant-objects=", 2*count), fmt.Sprint("--max-tenant-bytes=", 128<<20))
	b.offerGrant(run+"-{{ $.request.name }}", 24*time.Hour)
	replicated := b.expect(ref{resource: replications}, count, ready(1))
	active := b.expect(ref{resource: permits}, count, func(_ watch.EventType, permit *unstructured.Unstructured) bool {
		phase, _, _ := unstructured.NestedString(permit.Object, "status", "phase")
		return phase == "Active"
	})
	b.each(count, func(i int) {
		name, namespace := fmt.Sprint(run, "-", i), member(i%b.size)
		b.apply(ref{replications, "", name}, "{kind: GlobalTenantResource, spec: {resources: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, %s}]}}",
			namespace, rawItems("r"+name, 1, "one"))
		b.requestGrant(ref{permits, namespace, "p" + name})
	})
	replicated()
	active()
	b.settle()

	b.say("  Watching the idle server")
	before, used := b.counters(), b.cpu()
	time.Sleep(crowdWatch)
	b.record(rowCrowdCPU, 100*float64(b.cpu()-used)/float64(crowdWatch))
	spent := b.counters().since(before)
	b.record(rowCrowdRequests, spent.requests)
	b.record(rowCrowdOthers, spent.all/crowdWatch.Seconds())

	b.check(b.cluster.WipeTenure())
	b.restart()
	b.apply(ref{tenants, "", manager}, "kind: Tenant")
}
