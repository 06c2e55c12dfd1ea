package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

// movedSpec is that of a replication of Capsule's. Its four objects are made by leaveAsCapsule.
const movedSpec = `
spec:
  scope: Tenant
  tenantSelector: {matchLabels: {test: "${id}"}}
  settings: {adopt: true}
  resources:
    - rawItems:
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: "${id}-ns", name: recent}, data: {a: one, b: one}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: "${id}-ns", name: legacy}, data: {a: one, b: one}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: "${id}-ns", name: adopted}, data: {a: one, b: one}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: "${id}-ns", name: empty}}
`

func capsulesManager(c claimFixture, origin string) string {
	return marks.ReplicationManager(marks.ReplicationPrefix("", c.Name("moved")), c.Name("ns"), c.Name("t"), origin)
}

// leaveAsCapsule writes the objects of movedSpec as Capsule 0.14 does, and one of them as 0.12 did.
func leaveAsCapsule(c claimFixture, owner object) {
	maps := c.Client.CoreV1().ConfigMaps(c.Name("ns"))
	create := func(manager, name string, labels, data map[string]string) {
		_, err := maps.Create(c.Ctx(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Data: data},
			metav1.CreateOptions{FieldManager: manager})
		c.Must(err)
	}
	create("manager", "legacy", map[string]string{marks.LegacyCreatedBy: "0", tenantLabel: c.Name("t")}, map[string]string{"a": "one", "b": "one"})
	create(marks.Manager, "empty", map[string]string{marks.CreatedBy: "replications", marks.ManagedBy: "replications"}, nil)
	create("somebody", "adopted", nil, map[string]string{"theirs": "kept"})
	c.ApplyAs(capsulesManager(c, "0/raw-0"), "recent", "", "a: one, b: one")
	c.ApplyAs(capsulesManager(c, "0/raw-2"), "adopted", "", "a: one, b: one")
	c.Patch(claimRef("adopted"), `{metadata: {labels: {projectcapsule.dev/managed-by: replications}}}`)
	c.Patch(claimRef("recent"), `{metadata: {labels: {projectcapsule.dev/managed-by: replications, projectcapsule.dev/created-by: replications},
  ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: GlobalTenantResource, name: "${id}-moved", uid: `+string(owner.GetUID())+`}]}}`)
}

func TestAReplicationMovesFromCapsuleAndBack(t *testing.T) {
	c := withClaims(alone(t))
	settled := c.Global("settled", claimBlock("", claimMap("settled", "a: ours")))
	c.WaitReady(settled)
	version := c.Get(claimRef("settled")).GetResourceVersion()

	c.BesideCapsule()
	c.Apply(`{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {name: "${id}-t", labels: {test: "${id}"}}, spec: {}}`)
	theirs, ours := refTo("GlobalTenantResource.capsule.clastix.io", "", "${id}-moved"), refTo("GlobalTenantResource.tenure.dev", "", "${id}-moved")
	c.Apply("apiVersion: capsule.clastix.io/v1beta2\nkind: GlobalTenantResource\nmetadata: {name: '${id}-moved', finalizers: [example.com/capsule]}" + movedSpec)
	leaveAsCapsule(c, c.Get(theirs))
	names := []string{"recent", "legacy", "adopted", "empty"}
	uids := func() (all []types.UID) {
		for _, name := range names {
			all = append(all, c.Get(claimRef(name)).GetUID())
		}
		return all
	}
	before := uids()

	// The change of name has written nothing, and what Capsule has marked is not ours.
	settled.Kind = ours.Kind
	c.Resync(settled)
	c.Equal("version of a target after the change of name", c.Get(claimRef("settled")).GetResourceVersion(), version)
	c.Refused(c.TryDelete(claimRef("settled")), apierrors.IsForbidden, settled.Name)
	untouched := c.Get(claimRef("recent")).GetResourceVersion()
	c.Apply("apiVersion: tenure.dev/v1\nkind: GlobalTenantResource\nmetadata: {name: '${id}-moved'}" + movedSpec)
	c.WaitFailed(ours, "applying of 4 resources failed")
	c.WaitItemFailed(ours, claimRef("recent"), "it is Capsule's")
	move := []string{"tenure", "migrate", "replication", "gtr/${id}-moved"}
	c.Contains(c.KubectlFails(move...), "of its own")
	c.Remove(ours)
	c.Equal("version of Capsule's copy", c.Get(claimRef("recent")).GetResourceVersion(), untouched)
	c.Contains(c.Kubectl("tenure", "why", "configmap/recent", "-n", "${id}-ns"), "Capsule")

	c.Contains(c.Kubectl(move...), "Nothing was changed")
	c.Must(c.Absent(ours))
	move = append(move, "--execute")
	c.Contains(c.KubectlFails(append(move, "--timeout=2s")...), "step 3", "example.com/capsule")
	leaving := c.Get(theirs)
	c.Equal("pruningOnDelete", leaving.Field("spec", "pruningOnDelete"), false)
	// Capsule lets go. It overlooks an object in which it has set no field.
	for _, name := range []string{"recent", "adopted"} {
		c.Patch(claimRef(name), `{metadata: {ownerReferences: null, labels: {projectcapsule.dev/managed-by: null}}}`)
	}
	c.Patch(theirs, `{metadata: {finalizers: null}}`)
	c.Kubectl(move...)
	c.Contains(c.Kubectl(move...), "nothing left to do")
	for _, name := range names {
		o, created := c.Get(claimRef(name)), name != "adopted"
		c.Equal(name+" is created and protected", []bool{c.Item(ours, o.Ref()).Status.Created, o.GetLabels()[marks.ProtectedBy] != ""}, []bool{created, created})
		c.Equal(name+" has marks of Capsule's", marks.Read(o.GetLabels(), o.GetAnnotations()).OfCapsule(), false)
	}

	_, err := c.Client.CoreV1().ConfigMaps(c.Name("ns")).Patch(c.Ctx(), "adopted", types.ApplyPatchType,
		[]byte(`{apiVersion: v1, kind: ConfigMap, data: {a: one}}`), metav1.PatchOptions{FieldManager: capsulesManager(c, "0/raw-2")})
	c.Refused(err, apierrors.IsForbidden, "a replication of Capsule's may not write")

	// The first change neither conflicts nor leaves a field behind.
	c.Kubectl("patch", "globaltenantresources.tenure.dev", "${id}-moved", "--type=json", "-p", `[
  {"op": "replace", "path": "/spec/resources/0/rawItems/0/data", "value": {"a": "two"}},
  {"op": "replace", "path": "/spec/resources/0/rawItems/1/data", "value": {"a": "two"}},
  {"op": "replace", "path": "/spec/resources/0/rawItems/2/data", "value": {"a": "two"}}]`)
	c.WaitReady(ours)
	c.HasData("recent", "a=two")
	c.HasData("legacy", "a=two")
	c.HasData("adopted", "a=two", "theirs=kept")
	c.Equal("the Tenant's label", c.Get(claimRef("legacy")).GetLabels()[tenantLabel], c.Name("t"))

	move = append(move, "--to=capsule")
	c.Contains(c.KubectlFails(append(move, "--timeout=2s")...), "step 4", "has not reported")
	c.Patch(theirs, `{status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}}`, "status")
	c.Kubectl(move...)
	c.Must(c.Absent(ours))
	back := c.Get(theirs)
	c.Equal("pruningOnDelete, adopt and cordoned", []any{back.Field("spec", "pruningOnDelete"), back.Field("spec", "settings", "adopt"), back.Field("spec", "cordoned")},
		[]any{true, true, false})
	c.Equal("marks of the adopted object", trackingMarks(c.Get(claimRef("adopted"))), marks.Set{})
	recent := c.Get(claimRef("recent"))
	c.Equal("created-by and protected-by", []string{recent.GetLabels()[marks.CreatedBy], recent.GetLabels()[marks.ProtectedBy]}, []string{"replications", ""})
	c.Equal("Capsule has its fields again", slices.Contains(recent.Managers(), capsulesManager(c, "0/raw-0")), true)
	c.Equal("UIDs", uids(), before)
}
