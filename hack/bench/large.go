package main

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

const (
	// largeFactor times the size is how many namespaces the large parent fills, each with itemsPerLarge targets.
	largeFactor   = 5
	itemsPerLarge = 10
)

var (
	permitTemplates = addons.SchemeGroupVersion.WithResource("globalresourcepermittemplates")
	permits         = addons.SchemeGroupVersion.WithResource("resourcepermits")
)

func (b *bench) largeParent() {
	b.timeNewNamespace(rowNamespaceLarge)
	b.restart()
	parent := replication{name: "large", selector: firstHalf, content: rawItems("large", itemsPerLarge, "one"), targets: b.size / 2 * itemsPerLarge}
	b.settle()
	perTarget := b.rollOut(parent) / time.Duration(parent.targets)
	b.remove(parent.ref())
	b.settle()

	parent.selector, parent.targets = everyMember, b.members*itemsPerLarge
	underWay := b.expect(ref{configMaps, member(0), ""}, itemsPerLarge, added)
	finished := b.expect(parent.ref(), 1, ready(parent.targets))
	start := time.Now()
	b.submit(parent)
	underWay()
	small, expiry := b.smallReplication(), b.permitExpiry()
	bystandersDone := time.Now()
	end := finished()

	b.recordRatio(rowLarge, end.Sub(start)/time.Duration(parent.targets), perTarget)
	if bystandersDone.Before(end) {
		b.record(rowSmall, small.Seconds())
		b.record(rowExpiry, expiry.Seconds())
	} else {
		b.say("  The fan-out was too short for other work to be timed during it")
	}
	parent.content = rawItems("large", itemsPerLarge, "two")
	b.rollOut(parent)
	b.remove(parent.ref())
	b.record(rowMemoryLarge, b.memory(peak))
}

func (b *bench) smallReplication() time.Duration {
	small := replication{name: "small", selector: `{matchLabels: {group: "0"}}`, content: rawItems("small", 1, "one"), targets: groupSize}
	defer b.remove(small.ref())
	return b.rollOut(small)
}

// permitExpiry is how long a permit's object outlives its end.
func (b *bench) permitExpiry() time.Duration {
	grant := ref{configMaps, home, "grant"}
	b.offerGrant(grant.name, 3*time.Second)
	return b.overstay(grant, func() { b.requestGrant(ref{permits, home, "p" + rand.String(8)}) })
}

// offerGrant makes the template that requestGrant uses. It grants a ConfigMap.
func (b *bench) offerGrant(name string, duration time.Duration) {
	b.apply(ref{permitTemplates, "", manager}, `
kind: GlobalResourcePermitTemplate
spec:
  impersonation: {namespace: %s, name: %s}
  defaultDuration: %s
  approvals: {auto: true}
  resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %q}}]}]
`, localcluster.Namespace, account.DefaultExecutor, duration, name)
}

func (b *bench) requestGrant(permit ref) {
	b.apply(permit, "{kind: ResourcePermit, spec: {template: {kind: GlobalResourcePermitTemplate, name: %s}}}", manager)
}

// overstay requests a permit, and says how long after its end the object that it grants went.
func (b *bench) overstay(grant ref, request func()) time.Duration {
	var until string
	revoked := b.expect(grant, 1, func(event watch.EventType, object *unstructured.Unstructured) bool {
		until = object.GetAnnotations()[marks.ActiveUntil]
		return event == watch.Deleted
	})
	request()
	at := revoked()
	due, err := time.Parse(time.RFC3339, until)
	b.check(err)
	return at.Sub(due)
}
