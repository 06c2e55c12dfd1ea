package e2e

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/util/proto"
)

// parseMergedOpenAPI reads the cluster's OpenAPI v2 as clients that extract or dry-run applies do.
func (f *fixture) parseMergedOpenAPI(kinds ...schema.GroupVersionKind) {
	f.t.Helper()
	f.Eventually(func() error {
		document, err := f.Client.Discovery().OpenAPISchema()
		if err != nil {
			return err
		}
		models, err := proto.NewOpenAPIData(document)
		if err != nil {
			return err
		}
		parser, err := managedfields.NewGVKParser(models, false)
		for i := 0; err == nil && i < len(kinds); i++ {
			err = differs("a schema for "+kinds[i].String(), parser.Type(kinds[i]) != nil, true)
		}
		return err
	})
}

func TestMergedOpenAPIParsesAndAcceptsWhatWasExported(t *testing.T) {
	f := parallel(t)
	f.parseMergedOpenAPI(
		schema.FromAPIVersionAndKind("capsule.clastix.io/v1beta2", "Tenant"),
		schema.FromAPIVersionAndKind("addons.projectcapsule.dev/v1beta2", "ResourcePermit"),
		schema.FromAPIVersionAndKind("addons.projectcapsule.dev/v1alpha1", "ChangeWindow"),
		schema.FromAPIVersionAndKind("tenure.dev/v1", "PermitRecord"),
	)
	tenant := f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: "${id}", labels: {test: "${id}"}}
spec: {data: [1], rules: [{}], nodeSelector: {pool: a}, owners: [{kind: User, name: a, proxySettings: [{kind: Nodes}]}]}
`)
	f.WaitReady(tenant)
	f.WaitReady(f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}", labels: {test: "${id}"}}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: null}]}]
`))
	// A status that changes in between would be a conflict.
	f.Eventually(func() error {
		exported := f.Kubectl("get", "tenants,globaltenantresources", "-l", "test="+f.ID, "-o", "yaml")
		_, _, err := f.Stdin(exported).TryKubectl("apply", "--dry-run=server", "-f", "-")
		return err
	})
}
