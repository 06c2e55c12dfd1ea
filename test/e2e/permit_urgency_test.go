package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestPermitExpiryWaitsForNoOtherWork(t *testing.T) {
	// More than the engine has workers for permits.
	const stalledPermits = 20
	d := newPermitDesk(alone(t))
	permit := d.granted(d.offer("view", grantsView), "urgent")
	d.waitAccess(true)

	var arrived, left atomic.Int32
	release := make(chan struct{})
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived.Add(1)
		defer left.Add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	defer webhook.Close()
	defer close(release)
	d.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "${id}"}
webhooks:
  - name: stall.example.com
    clientConfig: {url: "${url}", caBundle: "${ca}"}
    objectSelector: {matchLabels: {stall: "${id}"}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30`,
		"url", webhook.URL, "ca", base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})))

	d.Tenant("shop", "a", "b")
	d.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, labels: {stall: "${id}"}}}]}]`)
	slow := d.offer("slow", `resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .request.name }}", labels: {stall: "${id}"}}}]}]`)
	for i := range stalledPermits {
		d.request(slow, fmt.Sprint("slow-", i))
	}
	d.Eventually(func() error { return differs("most workers are stalled", arrived.Load() > stalledPermits/2, true) })

	d.lead.SetPhase(permit, "Expired")
	d.waitAccess(false)
	d.Equal("stalled requests that ended first", left.Load(), int32(0))
}
