package e2e

import (
	"os"
	"strings"
)

const standInCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "${plural}.capsule.clastix.io"}
spec:
  group: capsule.clastix.io
  scope: ${scope}
  names: {kind: "${kind}", plural: "${plural}"}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// BesideCapsule restarts the server with replications as tenure.dev/v1, and installs stand-ins for Capsule's CRDs
// of Tenants and replications. No controller runs for those. It is only for tests that run alone, and is undone
// when the test ends. Meanwhile a ref must name the group of a replication, as in "TenantResource.tenure.dev".
func (f *fixture) BesideCapsule() {
	f.t.Helper()
	f.t.Cleanup(func() {
		if !f.servesCapsulesName() {
			f.StartServer("--replications-name=capsule")
		}
		// The name is stored, so the server now runs as it would without the flag.
		serverHasFlags = false
		f.Must(os.RemoveAll(kubectlCache()))
	})
	f.StartServer("--replications-name=tenure")
	// Otherwise the cleanup of each object would restart it.
	serverHasFlags = false
	for kind, scope := range map[string]string{"Tenant": "Cluster", "GlobalTenantResource": "Cluster", "TenantResource": "Namespaced"} {
		plural := strings.ToLower(kind) + "s"
		vars := []string{"kind", kind, "plural", plural, "scope", scope}
		// The policy that refuses such CRDs takes a moment to go.
		f.Eventually(func() error { return f.TryApply(standInCRD, vars...) })
	}
	f.Eventually(func() error {
		list, err := f.Client.Discovery().ServerResourcesForGroupVersion("capsule.clastix.io/v1beta2")
		if err != nil {
			return err
		}
		return differs("resources with their status", len(list.APIResources), 6)
	})
	restMapper.Reset()
	f.Must(os.RemoveAll(kubectlCache()))
}

func (f *fixture) servesCapsulesName() bool {
	service, err := f.TryGet(refTo("APIService", "", "v1beta2.capsule.clastix.io"))
	return err == nil && service.Field("spec", "service") != nil
}
