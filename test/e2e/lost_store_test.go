package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/localcluster"
	"github.com/tenure-k8s/tenure/internal/marks"
)

const lostStoreReplication = `
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {a: b}}]}]`

func TestLostStoreLeavesNothingBehindAndDeletesNothingElse(t *testing.T) {
	f := alone(t)
	d, l := newPermitDesk(f), newWindowLab(f)
	f.Tenant("shop", "web")
	replication, copied := f.Apply(lostStoreReplication), refTo("ConfigMap", "${id}-web", "copy")
	f.WaitReady(replication)
	copyUID := f.Get(copied).GetUID()

	adopted := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted, namespace: "${id}"}, data: {theirs: kept}}`)
	permit := d.granted(d.offer("mixed", `defaultDuration: 1h, resources: [
  {targets: [`+permitBinding+`, {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}]},
  {policy: {protect: false}, targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: replaced}}]},
  {policy: {creation: Merge}, targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {ours: lent}}]},
  {policy: {deletion: Orphan}, targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: keepsake}}]}]`), "access")
	overdue := d.granted(d.offer("short", "defaultDuration: 10m", grantsNote), "overdue")
	until, binding := permitTime(f, f.Get(permit), "active", "until"), d.local("RoleBinding", "access")
	vault := refTo("Secret", localcluster.Namespace, "resource-permit-"+string(f.Get(permit).GetUID()))
	receipt := refTo("Secret", localcluster.Namespace, "permit-receipt-"+string(f.Get(permit).GetUID()))
	f.Get(vault)

	app := l.app(l.space("night"), "app", 3)
	window := l.window("night", labOpenNow, labDownscale)
	l.waitReplicas(app, 0)
	l.waitState(window, "Active")
	journal := l.journal(window)

	f.KillServer()
	f.Must(cluster.WipeTenure())
	imitations := []ref{imitateGrant(f, binding, "imitation"), imitateGrant(f, d.local("ConfigMap", "replaced"), "replaced")}
	f.StartSteppedServer(until.Add(-30 * time.Minute))

	t.Log("Grants that are overdue end at once, and the others stay")
	f.WaitGone(d.local("ConfigMap", overdue.Name))
	f.WaitEvent(permit, "GrantsRecovered", until.UTC().Format(time.RFC3339))
	f.WaitGone(vault)

	t.Log("The journal is reported, and no other window captures what it holds")
	f.WaitEvent(journal, "JournalOrphaned", "create ChangeWindow ${id}-night again")
	f.Contains(f.ServerLog(), "Found a journal without its window")
	waitOrphanedJournals(f, 1)
	waitDiagnosis(f, 1, journal.Name)
	f.Grant(f.ServiceAccount("${id}-ops", "other"), "", labRights...)
	for name, account := range map[string]string{"${id}-night": "other", "${id}-renamed": "executor"} {
		stranger := f.Apply(`
apiVersion: addons.projectcapsule.dev/v1alpha1
kind: ChangeWindow
metadata: {name: "${name}"}
spec:
  namespaceSelectors: [{matchLabels: {test: "${id}", window: night}}]
  serviceAccount: {namespace: "${id}-ops", name: "${account}"}
  targets: [{name: apps, apiVersion: apps/v1, kind: Deployment, selector: {matchLabels: {sleeps: "true"}}}]`+labOpenNow+labDownscale,
			"name", name, "account", account)
		f.WaitEvent(stranger, "PrepareFailed", "is held by the orphaned journal")
		f.Delete(stranger)
		f.WaitGone(stranger)
	}
	l.hasReplicas(app, 0)

	t.Log("The manifests take back the copy and the journal")
	f.Tenant("shop")
	f.Apply(lostStoreReplication)
	f.WaitText(replication, "1", "status", "size")
	f.WaitReady(replication)
	f.Equal("UID of the copy", f.Get(copied).GetUID(), copyUID)
	l.window("night", labOpenNow, labDownscale)
	f.WaitEvent(window, "JournalTakenOver", journal.Name)
	l.waitState(window, "Active")
	waitOrphanedJournals(f, 0)

	t.Log("A restart forgets neither")
	f.StartSteppedServer(until.Add(-20 * time.Minute))
	l.hasReplicas(app, 0)
	l.suspend(window, true)
	l.waitReplicas(app, 3)
	l.waitAtRest(window, "Suspended")
	f.Must(f.Absent(journal))
	f.Equal("protection before the end", f.Get(binding).GetLabels()[marks.ProtectedBy], string(marks.Permits))
	d.waitAccess(true)

	t.Log("At its end the permit is cleaned up by its policies")
	f.SetClock(until)
	f.WaitGone(receipt)
	f.Must(f.Absent(binding))
	f.Must(f.Absent(d.local("Secret", "token")))
	f.Equal("data of the adopted object", f.Get(adopted).Field("data"), map[string]any{"theirs": "kept"})
	f.Equal("marks of the orphaned object", f.Get(d.local("ConfigMap", "keepsake")).GetLabels()[marks.CreatedBy], "")
	for _, imitation := range imitations {
		f.Equal("marks of "+imitation.String(), f.Get(imitation).GetLabels()[marks.CreatedBy], string(marks.Permits))
	}
}

// imitateGrant creates an object with all the marks and field managers of another, which it replaces if the name is the same.
func imitateGrant(f *fixture, original ref, name string) ref {
	f.t.Helper()
	o := f.Get(original)
	if name == original.Name {
		f.Delete(original)
	}
	annotations := o.GetAnnotations()
	annotations[marks.Target] = marks.TargetValue(o.GroupVersionKind().GroupKind(), o.GetNamespace(), name)
	o.SetAnnotations(annotations)
	o.SetName(name)
	o.SetUID("")
	o.SetResourceVersion("")
	_, err := f.Resource(original.Kind, original.Namespace).Create(f.Ctx(), o.Unstructured, metav1.CreateOptions{})
	f.Must(err)
	return refTo(original.Kind, original.Namespace, name)
}

func waitOrphanedJournals(f *fixture, want float64) {
	f.t.Helper()
	f.Eventually(func() error {
		got, found := f.Metric("change_window_orphaned_journals")
		return differs("orphaned journals", fmt.Sprint(got, found), fmt.Sprint(want, true))
	})
}
