package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// waitDiagnosis runs doctor until it ends with a status and says all the parts.
func waitDiagnosis(f *fixture, status int, parts ...string) (said string) {
	f.t.Helper()
	f.Eventually(func() (err error) {
		got := 0
		said, _, err = f.TryKubectl("tenure", "doctor")
		if exit := new(exec.ExitError); errors.As(err, &exit) {
			got = exit.ExitCode()
		}
		for _, part := range parts {
			if !strings.Contains(said, f.Expand(part)) {
				return fmt.Errorf("want %q in:\n%s", f.Expand(part), said)
			}
		}
		return differs("exit status after\n"+said, got, status)
	})
	return said
}

func TestPluginDoctorFindsWhatIsBroken(t *testing.T) {
	f := alone(t)
	waitDiagnosis(f, 0, "Faults: 0. Warnings: 0. Not checked: 0.")
	blind := waitDiagnosis(f.As("${id}-nobody"), 0, "you may not get its APIService")
	f.Equal("a check that was not made passes", strings.Contains(blind, "  ok "), false)

	f.Tenant("shop", "web")
	rights := f.Grant(f.ServiceAccount("${id}-web", "writer"), "${id}-web", allow("get,create,patch", "configmaps"))
	parent := f.Apply(`{apiVersion: capsule.clastix.io/v1beta2, kind: TenantResource, metadata: {name: notes, namespace: "${id}-web"},
  spec: {serviceAccount: {name: writer}, resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}]}]}}`)
	f.WaitReady(parent)
	waitDiagnosis(f, 1, "ServiceAccount ${id}-web/writer may not delete configmaps in ${id}-web", "Fix: Bind the account")
	f.Grant(f.Expand("system:serviceaccount:${id}-web:writer"), rights.Namespace, allow("delete", "configmaps"))
	waitDiagnosis(f, 0)
	f.Delete(parent)
	f.WaitGone(parent)

	f.StopServer()
	f.Delete(refTo("ValidatingAdmissionPolicyBinding", "", "tenure-protection-managed-by"))
	f.Delete(refTo("ValidatingWebhookConfiguration", "", "tenure-serviceaccountreviews"))
	f.Delete(refTo("ValidatingAdmissionPolicyBinding", "", "tenure-rules-pods"))
	f.Delete(refTo("ValidatingWebhookConfiguration", "", "tenure-hostnamereviews"))
	f.Patch(refTo("ValidatingAdmissionPolicy", "", "tenure-protection"), `{spec: {failurePolicy: Ignore}}`)
	f.Patch(refTo("Secret", "tenure-system", "tenure-serving-certificate"), `{data: {tls.crt: ""}}`)
	waitDiagnosis(f, 1, "fault    v1.admission.tenure.dev: does not answer", "Fix: Start the server",
		"fault    serving certificate", "fault    binding tenure-protection-managed-by: missing", "fault    policy tenure-protection: differs",
		"fault    tenure-serviceaccountreviews: missing", "fault    tenure-namespacereviews: has no server", "unknown  accounts of permits",
		"fault    policy tenure-rules-pods: it or its binding is missing", "fault    tenure-hostnamereviews: missing", "fault    tenure-tenantdefaultreviews: has no server")

	permits := refTo("APIService", "", "v1beta2.addons.projectcapsule.dev")
	leftover, err := json.Marshal(f.Get(permits).Field("spec"))
	f.Must(err)
	f.Delete(permits)
	f.StartServer("--enable-permits=false")
	waitDiagnosis(f, 0, "off      "+permits.Name, "Faults: 0. Warnings: 0. Not checked: 0.")
	f.Contains(f.KubectlFails("tenure", "items", "rp/any"), "the cluster does not serve resourcepermits")

	f.Apply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s}, spec: %s}`, permits.Name, leftover))
	waitDiagnosis(f, 1, "kubectl delete apiservice "+permits.Name, "Faults: 1.")
	f.Delete(permits)
}
