package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPermitContext(t *testing.T) {
	d := newPermitDesk(parallel(t))
	d.Grant(d.account, "", allow("get", "namespaces"))
	d.Apply(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: source
  namespace: ${id}
  labels: {team: red}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", kept: "yes"}
data: {colour: crimson}`)
	permit := d.request(d.offer("context", `context: {resources: [
  {kind: ConfigMap, name: "{{ from }}", index: named},
  {kind: ConfigMap, selector: {matchLabels: {team: "{{ .who.team }}"}}, index: selected},
  {kind: Namespace, name: "${id}", namespace: ignored, index: home},
  {kind: ConfigMap, apiVersion: "*", selector: {matchLabels: {team: red}}, index: wild},
  {kind: ConfigMap, name: missing, index: nothing}]}`, `resources: [
  {targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: first}, data: {
    named: "{{ toJSON .named }}", home: "{{ toJSON .home }}", colour: "{{ (index .selected 0).data.colour }}"}}]},
  {template: "{apiVersion: v1, kind: ConfigMap, metadata: {name: second}, data: {indexes: '{{ range $i, $_ := .context.resources }}{{ $i }} {{ end }}'}}"}]`),
		"load", "params: {from: source, who: {team: red}}")

	o := d.WaitPhase(permit, "Requested")
	d.Equal("colour", permitTarget(o, "0", "data", "colour"), "crimson")
	d.Equal("namespace", permitTarget(o, "0", "metadata", "namespace"), d.ID)
	d.Equal("indexes", o.Text("status", "request", "resources", "1", "targets", "0", "data", "indexes"), "home named selected wild ")
	loaded := fmt.Sprint(permitTarget(o, "0", "data"))
	d.Contains(loaded, `"kept"`, `"Namespace"`)
	for _, field := range []string{`"status"`, `"uid"`, "resourceVersion", "managedFields", "last-applied"} {
		if strings.Contains(loaded, field) {
			t.Errorf("the context holds %s: %s", field, loaded)
		}
	}
}

func TestPermitThatCannotRenderStaysCreated(t *testing.T) {
	d := newPermitDesk(parallel(t))
	const load, render = "TemplateContextFailed", "TemplateRenderingFailed"
	context := func(reference string) string { return "context: {resources: [" + reference + "]}, " + grantsNote }
	cases := map[string]struct{ spec, params, reason, message string }{
		"unknown-parameter": {context(`{kind: ConfigMap, name: "{{ .absent }}"}`), "{}", load, "absent"},
		"empty-name":        {context(`{kind: ConfigMap, name: "{{ .p }}"}`), `{p: ""}`, load, "name"},
		"path-as-name":      {context(`{kind: ConfigMap, name: "{{ .p }}"}`), `{p: ../secrets/x}`, load, "name"},
		"empty-namespace":   {context(`{kind: ConfigMap, namespace: "{{ .p }}"}`), `{p: ""}`, load, "namespace"},
		"not-the-accounts":  {context(`{kind: Secret, namespace: kube-system}`), "{}", load, "forbidden"},
		"missing-key":       {`resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .absent }}"}}]}]`, "{}", render, "absent"},
		"too-large": {
			`resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: big}, data: {a: "{{ range 12 }}{{ $.p }}{{ end }}"}}]}]`,
			"{p: " + strings.Repeat("x", 50_000) + "}", render, "512 KiB",
		},
	}
	for name, c := range cases {
		d.request(d.offer(name, c.spec), name, "params: "+c.params)
	}
	for name, c := range cases {
		permit := d.local("ResourcePermit", name)
		o := d.WaitFailed(permit, c.message)
		d.Equal(name, o.Text("status", "phase")+" "+o.Condition("Ready").Reason, "Created "+c.reason)
		d.Refused(d.lead.TrySetPhase(permit, "Approved"), apierrors.IsForbidden)
	}
}

func TestPermitRendersAgainUntilItIsFrozen(t *testing.T) {
	d := newPermitDesk(parallel(t))
	template := d.offer("note", `resources: [{targets: [`+permitNote+`]}, {template: "{{ .params.absent }}"}]`)
	permit := d.request(template, "patient", "params: {size: 3}")
	d.Equal("preview", permitTarget(d.WaitFailed(permit, "absent"), "0", "data", "for"), d.Name("dev"))

	d.offer("note", "paramSchema: {type: object, properties: {size: {type: integer, maximum: 2}}}", grantsNote)
	d.WaitFailed(permit, "spec.params.size")

	const fromContext = `resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {v: "{{ (index .source 0).data.v }}"}}]}]`
	d.offer("note", "context: {resources: [{kind: ConfigMap, name: source, index: source, optional: false}]}", fromContext)
	d.WaitFailed(permit, "source")
	source := d.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: source, namespace: "${id}"}, data: {v: reviewed}}`)
	frozen := d.WaitPhase(permit, "Requested")

	d.Patch(source, "{data: {v: changed}}")
	d.WaitReady(d.offer("note", "approvals: {approvers: [{kind: User, name: nobody}]}", grantsView))
	approvePermit(d.lead, permit)
	active := d.WaitPhase(permit, "Active")
	d.Equal("snapshot", active.Field("status", "request", "resources"), frozen.Field("status", "request", "resources"))
	d.Equal("applied", d.Get(d.local("ConfigMap", "copy")).Data(), map[string]string{"v": "reviewed"})
	d.Must(d.Absent(d.local("RoleBinding", "patient")))
}

func TestPermitParametersCannotAddSubjectsOrDocuments(t *testing.T) {
	d := newPermitDesk(parallel(t))
	const head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: grant}\n" +
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}\nsubjects:\n- kind: User\n"
	bare := d.offer("bare", fmt.Sprintf("resources: [{template: %q}]", head+"  name: {{ .params.user }}\n"))
	quoted := d.offer("quoted", fmt.Sprintf("resources: [{template: %q}]", head+"  name: \"{{ .params.user }}\"\n"))
	structured := d.offer("structured", strings.ReplaceAll(grantsView, ".request.username", ".user"))

	for name, c := range map[string]struct {
		template ref
		user     string
	}{
		"subject":  {bare, "a\n- kind: Group\n  name: system:authenticated"},
		"document": {bare, "a\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}"},
		"quotes":   {quoted, "a\"\n- kind: Group\n  name: \"system:authenticated"},
	} {
		params := fmt.Sprintf("params: {user: %q}", c.user)
		o := d.WaitFailed(d.request(c.template, name, params))
		d.Equal(name, o.Text("status", "phase")+" "+o.Condition("Ready").Reason, "Created TemplateRenderingFailed")

		o = d.WaitPhase(d.request(structured, name+"-as-text", params), "Requested")
		d.Equal(name+" in targets", permitTarget(o, "0", "subjects"), []any{map[string]any{"kind": "User", "name": c.user}})
		d.Equal(name+" adds a target", permitTarget(o, "1"), nil)
	}
	d.WaitPhase(d.request(bare, "plain", "params: {user: someone@example.com}"), "Requested")
}

func TestPermitNeverShowsSecretValues(t *testing.T) {
	d := newPermitDesk(parallel(t))
	value := "hunter-" + d.ID
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	d.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: "${id}"}, stringData: {password: "${value}"}}`, "value", value)
	const context = "context: {resources: [{kind: Secret, name: source, index: source}]}"
	const password = "{{ (index .source 0).data.password }}"
	template := d.offer("login", context, `resources: [{targets: [{apiVersion: v1, kind: Secret, metadata: {name: login},
  data: {password: "`+password+`"}, stringData: {pin: "`+value+`"}}]}]`)
	hidden := func(what string, seen any) {
		t.Helper()
		text, err := json.Marshal(seen)
		d.Must(err)
		if strings.Contains(string(text), value) || strings.Contains(string(text), encoded) {
			t.Errorf("%s shows the value: %.2000s", what, text)
		}
	}

	watcher, err := d.dev.Resource("ResourcePermit", d.ID).Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(waitTimeout.Seconds()))})
	d.Must(err)
	defer watcher.Stop()
	permit := d.request(template, "login")
	o := d.dev.WaitPhase(permit, "Requested")
	d.Equal("data", permitTarget(o, "0", "data"), map[string]any{"password": "REDACTED"})
	d.Equal("stringData", permitTarget(o, "0", "stringData"), map[string]any{"pin": "REDACTED"})
	hidden("get", o)
	hidden("list", d.dev.List("ResourcePermit", d.ID, ""))

	const path = "/status/request/resources/0/targets/0/data/password"
	if d.lead.TryPatch(permit, `[{op: test, path: `+path+`, value: "`+encoded+`"}]`, "status") == nil {
		t.Error("a JSON patch confirmed a guess")
	}
	d.lead.Patch(permit, `[{op: replace, path: /status/phase, value: Approved}, {op: copy, from: `+path+`, path: /status/review/message}]`, "status")
	d.Equal("copied by a JSON patch", d.dev.WaitPhase(permit, "Active").Text("status", "review", "message"), "REDACTED")
	d.Equal("applied", d.Get(d.local("Secret", "login")).Data(), map[string]string{"password": encoded, "pin": encoded})
	stored := d.List("Secret", "tenure-system", "tenure.dev/permit="+string(o.GetUID()))
	if len(stored) != 1 || stored[0].Text("immutable") != "true" {
		t.Fatalf("want one immutable Secret with the values, got %d", len(stored))
	}
	d.expire(permit)
	d.WaitGone(permit, stored[0].Ref(), d.local("Secret", "login"))
	for event := range watcher.ResultChan() {
		if hidden("watch", event.Object); event.Type == "DELETED" {
			break
		}
	}

	for name, target := range map[string]string{
		"refused-value": `{apiVersion: v1, kind: Secret, metadata: {name: bad}, type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: "` + password + `"}}`,
		"failed-render": `{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {a: "{{ range (index .source 0).data.password }}{{ end }}"}}`,
		"failed-call":   `{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {a: "{{ fail (index .source 0).data.password }}"}}`,
		"as-a-key":      `{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {a: "{{ index .source (index .source 0).data.password }}"}}`,
		"mistyped":      `{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {a: ["` + password + `"]}}`,
	} {
		failing := d.request(d.offer(name, context, "resources: [{targets: ["+target+"]}]"), name)
		hidden(name, d.WaitFailed(failing))
		hidden("an event", d.Events(failing))
	}
	hidden("an event", d.Events(permit))
	hidden("the log", d.ServerLog())
}

func TestPermitPreflightWaitsForACallersRetry(t *testing.T) {
	d := newPermitDesk(parallel(t))
	role := refTo("ClusterRole", "", d.Name("made"))
	permit := d.request(d.offer("wide", `resources: [
  {targets: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "${id}-made", namespace: dropped}}, `+permitNote+`]},
  {policy: {condition: "false"}, targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}]}]`), "wide")
	failed := d.WaitPhase(permit, "Failed")
	failure := func(o object) string {
		return o.Text("status", "failure", "stage") + " " + o.Text("status", "failure", "retryPhase") + " " + o.Text("status", "failure", "reason")
	}
	d.Equal("failure", failure(failed), "Preflight Requested ResourceDryRunFailed")
	d.Contains(failed.Text("status", "failure", "message"), d.account, "forbidden")
	d.Equal("namespace of a cluster-scoped target", permitTarget(failed, "0", "metadata", "namespace"), nil)

	d.Grant(d.account, "", allow("*", "clusterroles.rbac.authorization.k8s.io", role.Name))
	d.lead.SetPhase(permit, "Retrying")
	requested := d.WaitPhase(permit, "Requested")
	d.Equal("history", permitHistory(requested), []string{"CreatedByUser", "ResourceDryRunFailed", "RetryPermitedByUser", "PendingReview"})
	d.Equal("failure", requested.Field("status", "failure"), nil)
	d.Must(d.Absent(role))
	d.Must(d.Absent(d.local("ConfigMap", "wide")))

	approvePermit(d.lead, permit)
	d.WaitPhase(permit, "Active")
	d.Get(role)
	for _, write := range d.Writes(role) {
		d.Equal("writer", write.User, d.account)
	}
	d.expire(permit)
	d.Must(d.Absent(role))

	ghost := d.request(d.Apply(strings.Replace(permitTemplate("ghost", grantsNote), "granter", "ghost", 1)), "ghost")
	for range 20 {
		d.Equal("failure", failure(d.WaitPhase(ghost, "Failed")), "Preflight Requested ImpersonationFailed")
		d.lead.SetPhase(ghost, "Retrying")
	}
	d.WaitPhase(ghost, "Failed")
	d.Refused(d.lead.TrySetPhase(ghost, "Retrying"), apierrors.IsForbidden, "20")
}
