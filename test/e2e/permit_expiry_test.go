package e2e

import (
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const grantsViewAndNote = `resources: [{targets: [` + permitBinding + `, ` + permitNote + `]}]`

func TestPermitExpiresAndIsDeletedByItself(t *testing.T) {
	d := newPermitDesk(parallel(t))
	kept := d.request(d.offer("kept", "keepFor: 1h, approvals: {auto: true}", grantsView), "kept", "duration: 3s")
	brief := d.request(d.offer("brief", "keepFor: 3s, approvals: {auto: true}", grantsView), "brief", "duration: 2s")
	created := time.Now()

	expired := d.WaitPhase(kept, "Expired")
	transitions := permitTransitions(expired)
	last := transitions[len(transitions)-1]
	d.Equal("reason", last.Reason, "ExpiredBySystem")
	if until := permitTime(d.fixture, expired, "active", "until"); last.Timestamp.Before(until) {
		t.Errorf("expired at %s, before %s", last.Timestamp, until)
	}
	d.WaitGone(brief, d.local("RoleBinding", "brief"), d.local("RoleBinding", "kept"))
	if lasted := time.Since(created); lasted < 3*time.Second {
		t.Errorf("the permit was deleted after %s, within its retention", lasted)
	}
	d.waitAccess(false)
}

func TestPermitEndsThoughTheServerWasDown(t *testing.T) {
	d := newPermitDesk(alone(t))
	template := d.offer("view", "keepFor: 1h", grantsView)
	lasting := d.granted(d.offer("note", grantsNote), "lasting")
	bereft := newPermitDesk(newFixture(t))
	accountless := bereft.granted(bereft.offer("view", grantsView), "accountless")
	bereft.waitAccess(true)
	permit := d.request(template, "overdue", "duration: 5s")
	approvePermit(d.lead, permit)
	until := permitTime(d.fixture, waitEntered(d.fixture, permit, "Active"), "active", "until")
	d.KillServer()
	if time.Now().Before(until) {
		d.waitAccess(true)
	}
	// Nothing guards an execution account now.
	bereft.Delete(bereft.local("ServiceAccount", "granter"))
	bereft.Delete(bereft.rights)
	d.Eventually(func() error { return differs("past the deadline", time.Now().After(until), true) })

	d.StartServer()
	d.waitAccess(false)
	d.Equal("history", permitHistory(d.WaitPhase(permit, "Expired"))[3:], []string{"ActivatedBySystem", "ExpiredBySystem"})
	d.WaitGone(d.local("RoleBinding", "overdue"))

	bereft.lead.SetPhase(accountless, "Expired")
	bereft.waitAccess(false)
	bereft.WaitGone(accountless)

	// A permit that is not due keeps its objects, and can still clean them up.
	d.Get(d.local("ConfigMap", "lasting"))
	d.expire(lasting)
	d.Must(d.Absent(d.local("ConfigMap", "lasting")))
}

func TestFailedActivationIsRetriedForAnHour(t *testing.T) {
	d, start := newPermitDesk(alone(t)), time.Now()
	permit := d.request(d.offer("both", grantsViewAndNote), "stuck", "duration: 4h")
	d.WaitPhase(permit, "Requested")
	quota, note := d.refuseConfigMaps(), d.local("ConfigMap", "stuck")
	approvePermit(d.lead, permit)
	d.WaitPhase(permit, "Failed")

	d.StartSteppedServer(start.Add(55 * time.Minute))
	attempts := len(d.Writes(note))
	d.Eventually(func() error { return differs("tried again", len(d.Writes(note)) > attempts+1, true) })

	d.StopServer()
	d.Delete(quota)
	d.StartSteppedServer(start.Add(65 * time.Minute))
	// Permits are being worked on once another one is granted.
	d.granted(d.offer("note", grantsNote), "witness")
	d.Consistently(time.Second, func() error { return d.Absent(note) })
	d.lead.SetPhase(permit, "Retrying")
	d.WaitPhase(permit, "Active")
}

func TestPermitThatFailedHalfwayStillExpires(t *testing.T) {
	d := newPermitDesk(parallel(t))
	template := d.offer("both", "keepFor: 1h", grantsViewAndNote)
	mended, short := d.request(template, "mended", "duration: 1h"), d.request(template, "short", "duration: 4s")
	nothing := d.request(d.offer("note", grantsNote), "nothing", "duration: 1h")
	for _, permit := range []ref{mended, short, nothing} {
		d.WaitPhase(permit, "Requested")
	}
	quota := d.refuseConfigMaps()

	approvePermit(d.lead, short)
	waitEntered(d.fixture, short, "Failed")
	d.Equal("history", permitHistory(d.WaitPhase(short, "Expired"))[3:], []string{"ResourceApplyFailed", "ExpiredBySystem"})
	d.WaitGone(d.local("RoleBinding", "short"))
	d.waitAccess(false)

	approvePermit(d.lead, nothing)
	d.Equal("the clock with nothing applied", d.WaitPhase(nothing, "Failed").Field("status", "active"), nil)

	approvePermit(d.lead, mended)
	failed := d.WaitPhase(mended, "Failed")
	d.Equal("failure", failed.Text("status", "failure", "stage")+" "+failed.Text("status", "failure", "retryPhase"), "Activation Approved")
	d.Contains(failed.Text("status", "failure", "message"), "quota")
	d.waitAccess(true)
	d.lead.SetPhase(mended, "Retrying")
	d.WaitPhase(mended, "Failed")

	d.Delete(quota)
	active := d.WaitPhase(mended, "Active")
	d.Equal("period", active.Field("status", "active"), failed.Field("status", "active"))
	d.Equal("review", active.Field("status", "review"), failed.Field("status", "review"))
	d.Equal("failure", active.Field("status", "failure"), nil)
	d.Equal("history", permitHistory(active)[3:], []string{
		"ResourceApplyFailed", "RetryPermitedByUser", "ResourceApplyFailed", "RetryPermitedBySystem", "RetrySucceeded", "ActivatedBySystem",
	})
	d.Get(d.local("ConfigMap", "mended"))
	d.WaitPhase(nothing, "Active")
}

func TestPermitIsRevokedWithoutItsAccount(t *testing.T) {
	d := newPermitDesk(parallel(t))
	permit, note := d.granted(d.offer("both", grantsViewAndNote), "stranded"), d.local("ConfigMap", "stranded")
	d.waitAccess(true)

	d.Delete(d.rights)
	waitCan(d.fixture, d.account, "${id}", allow("delete", "configmaps"), false)
	d.lead.SetPhase(permit, "Expired")
	d.waitAccess(false)
	d.WaitGone(d.local("RoleBinding", "stranded"))
	d.Equal("type", d.WaitEvent(permit, "RevokedByServer", "RoleBinding").Type, "Warning")

	// The server removes nothing but bindings.
	d.WaitText(permit, "1", "status", "size")
	d.WaitFailed(permit, "ConfigMap", "forbidden")
	d.Get(note)
	d.Grant(d.account, "${id}", allow("*", "configmaps"))
	d.WaitGone(note, permit)
}

func TestPermitEndsWithItsNamespace(t *testing.T) {
	d := newPermitDesk(parallel(t))
	elsewhere := d.Namespace("elsewhere")
	// This right is in the other namespace, and the account does not outlive its own.
	rights := d.Grant(d.account, elsewhere, allow("*", "rolebindings.rbac.authorization.k8s.io"), allow("bind", "clusterroles.rbac.authorization.k8s.io", "view"))
	permit := d.granted(d.offer("far", "keepFor: 1w", `resources: [{targets: [`+permitNote+`,
  {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: far, namespace: "${id}-elsewhere"},
   roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: "${id}-dev"}]}]}]`), "far")
	waitCan(d.fixture, "${id}-dev", elsewhere, allow("get", "pods"), true)

	d.Delete(rights)
	waitCan(d.fixture, d.account, elsewhere, allow("delete", "rolebindings.rbac.authorization.k8s.io"), false)
	d.Delete(refTo("Namespace", "", d.ID))
	d.WaitGone(permit, d.local("ServiceAccount", "granter"), refTo("RoleBinding", elsewhere, "far"))
	waitCan(d.fixture, "${id}-dev", elsewhere, allow("get", "pods"), false)
}

func TestPermitBindingHeldByAFinalizerGrantsNothing(t *testing.T) {
	d := newPermitDesk(parallel(t))
	permit, binding := d.granted(d.offer("view", grantsView), "held"), d.local("RoleBinding", "held")
	d.waitAccess(true)
	d.Patch(binding, "{metadata: {finalizers: [example.com/hold]}}")

	d.lead.SetPhase(permit, "Expired")
	d.waitAccess(false)
	d.Equal("subjects", d.Get(binding).Field("subjects"), nil)
	d.Equal("finalizers", d.WaitFailed(permit, "RoleBinding").GetFinalizers(), []string{"controller.projectcapsule.dev/finalize"})

	d.Patch(binding, "{metadata: {finalizers: null}}")
	d.WaitGone(binding, permit)
}

func TestPermitDeletedWithoutItsFinalizerIsStillCleanedUp(t *testing.T) {
	d := newPermitDesk(parallel(t))
	permit, binding := d.granted(d.offer("view", grantsView), "stripped"), d.local("RoleBinding", "stripped")
	d.Patch(binding, "{metadata: {finalizers: [example.com/hold]}}")
	d.lead.SetPhase(permit, "Expired")
	d.WaitFailed(permit, "RoleBinding")
	d.Delete(permit)
	d.Patch(permit, "{metadata: {finalizers: null}}")
	d.WaitGone(permit)
	d.waitAccess(false)

	// No claim is left to stand in the way of a permit with the same name.
	d.Patch(binding, "{metadata: {finalizers: null}}")
	d.WaitGone(binding)
	d.expire(d.granted(d.local("ResourcePermitTemplate", "view"), "stripped"))
	d.Must(d.Absent(binding))
}

func TestPermitCleansUpByPolicy(t *testing.T) {
	d := newPermitDesk(parallel(t))
	group := func(name, policy string) string {
		return fmt.Sprintf(`{policy: {%s}, targets: [{apiVersion: v1, kind: ConfigMap, data: {permit: "yes"},
  metadata: {name: %s, labels: {projectcapsule.dev/managed-by: me, projectcapsule.dev/created-by: me}}}]}`, policy, name)
	}
	existing := func(name string) ref {
		return d.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "${name}", namespace: "${id}"}, data: {own: "yes"}}`, "name", name)
	}
	adopted := existing("adopted")
	permit := d.request(d.offer("mixed", "resources: ["+group("adopted", "creation: Merge")+", "+group("orphaned", "deletion: Orphan")+", "+
		group("drifted", "protect: false")+", "+group("skipped", "condition: object == null")+"]"), "mixed")
	d.WaitPhase(permit, "Requested")
	skipped := existing("skipped")
	approvePermit(d.lead, permit)
	d.WaitPhase(permit, "Active")
	d.Equal("item", d.Item(permit, skipped).Status.Message, "ConditionNotMet: apply skipped")
	d.Equal("labels of an adopted target", d.Get(adopted).GetLabels(), map[string]string{
		"projectcapsule.dev/managed-by": "resource-permit", "projectcapsule.dev/protected-by": "resource-permit",
		"protection.projectcapsule.dev/resource-permit": "true",
	})

	drifted := d.local("ConfigMap", "drifted")
	d.Delete(drifted)
	d.Patch(permit, "{metadata: {annotations: {example.com/wake: up}}}")
	idle := d.granted(d.offer("idle", "resources: ["+group("never", `condition: "false"`)+"]"), "idle")
	d.Equal("size with every target skipped", d.Get(idle).Text("status", "size"), "1")
	d.Must(d.Absent(drifted))
	existing("drifted")

	d.expire(permit)
	for _, target := range []ref{adopted, skipped, drifted} {
		d.Equal(target.Name, d.Get(target).Data(), map[string]string{"own": "yes"})
	}
	orphaned := d.Get(d.local("ConfigMap", "orphaned"))
	d.Equal("orphaned", orphaned.Data(), map[string]string{"permit": "yes"})
	d.Equal("labels left", len(orphaned.GetLabels())+len(d.Get(adopted).GetLabels()), 0)
}

func TestPermitsShareATargetWithAReplication(t *testing.T) {
	d := newPermitDesk(parallel(t))
	d.Tenant("shop")
	d.Patch(refTo("Namespace", "", d.ID), `{metadata: {labels: {capsule.clastix.io/tenant: "${id}-shop"}}}`)
	replication := d.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources:
    - policy: {protect: true}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {replicated: "yes"}}]`)
	shared := d.local("ConfigMap", "shared")
	d.WaitFor(shared)
	joins := func(creation string) string {
		return `resources: [{policy: {creation: ` + creation + `}, targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {"{{ .request.name }}": "yes"}}]}]`
	}
	d.WaitFailed(d.request(d.offer("local", joins("Merge")), "local"), "is protected by GlobalTenantResource ${id}")
	d.WaitFailed(d.request(d.offerGlobally(joins("Owner")), "owner"), "exists and cannot be adopted")

	template := d.offerGlobally(joins("Merge"))
	long, short := d.granted(template, "long", "duration: 2h"), d.granted(template, "short", "duration: 1h")
	d.Equal("created", d.Item(long, shared).Status.Created, false)
	marks := func() []string {
		o := d.Get(shared)
		return []string{o.GetLabels()["projectcapsule.dev/managed-by"], o.GetLabels()["projectcapsule.dev/protected-by"], o.GetAnnotations()["projectcapsule.dev/active-until"]}
	}
	end := func(permit ref) string { return d.Get(permit).Text("status", "active", "until") }
	d.Equal("marks", marks(), []string{"resources", "resources", end(long)})

	d.expire(long)
	d.Equal("marks without the longer permit", marks(), []string{"resources", "resources", end(short)})
	d.Equal("data", d.Get(shared).Data(), map[string]string{"replicated": "yes", "short": "yes"})
	d.Refused(d.TryDelete(shared), apierrors.IsForbidden)

	d.expire(short)
	d.Equal("marks without permits", marks(), []string{"resources", "resources", ""})
	d.Delete(replication)
	d.WaitGone(shared)

	d.granted(template, "first")
	d.WaitFailed(d.request(d.local("ResourcePermitTemplate", "local"), "second"), "is protected by ResourcePermit", "first")
	d.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}-late"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources:
    - policy: {creation: Merge, protect: true}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {replicated: "yes"}}]`)
	d.WaitText(shared, "yes", "data", "replicated")
	d.Equal("marks with the permit first", marks(), []string{"resource-permit", "resource-permit", ""})
}
