package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const conditionSkipped = "ConditionNotMet: apply skipped"

// conditionalNote applies a replication of one ConfigMap, whose data and label hold the value.
func conditionalNote(f *fixture, policy, value string) ref {
	f.t.Helper()
	return hourlyReplication(f, `
  resources:
    - policy: {${policy}}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note, labels: {value: "${value}"}}, data: {value: "${value}"}}]
`, "policy", policy, "value", value)
}

func TestFalseConditionClaimsNothing(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "empty", "taken")
	theirs := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${id}-taken"}}`)
	parent := conditionalNote(f, `creation: Merge, condition: "now < timestamp('2000-01-01T00:00:00Z')"`, "one")
	f.WaitReady(parent)
	for _, note := range []ref{theirs, refTo("ConfigMap", "${id}-empty", "note")} {
		status := f.Item(parent, note).Status
		f.Equal("item", []any{status.Status, status.Message, status.LastApply, len(status.Policy)}, []any{"True", conditionSkipped, "", 0})
	}
	f.Delete(parent)
	f.WaitGone(parent)
	f.Equal("writes", len(f.Writes(theirs))+len(f.Writes(refTo("ConfigMap", "${id}-empty", "note"))), 0)
}

func TestFalseConditionHoldsContentButNotPolicy(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	note := refTo("ConfigMap", "${id}-web", "note")
	const once, protectedBy = "condition: object == null", "projectcapsule.dev/protected-by"
	parent := conditionalNote(f, once, "one")
	f.WaitReady(parent)
	created, lastApply := f.Get(note), f.Item(parent, note).Status.LastApply

	f.WaitReady(conditionalNote(f, once+", creation: Merge, force: true", "two"))
	f.Equal("version", f.Get(note).GetResourceVersion(), created.GetResourceVersion())
	status := f.Item(parent, note).Status
	f.Equal("item", []any{status.Message, status.LastApply, status.Created}, []any{conditionSkipped, lastApply, true})

	for _, step := range [][2]string{{"false", ""}, {"true", "resources"}} {
		f.WaitReady(conditionalNote(f, once+", protect: "+step[0], "two"))
		live := f.Get(note)
		f.Equal("protect "+step[0], []string{live.GetLabels()[protectedBy], live.GetLabels()["value"], live.Data()["value"]}, []string{step[1], "one", "one"})
		f.Resync(parent)
		f.Equal("version after another pass", f.Get(note).GetResourceVersion(), live.GetResourceVersion())
	}

	// The condition sees the live object, and the write does not conflict with the creation.
	f.WaitReady(conditionalNote(f, `condition: "object.data.value == 'one'"`, "three"))
	f.Equal("value", f.Get(note).Text("data", "value"), "three")

	f.WaitReady(conditionalNote(f, once+", deletion: Orphan", "four"))
	f.Equal("recorded deletion", f.Item(parent, note).Status.Policy["deletion"], "Orphan")
	f.Delete(parent)
	f.WaitGone(parent)
	f.Equal("orphan's labels", f.Get(note).GetLabels(), withTenantLabels(f.Name("shop"), map[string]string{"value": "three"}))
}

func TestCreationAndForceWaitForATrueCondition(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	note := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${id}-web"}}`)
	f.WaitReady(conditionalNote(f, "creation: Merge, protect: false", "ours"))
	f.Patch(note, `{data: {value: theirs}}`)

	const strict = "creation: Owner, force: true, protect: false, "
	f.WaitReady(conditionalNote(f, strict+"condition: 'false'", "ours"))
	f.Equal("value", f.Get(note).Text("data", "value"), "theirs")
	f.Contains(f.WaitFailed(conditionalNote(f, strict+"condition: 'true'", "ours")).Text("status"), "cannot be adopted")
}

func TestClaimIsHandedOverUnderAFalseCondition(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	note := refTo("ConfigMap", "${id}-web", "note")
	parent := conditionalNote(f, "condition: object == null", "one")
	f.WaitReady(parent)
	uid := f.Get(note).GetUID()
	const moved = `
  resources:
    - rawItems: []
    - policy: {condition: "${condition}"}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {other: two}}]
`
	f.Equal("items", len(f.WaitReady(hourlyReplication(f, moved, "condition", "false")).Items()), 1)
	it, live := f.Item(parent, note), f.Get(note)
	f.Equal("item", []any{it.Origin, it.Status.Created, it.Status.Message}, []any{"1/raw-0", true, conditionSkipped})
	f.Equal("object", []any{live.GetUID(), live.Data()}, []any{uid, map[string]string{"value": "one"}})

	f.WaitReady(hourlyReplication(f, moved, "condition", "true"))
	f.Equal("data", f.Get(note).Data(), map[string]string{"other": "two"})

	f.WaitReady(hourlyReplication(f, moved, "condition", "false"))
	f.Delete(parent)
	f.WaitGone(note)
}

func TestConditionFailuresWriteNothing(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	note := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${id}-web"}, data: {value: hush}}`)
	for _, condition := range []string{"object.data[object.data.value] == 'x'", "timestamp(object.data.value) < now", "object.data.value == 'x' || object.data.value"} {
		parent := conditionalNote(f, "creation: Merge, force: true, condition: "+strconv.Quote(condition), "one")
		status := f.WaitFailed(parent).Text("status")
		f.Contains(status, "ConditionEvaluationFailed: expression could not be evaluated")
		f.Equal("a value of the object in status", strings.Contains(status, "hush"), false)
	}

	f.ServiceAccount("${id}-web", "blind", allow("create,patch,delete", "configmaps"))
	parent := hourlyReplication(f, `
  serviceAccount: {namespace: "${id}-web", name: blind}
  resources:
    - policy: {condition: object == null}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: unread}}]
`)
	f.Contains(f.WaitFailed(parent).Text("status"), "reading condition target: ", "forbidden")
	f.Must(f.Absent(refTo("ConfigMap", "${id}-web", "unread")))
	f.Equal("writes", len(f.Writes(note)), 0)

	for block, want := range map[string]string{
		`generators: [{template: '{{ fail "no tier" }}'}]`:                         "no tier",
		`context: {resources: [{kind: ConfigMap, name: absent, optional: false}]}`: "absent not found",
	} {
		f.WaitFailed(hourlyReplication(f, "\n  resources: [{policy: {condition: 'false'}, "+block+"}]"), want)
	}
}

func TestConditionIsEvaluatedOncePerPass(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	parent := conditionalNote(f, "condition: object != null", "one")
	f.WaitReady(parent)
	// Every evaluation reads the target.
	reads := func() int { return len(f.Requests(refTo("ConfigMap", "${id}-web", "note"))) }
	f.Resync(parent)
	before := reads()
	f.Resync(parent)
	f.Eventually(func() error { return differs("reads in a pass", reads()-before, 1) })
}

// interloper is an admission webhook that holds one of the engine's writes
// while someone else writes, so that the two race the same way in every run.
type interloper struct {
	called atomic.Bool
	next   atomic.Pointer[func()]
}

func (i *interloper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	i.called.Store(true)
	if _, engine := review.Request.UserInfo.Extra["tenure.dev/engine"]; engine {
		if write := i.next.Swap(nil); write != nil {
			(*write)()
		}
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	_ = json.NewEncoder(w).Encode(review) // The held write fails if this does.
}

// applyDuringNextWrite has a manifest applied while the engine's next write of a ConfigMap is in flight.
func (i *interloper) applyDuringNextWrite(f *fixture, manifest string) {
	i.next.Store(new(func() {
		if err := f.TryApply(manifest); err != nil {
			f.t.Error(err)
		}
	}))
}

func startInterloper(f *fixture, namespace string) *interloper {
	f.t.Helper()
	i := &interloper{}
	server := httptest.NewTLSServer(i)
	f.t.Cleanup(server.Close)
	f.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "${id}"}
webhooks:
  - name: interloper.e2e.tenure.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    clientConfig: {url: "${url}", caBundle: "${ca}"}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "${namespace}"}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
`, "url", server.URL, "namespace", namespace,
		"ca", inBase64(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	f.Eventually(func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		if _, err := f.Client.CoreV1().ConfigMaps(namespace).Create(f.Ctx(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			return err
		}
		return differs("webhook called", i.called.Load(), true)
	})
	return i
}

func TestConditionalWriteLosesToAConcurrentWriter(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	other := startInterloper(f, f.Name("web"))
	note := refTo("ConfigMap", "${id}-web", "note")
	theirs := func(value string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${id}-web"}, data: {value: ` + value + `}}`
	}
	const takeover = "creation: Merge, force: true, protect: false, "

	other.applyDuringNextWrite(f, theirs("appeared"))
	parent := conditionalNote(f, takeover+"condition: object == null", "ours")
	f.WaitReady(parent)
	f.Equal("after a race to create", f.Get(note).Text("data", "value"), "appeared")
	f.Equal("item", f.Item(parent, note).Status.Message, conditionSkipped)

	other.applyDuringNextWrite(f, theirs("changed"))
	f.WaitReady(conditionalNote(f, takeover+`condition: "object.data.value == 'appeared'"`, "ours"))
	f.Equal("after a race to update", f.Get(note).Text("data", "value"), "changed")

	// The raw item is written after the context was loaded, and before the condition reads the note.
	other.applyDuringNextWrite(f, theirs("newer"))
	f.WaitReady(hourlyReplication(f, `
  resources:
    - rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: earlier}}]
    - policy: {`+takeover+`condition: "!has(object.data.done)"}
      context: {resources: [{index: old, kind: ConfigMap, name: note}]}
      generators: [{template: ${template}}]
`, "template", configMapTemplate("note", `value: {{ (first $.old).data.value }}`, `done: "yes"`)))
	f.Equal("after a race with the context", f.Get(note).Data(), map[string]string{"value": "newer", "done": "yes"})
}

func TestKeyRotationKeepsEarlierKeys(t *testing.T) {
	for generator, prefix := range map[string]string{"generateAgeKey": "AGE-SECRET-KEY-1", "generateAgePQKey": "AGE-SECRET-KEY-PQ-1"} {
		t.Run(generator, func(t *testing.T) {
			f := parallel(t)
			f.Tenant("shop", "a", "b")
			// A post-quantum recipient is too long to be a Secret's key.
			parent := hourlyReplication(f, `
  resources:
    - policy:
        protect: false
        force: true
        condition: object == null || now - timestamp(object.metadata.annotations.issued) > duration('168h')
      context: {resources: [{index: before, kind: Secret, name: ring}]}
      generators:
        - template: |
            {{- $key := ${generator} }}
            apiVersion: v1
            kind: Secret
            metadata:
              name: ring
              annotations: {issued: "{{ dateInZone "2006-01-02T15:04:05Z" now "UTC" }}"}
            data:
              key-{{ sha256sum $key.Recipient }}: {{ b64enc $key.Identity }}
              {{- range $name, $value := (getResourceByName "ring" $.before).data }}
              {{ $name }}: {{ $value }}
              {{- end }}
`, "generator", generator)
			f.WaitReady(parent)
			ring := refTo("Secret", "${id}-a", "ring")
			first, neighbour := f.Get(ring), f.Get(refTo("Secret", "${id}-b", "ring"))
			f.Resync(parent)
			f.Equal("version within the week", f.Get(ring).GetResourceVersion(), first.GetResourceVersion())

			f.Patch(ring, `{metadata: {annotations: {issued: "2020-01-01T00:00:00Z"}}}`)
			f.WaitFor(ring, func(o object) error { return differs("keys", len(o.Data()), 2) })
			f.Resync(parent)
			rotated := f.Get(ring).Data()
			f.Equal("keys after another pass", len(rotated), 2)
			for name, value := range first.Data() {
				f.Equal("earlier key", rotated[name], value)
				f.Equal("the same key in another namespace", neighbour.Data()[name], "")
			}
			f.Equal("neighbour's version", f.Get(neighbour.Ref()).GetResourceVersion(), neighbour.GetResourceVersion())

			secret, err := f.Client.CoreV1().Secrets(f.Name("a")).Get(f.Ctx(), "ring", metav1.GetOptions{})
			f.Must(err)
			for name, identity := range secret.Data {
				_, err := age.ParseIdentities(strings.NewReader(string(identity)))
				f.Must(err)
				f.Equal(fmt.Sprintf("%s starts with %s", name, prefix), strings.HasPrefix(string(identity), prefix), true)
			}
		})
	}
}
