package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestPermitRequestorCannotHelpThemselves(t *testing.T) {
	d := newPermitDesk(parallel(t))
	template := d.offer("view", "maxDuration: 1h", grantsView)
	d.Refused(createPermit(d.dev, template, d.local("ResourcePermit", "long"), "duration: 61m"), apierrors.IsForbidden, "1h")
	d.Refused(createPermit(d.dev, template, d.local("ResourcePermit", "endless"), "duration: 0s"), apierrors.IsForbidden, "1h")

	permit := d.request(template, "mine", "params: {a: b}", "requestor: {name: somebody, type: System, groups: [leads]}", "requester: {name: somebody}")
	requested := d.dev.WaitPhase(permit, "Requested")
	d.Equal("requestor", requested.Text("spec", "requestor", "name")+" "+requested.Text("spec", "requestor", "type"), d.Name("dev")+" User")
	d.Equal("subject", permitTarget(requested, "0", "subjects", "0", "name"), d.Name("dev"))
	d.Refused(d.dev.TrySetPhase(permit, "Approved"), apierrors.IsForbidden, "resourcepermits/status")

	// Every right on permits is still not enough.
	d.Grant("${id}-dev", "${id}", allow("*", "resourcepermits,resourcepermits/status.addons.projectcapsule.dev"))
	d.Refused(d.dev.TrySetPhase(permit, "Approved"), apierrors.IsForbidden, "allowSelfApproval")
	for _, as := range []*fixture{d.dev, d.lead, d.fixture} {
		d.Refused(as.TrySetPhase(permit, "Active"), apierrors.IsForbidden)
	}
	d.dev.Patch(permit, "{status: {phase: Approved}}")
	const otherRole = `{op: replace, path: /status/request/resources/0/targets/0/roleRef/name, value: admin}`
	d.Refused(d.dev.TryPatch(permit, "["+otherRole+"]", "status"), apierrors.IsForbidden)
	d.Refused(d.lead.TryPatch(permit, "{status: {phase: Approved, request: {duration: 2h}}}", "status"), apierrors.IsForbidden, "1h")
	d.Refused(d.lead.TryPatch(permit, "{status: {phase: Approved, request: {duration: 0s}}}", "status"), apierrors.IsForbidden, "1h")
	d.Equal("phase", d.Get(permit).Text("status", "phase"), "Requested")
	d.Equal("access", d.Can("${id}-dev", "${id}", allow("get", "pods")), false)

	d.lead.Patch(permit, `[{op: replace, path: /status/phase, value: Approved}, `+otherRole+`,
  {op: add, path: /status/review/reviewer, value: {name: somebody, type: System}}]`, "status")
	active := d.dev.WaitPhase(permit, "Active")
	d.Equal("reviewer", active.Text("status", "review", "reviewer", "name"), d.Name("lead"))
	d.Equal("role", d.Get(d.local("RoleBinding", "mine")).Text("roleRef", "name"), "view")
	d.Equal("duration", permitTime(d.fixture, active, "active", "until").Sub(permitTime(d.fixture, active, "active", "from")), time.Hour)

	for _, change := range []string{"params: {a: c}", "template: {name: other}", "duration: 30m"} {
		d.Refused(d.dev.TryPatch(permit, "{spec: {"+change+"}}"), apierrors.IsInvalid, "immutable")
	}
	d.Refused(d.dev.TryPatch(permit, `{status: {active: {until: "2999-01-01T00:00:00Z"}}}`, "status"), apierrors.IsForbidden)
	d.Refused(d.dev.TryPatch(permit, "{metadata: {finalizers: null}}"), apierrors.IsForbidden, "granter")
	d.Equal("finalizers", d.Get(permit).GetFinalizers(), active.GetFinalizers())
}

func TestPermitTemplateAuthorCannotBorrowRights(t *testing.T) {
	d := newPermitDesk(parallel(t))
	d.Grant("${id}-author", "${id}", allow("*", "resourcepermittemplates.addons.projectcapsule.dev"))
	author := d.As("${id}-author")
	d.Refused(author.TryApply(permitTemplate("new", grantsView)), apierrors.IsForbidden, "impersonate", "granter")
	existing := d.offer("existing", grantsView)
	d.Refused(author.TryPatch(existing, "{spec: {approvals: {auto: true}}}"), apierrors.IsForbidden, "impersonate")
	d.Grant("${id}-author", "${id}", allow("impersonate", "serviceaccounts", "granter"))
	d.Eventually(func() error { return author.TryApply(permitTemplate("new", grantsView)) })

	const schema = `{"type": "object"}`
	file := filepath.Join(t.TempDir(), "schema.json")
	d.Must(os.WriteFile(file, []byte(schema), 0o600))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("the server fetched a $ref")
		_, _ = w.Write([]byte(schema))
	}))
	defer server.Close()
	for _, target := range []string{"file://" + file, server.URL} {
		err := author.TryApply(permitTemplate("remote", fmt.Sprintf(`paramSchema: {"$ref": %q}`, target), grantsView))
		d.Refused(err, apierrors.IsInvalid, "spec.paramSchema")
	}
	d.Must(d.Absent(d.local("ResourcePermitTemplate", "remote")))
}
