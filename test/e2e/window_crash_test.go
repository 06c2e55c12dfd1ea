package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
)

// The writes that open a window, and those that close it, in their order.
var (
	openingWrites = []string{"create the journal", "record the attempts", "scale down", "record the starts"}
	closingWrites = []string{"record the close", "scale up", "record the ends", "delete the journal"}
)

// killPoint is a write of one window, and the side of it on which the server dies.
type killPoint struct {
	write string
	after bool
}

// heldWrite is a request that the cluster has received and not yet stored.
type heldWrite struct {
	killPoint
	target     ref
	oldVersion string
	verdict    chan bool
}

// tripwire is a webhook that holds each window at its kill point, so that one
// kill of the server strikes every window at a different one.
type tripwire struct {
	mu    sync.Mutex
	armed map[string]killPoint
	held  []heldWrite
	// executions has the user extra of each window's last patch.
	executions map[string]string
}

func newTripwire(l windowLab, probe ref) *tripwire {
	w := &tripwire{executions: map[string]string{}}
	server := httptest.NewTLSServer(w)
	l.t.Cleanup(server.Close)
	l.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "${id}"}
webhooks:
  - name: journals.e2e.tenure.dev
    objectSelector: {matchLabels: {addons.projectcapsule.dev/journal: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}]
    ${common}
  - name: scales.e2e.tenure.dev
    namespaceSelector: {matchLabels: {test: "${id}"}}
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale], operations: [UPDATE]}]
    ${common}`,
		"common", `clientConfig: {url: "${url}", caBundle: "${ca}"}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30`,
		"url", server.URL, "ca", base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	l.Eventually(func() error {
		l.scale(probe, 1)
		_, called := w.execution(probe.Namespace)
		return differs("the webhook is called", called, true)
	})
	return w
}

func (w *tripwire) execution(window string) (string, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	uid, ok := w.executions[window]
	return uid, ok
}

func (w *tripwire) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(in.Body).Decode(&review); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if verdict := w.hold(review.Request); verdict != nil {
		select {
		case review.Response.Allowed = <-verdict:
		case <-in.Context().Done():
			return
		}
	}
	_ = json.NewEncoder(out).Encode(review)
}

// hold returns nil for a request that may pass.
func (w *tripwire) hold(request *admissionv1.AdmissionRequest) <-chan bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	window, write := nameWrite(request)
	target := refTo("Secret", request.Namespace, request.Name)
	if request.SubResource == "scale" {
		target.Kind = "Deployment"
		w.executions[window] = strings.Join(request.UserInfo.Extra["addons.projectcapsule.dev/execution"], ",")
	}
	point, armed := w.armed[window]
	if !armed || point.write != write {
		return nil
	}
	delete(w.armed, window)
	var old corev1.Secret
	_ = json.Unmarshal(request.OldObject.Raw, &old) // A create has none.
	verdict := make(chan bool, 1)
	w.held = append(w.held, heldWrite{point, target, old.ResourceVersion, verdict})
	return verdict
}

// nameWrite relies on each window having the name of its namespace. What it cannot read, it misnames, and the test then waits in vain.
func nameWrite(request *admissionv1.AdmissionRequest) (window, write string) {
	if request.SubResource == "scale" {
		var scale autoscalingv1.Scale
		if _ = json.Unmarshal(request.Object.Raw, &scale); scale.Spec.Replicas == 0 {
			return request.Namespace, "scale down"
		}
		return request.Namespace, "scale up"
	}
	var secret corev1.Secret
	var journal struct{ Window, Progress, Closed string }
	_ = json.Unmarshal(request.OldObject.Raw, &secret)
	_ = json.Unmarshal(request.Object.Raw, &secret)
	_ = json.Unmarshal(secret.Data["journal.json"], &journal)
	switch {
	case request.Operation == admissionv1.Create:
		write = "create the journal"
	case request.Operation == admissionv1.Delete:
		write = "delete the journal"
	case journal.Progress == "ee":
		write = "record the ends"
	case journal.Closed != "":
		write = "record the close"
	case journal.Progress == "aa":
		write = "record the attempts"
	case journal.Progress == "ss":
		write = "record the starts"
	}
	return journal.Window, write
}

// killAt steps the clock, and kills the server with two windows at each write: one just before it is stored, one just after.
func (w *tripwire) killAt(l windowLab, windows []ref, writes []string, now time.Time) {
	l.t.Helper()
	w.mu.Lock()
	w.armed, w.held = map[string]killPoint{}, nil
	for i, window := range windows {
		w.armed[window.Name] = killPoint{write: writes[i/2], after: i%2 == 1}
	}
	w.mu.Unlock()
	l.SetClock(now)
	var held []heldWrite
	l.Eventually(func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		held = slices.Clone(w.held)
		return differs("kill points not reached", fmt.Sprint(w.armed), "map[]")
	})

	// A stopped server keeps its requests open, and cannot act on their answers.
	text, err := os.ReadFile(filepath.Join(cluster.Dir(), "tenure.pid"))
	l.Must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	l.Must(err)
	l.Must(syscall.Kill(pid, syscall.SIGSTOP))
	defer l.KillServer()
	for _, write := range held {
		if write.verdict <- write.after; write.after {
			l.Eventually(func() error { return write.stored(l) })
		}
	}
}

func (h heldWrite) stored(l windowLab) error {
	if h.write == "delete the journal" {
		return l.Absent(h.target)
	}
	o, err := l.TryGet(h.target)
	if err != nil {
		return err
	}
	if h.target.Kind == "Deployment" {
		return differs(h.write+": scaled to zero", o.Text("spec", "replicas") == "0", h.write == "scale down")
	}
	return differs(h.write+": stored", o.GetResourceVersion() != h.oldVersion, true)
}

func TestWindowLosesNothingWhereverTheServerIsKilled(t *testing.T) {
	l := newWindowLab(alone(t))
	l.StartSteppedServer(january(11, 12, 0))
	var windows []ref
	counts := map[ref]int{}
	for i := range 2 * len(openingWrites) {
		suffix := fmt.Sprint("w", i)
		namespace := l.space(suffix)
		counts[l.app(namespace, "cart", 2+i)], counts[l.app(namespace, "search", 20+i)] = 2+i, 20+i
		windows = append(windows, l.window(suffix, labZurichNights, labDownscale))
	}
	wire := newTripwire(l, l.app(l.Namespace("probe"), "probe", 1))
	// A status update by the cluster would make a held patch stale.
	settle := func() {
		for app := range counts {
			l.WaitFor(app, func(o object) error {
				return differs("observedGeneration", o.Text("status", "observedGeneration"), fmt.Sprint(o.GetGeneration()))
			})
		}
	}
	asleep := func(day int) {
		t.Helper()
		for _, window := range windows {
			l.WaitText(window, january(day, 18, 0).Format(time.RFC3339), "status", "windowStart")
			l.nudge(window)
			l.waitState(window, "Active")
		}
		for app := range counts {
			l.hasReplicas(app, 0)
		}
		settle()
	}
	awake := func() {
		t.Helper()
		for _, window := range windows {
			l.waitAtRest(window, "Finished")
		}
		for app, count := range counts {
			l.hasReplicas(app, count)
		}
		settle()
	}
	settle()

	t.Log("killed while opening, and back in the same night")
	wire.killAt(l, windows, openingWrites, january(11, 18, 0))
	l.StartSteppedServer(january(11, 19, 0))
	asleep(11)
	for _, window := range windows {
		uid, _ := wire.execution(window.Name)
		l.Equal("user extra of the patches", uid, string(l.Get(window).GetUID()))
	}

	t.Log("killed while closing, and back in the same day")
	wire.killAt(l, windows, closingWrites, january(12, 6, 0))
	l.StartSteppedServer(january(12, 7, 0))
	awake()

	t.Log("killed while opening, and down until the window is over")
	wire.killAt(l, windows, openingWrites, january(12, 18, 0))
	l.StartSteppedServer(january(13, 7, 0))
	awake()

	t.Log("killed while closing, and down until the next window is open")
	l.SetClock(january(13, 18, 0))
	asleep(13)
	wire.killAt(l, windows, closingWrites, january(14, 6, 0))
	l.StartSteppedServer(january(14, 19, 0))
	asleep(14)
	l.SetClock(january(15, 6, 0))
	awake()
}
