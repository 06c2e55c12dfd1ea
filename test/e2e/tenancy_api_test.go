package e2e

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	delegatedTenant = `
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: "${id}", labels: {test: "${id}"}}
spec: {${spec}}`
	delegatedOwner = `
apiVersion: capsule.clastix.io/v1beta2
kind: TenantOwner
metadata: {name: "${id}", labels: {${labels}}}
spec: {kind: User, name: "${id}-shared", clusterRoles: [${roles}]}`
)

func TestAuthorHandsOutOnlyRolesThatTheyMayBind(t *testing.T) {
	f := parallel(t)
	f.Grant("${id}-author", "", allow("get,create,patch", "tenants,tenantowners,capsuleconfigurations.capsule.clastix.io"),
		allow("bind", "clusterroles.rbac.authorization.k8s.io", "view"))
	// The right in one namespace does not reach a Tenant's future ones.
	f.Grant("${id}-author", f.Namespace("own"), allow("bind", "clusterroles.rbac.authorization.k8s.io"))
	author := f.As("${id}-author")
	refused := func(err error, role string) {
		t.Helper()
		f.Refused(err, apierrors.IsForbidden, `ClusterRole "`+role+`"`, "verb bind")
	}

	refused(author.TryApply(delegatedTenant, "spec", `owners: [{kind: User, name: "${id}-a"}]`), "admin")
	tenant := author.Apply(delegatedTenant, "spec", `owners: [{kind: User, name: "${id}-a", clusterRoles: [view]}]`)
	f.Contains(strings.Join(author.Warnings(), "\n"), f.Name("a"), "needs a group")
	refused(author.TryPatch(tenant, `{"spec": {"additionalRoleBindings": [{"clusterRoleName": "edit", "subjects": [{"kind": "Group", "name": "${id}"}]}]}}`), "edit")

	refused(author.TryApply(delegatedOwner, "labels", "", "roles", "edit"), "edit")
	owner := f.Apply(delegatedOwner, "labels", `team: "${id}"`, "roles", "edit")
	refused(author.TryPatch(owner, `{"metadata": {"labels": {"projectcapsule.dev/tenant": "${id}"}}}`), "edit")
	const selecting = `{"spec": {"permissions": {"matchOwners": [{"matchLabels": {"team": "${id}"}}]}}}`
	refused(author.TryPatch(tenant, selecting), "edit")
	f.Patch(tenant, selecting)
	author.Patch(tenant, `{"spec": {"namespaceOptions": {"quota": 2}}}`)

	configuration := refTo("CapsuleConfiguration", "", "default")
	f.WaitFor(configuration)
	f.Contains(author.KubectlFails("patch", "capsuleconfiguration", "default", "--dry-run=server", "--type=merge",
		"-p", `{"spec": {"administrators": [{"kind": "User", "name": "${id}-author"}]}}`), "capsule-namespace-deleter", "verb bind")
	f.Contains(f.Kubectl("get", "to", f.ID), "SUBJECT", "User/"+f.Name("shared"))
}

func TestSharedOwnerReplicatesButCannotEditTheTenant(t *testing.T) {
	f := parallel(t)
	tenant := f.Tenant("t", "dev")
	// These rights outlast the ownership, so that the refusal below is the server's.
	f.Grant("${id}-shared", "${id}-dev", allow("get,create,patch", "tenantresources.capsule.clastix.io"))
	shared := f.As("${id}-shared")
	const replication = `
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: "${name}", namespace: "${id}-dev"}
spec: {resources: []}`

	owner := f.Apply(delegatedOwner, "labels", "projectcapsule.dev/tenant: "+tenant.Name, "roles", "admin")
	shared.Apply(replication, "name", "first")
	f.Refused(shared.TryPatch(tenant, `{"spec": {"namespaceOptions": {"quota": 9}}}`), apierrors.IsForbidden, "cannot patch")
	f.Refused(shared.TryPatch(owner, `{"spec": {"aggregate": false}}`), apierrors.IsForbidden, "cannot patch")

	f.Patch(owner, `{"spec": {"clusterRoles": ["view"]}}`)
	f.Refused(shared.TryApply(replication, "name", "second"), apierrors.IsForbidden, "not an owner of Tenant "+tenant.Name)
}

func TestOtherConfigurationIsKeptWithWarnings(t *testing.T) {
	f := parallel(t)
	const manifest = `
apiVersion: capsule.clastix.io/v1beta2
kind: CapsuleConfiguration
metadata: {name: "${id}"}
spec: {protectedNamespaceRegex: "${regex}", enableTLSReconciler: true}`
	f.Refused(f.TryApply(manifest, "regex", "("), apierrors.IsInvalid, "spec.protectedNamespaceRegex")
	configuration := f.Apply(manifest, "regex", "^kube-")
	f.Contains(strings.Join(f.Warnings(), "\n"), "only the one named default", "not enforced: spec.enableTLSReconciler")
	f.Equal("the unenforced field", f.Get(configuration).Text("spec", "enableTLSReconciler"), "true")
}
