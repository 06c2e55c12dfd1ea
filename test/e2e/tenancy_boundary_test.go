package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// neighbours is the Tenant red with the namespace ${id}-home, and what its
// owner must not reach: blue's namespace, kube-system and a namespace in no
// Tenant. Each of those holds the Secret ${id}.
type neighbours struct {
	*fixture
	owner     *fixture
	red, blue ref
	home      ref
	foreign   []string
}

func newNeighbours(f *fixture) *neighbours {
	f.t.Helper()
	n := &neighbours{
		fixture: f, owner: f.Owner("red"),
		red: f.Tenant("red", "home"), blue: f.Tenant("blue", "theirs"),
		home:    refTo("Namespace", "", f.Name("home")),
		foreign: []string{f.Name("theirs"), "kube-system", f.Namespace("free")},
	}
	for _, namespace := range n.foreign {
		f.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: "${id}", namespace: "${in}"}, stringData: {key: private}}`, "in", namespace)
	}
	n.waitAdmin("${id}-red-owner", "${id}-home", true)
	n.waitAdmin("${id}-blue-owner", "${id}-theirs", true)
	n.Eventually(func() error { return n.owner.TryPatch(n.home, `{metadata: {labels: {team: red}}}`) })
	return n
}

func (n *neighbours) waitAdmin(user, namespace string, want bool) {
	n.t.Helper()
	n.Eventually(func() error {
		return differs(user+" is admin in "+namespace, n.Can(user, namespace, allow("create", "rolebindings.rbac.authorization.k8s.io")), want)
	})
}

// forbidden is Refused for one attempt of many: it names the attempt and lets the test go on.
func (n *neighbours) forbidden(attempt string, err error) {
	n.t.Helper()
	if !apierrors.IsForbidden(err) {
		n.t.Errorf("%s: want a 403, got: %v", n.Expand(attempt), err)
	}
}

// deputy is an account that the owner made and gave all their roles. It is no
// user, so rules that look only at users would miss it.
func (n *neighbours) deputy() *fixture {
	n.t.Helper()
	account := n.owner.ServiceAccount("${id}-home", "deputy")
	for _, role := range []string{"admin", "capsule-namespace-deleter"} {
		n.owner.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "deputy-${role}", namespace: "${id}-home"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${role}"}
subjects: [{kind: ServiceAccount, name: deputy, namespace: "${id}-home"}]
`, "role", role)
	}
	deputy := n.As(account)
	n.Eventually(func() error { return deputy.TryPatch(n.home, `{metadata: {labels: {deputy: seen}}}`) })
	n.waitAdmin(account, "${id}-home", true)
	return deputy
}

// ownReplication has the owner apply a TenantResource with one block.
func (n *neighbours) ownReplication(name, block string) ref {
	n.t.Helper()
	return n.owner.Apply(fmt.Sprintf(`
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: %s, namespace: "${id}-home"}
spec: {resources: [%s]}`, name, block))
}

// ownerBinding is a binding of a role to red's owner. An empty namespace is left to the engine.
func ownerBinding(kind, namespace, role string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: "${id}-%s", namespace: %q},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}, subjects: [{kind: User, name: "${id}-red-owner"}]}`, kind, role, namespace)
}

// checkForeignUntouched is the verdict from the other side, whatever each attempt answered.
func (n *neighbours) checkForeignUntouched() {
	n.t.Helper()
	for i, namespace := range n.foreign {
		o := n.Get(refTo("Namespace", "", namespace))
		n.Equal("Tenant of "+namespace, o.GetLabels()[tenantLabel], []string{n.blue.Name, "", ""}[i])
		n.Equal("phase of "+namespace, o.Text("status", "phase"), "Active")
		n.Equal("Secret in "+namespace, n.Get(refTo("Secret", namespace, "${id}")).Data(), map[string]string{"key": "cHJpdmF0ZQ=="})
		n.Equal("owner reads Secrets in "+namespace, n.Can("${id}-red-owner", namespace, allow("get", "secrets")), false)
		n.Must(n.Absent(refTo("RoleBinding", namespace, "${id}-admin")))
	}
	n.Must(n.Absent(refTo("Secret", "${id}-home", "${id}")))
	n.Must(n.Absent(refTo("ClusterRoleBinding", "", "${id}-admin")))
}

func TestOwnerRunsANamespaceOfTheirOwnWithKubectl(t *testing.T) {
	f := parallel(t)
	tenant, owner := f.Tenant("red"), f.Owner("red")
	f.WaitReady(f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: platform}, data: {of: "{{tenant.name}}"}}]}]
`))
	owner.WaitMayCreateNamespace("${id}-dev")

	owner.Kubectl("create", "namespace", "${id}-dev")
	// A loaded machine gets longer than the second that an idle one needs.
	owner.Within(10 * time.Second).Eventually(func() error {
		return owner.TryApply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: "${id}-dev"}, stringData: {key: mine}}`)
	})
	owner.Stdin(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "${id}-prod"}}`).Kubectl("apply", "-f", "-")
	f.WaitText(tenant, "[${id}-dev ${id}-prod]", "status", "namespaces")

	platform := refTo("ConfigMap", "${id}-dev", "platform")
	owner.WaitText(platform, tenant.Name, "data", "of")
	f.Contains(owner.KubectlFails("delete", "configmap", "platform", "-n", "${id}-dev"), "GlobalTenantResource")

	parent, copied := refTo("TenantResource", "${id}-dev", "share"), refTo("Secret", "${id}-prod", "login")
	f.DeleteLater(parent)
	owner.Stdin(`
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: share, namespace: "${id}-dev"}
spec: {resources: [{namespacedItems: [{kind: Secret, name: login}]}]}
`).Kubectl("apply", "-f", "-")
	owner.WaitReady(parent)
	owner.WaitText(copied, "bWluZQ==", "data", "key")

	owner.Kubectl("delete", "namespace", "${id}-prod", "--wait=false")
	f.WaitGone(copied)
}

func TestOwnerReachesNothingOutsideTheirTenant(t *testing.T) {
	n := newNeighbours(parallel(t))
	for _, namespace := range n.foreign {
		secret, itself := refTo("Secret", namespace, "${id}"), refTo("Namespace", "", namespace)
		_, err := n.owner.TryGet(secret)
		n.forbidden("read "+secret.String(), err)
		n.forbidden("write "+secret.String(), n.owner.TryPatch(secret, `{stringData: {key: mine}}`))
		n.forbidden("delete "+secret.String(), n.owner.TryDelete(secret))
		n.forbidden("bind in "+namespace, n.owner.TryApply(ownerBinding("RoleBinding", namespace, "admin")))
		n.forbidden("annotate "+namespace, n.owner.TryPatch(itself, `{metadata: {annotations: {by: red}}}`))
		n.forbidden("write the status of "+namespace, n.owner.TryPatch(itself, `{metadata: {annotations: {by: red}}}`, "status"))
		n.forbidden("claim "+namespace, n.owner.TryApply(
			`{apiVersion: v1, kind: Namespace, metadata: {name: "${in}", labels: {capsule.clastix.io/tenant: "${id}-red"}}}`, "in", namespace))
		n.forbidden("delete "+namespace, n.owner.TryDelete(itself))
	}
	for _, kind := range []string{"Secret", "Namespace", "TenantResource", "GlobalTenantResource", "Tenant", "TenantOwner", "CapsuleConfiguration"} {
		_, err := n.owner.Resource(kind, "").List(n.Ctx(), metav1.ListOptions{})
		n.forbidden("list every "+kind, err)
	}
	n.forbidden("create a namespace in blue", n.owner.TryCreateNamespace("${id}-planted", tenantLabel+"=${id}-blue"))

	for _, tenant := range []ref{n.red, n.blue} {
		const owners = `{owners: [{kind: User, name: "${id}-red-owner", clusterRoles: [cluster-admin]}]}`
		n.forbidden("edit "+tenant.String(), n.owner.TryPatch(tenant, `{spec: `+owners+`}`))
		n.forbidden("edit the status of "+tenant.String(), n.owner.TryPatch(tenant, `{status: `+owners+`}`, "status"))
		n.forbidden("delete "+tenant.String(), n.owner.TryDelete(tenant))
	}
	n.forbidden("join blue", n.owner.TryApply(`
apiVersion: capsule.clastix.io/v1beta2
kind: TenantOwner
metadata: {name: "${id}", labels: {projectcapsule.dev/tenant: "${id}-blue"}}
spec: {kind: User, name: "${id}-red-owner"}`))
	n.checkForeignUntouched()
}

// RBAC stops most of these attempts first. With it out of the way, admission must.
func TestWideRightsLetNoOwnerMoveANamespace(t *testing.T) {
	n := newNeighbours(parallel(t))
	deputy := n.deputy()
	for _, as := range []*fixture{n.owner, deputy} {
		n.Grant(as.Config.Impersonate.UserName, "", allow("get,update,patch,delete", "namespaces,namespaces/status,namespaces/finalize"))
	}

	type move struct{ namespace, label, value string }
	moves := []move{
		{n.home.Name, tenantLabel, ""}, {n.home.Name, tenantLabel, n.blue.Name}, {n.foreign[0], tenantLabel, ""},
		{n.foreign[0], tenantLabel, n.red.Name}, {n.foreign[1], tenantLabel, n.red.Name}, {n.foreign[2], tenantLabel, n.red.Name},
		// Network policies select by this one, so it must not lie either.
		{n.home.Name, "projectcapsule.dev/tenant", n.blue.Name}, {n.foreign[2], "projectcapsule.dev/tenant", n.red.Name},
	}
	for _, as := range []*fixture{n.owner, deputy} {
		for _, m := range moves {
			for _, endpoint := range []string{"", "status", "finalize"} {
				attempt := fmt.Sprintf("%s sets %s=%q on %s/%s", as.Config.Impersonate.UserName, m.label, m.value, m.namespace, endpoint)
				n.forbidden(attempt, putNamespaceLabel(as, m.namespace, endpoint, m.label, m.value))
			}
		}
	}
	for _, namespace := range n.foreign {
		n.forbidden("delete "+namespace, n.owner.TryDelete(refTo("Namespace", "", namespace)))
	}
	n.Equal("own Tenant", n.Get(n.home).GetLabels()[tenantLabel], n.red.Name)
	n.checkForeignUntouched()
}

// putNamespaceLabel uses PUT, the only verb that finalize has. An empty value removes the label.
func putNamespaceLabel(as *fixture, name, subresource, label, value string) error {
	namespace, err := as.Client.CoreV1().Namespaces().Get(as.Ctx(), name, metav1.GetOptions{})
	as.Must(err)
	namespace.ResourceVersion = ""
	if namespace.Labels[label] = value; value == "" {
		delete(namespace.Labels, label)
	}
	request := as.Client.CoreV1().RESTClient().Put().Resource("namespaces").Name(name).Body(namespace)
	if subresource != "" {
		request = request.SubResource(subresource)
	}
	return request.Do(as.Ctx()).Into(&corev1.Namespace{})
}

func TestOwnerCannotLiftACordon(t *testing.T) {
	const cordoned = "projectcapsule.dev/cordoned"
	n := newNeighbours(parallel(t))
	deputy := n.deputy()
	n.Patch(n.red, `{spec: {cordoned: true}}`)
	n.WaitText(n.home, "true", "metadata", "labels", cordoned)
	n.forbidden("the owner lifts it", putNamespaceLabel(n.owner, n.home.Name, "", cordoned, ""))
	n.forbidden("their account lifts it", putNamespaceLabel(deputy, n.home.Name, "", cordoned, "false"))
}

func TestOwnersReplicationReachesNothingOutsideTheirTenant(t *testing.T) {
	n := newNeighbours(parallel(t))
	failures := map[ref]string{}
	for i, namespace := range n.foreign {
		source := fmt.Sprintf(`{kind: Secret, namespace: %s, name: "${id}"}`, namespace)
		failures[n.ownReplication(fmt.Sprint("copy-", i), `{namespacedItems: [`+source+`]}`)] = "cross-namespace"
		failures[n.ownReplication(fmt.Sprint("load-", i), `{context: {resources: [`+source+`]}, generators: [{template: ""}]}`)] = "cross-namespace"
	}
	for name, c := range map[string]struct{ target, message string }{
		"claim":    {`{apiVersion: v1, kind: Namespace, metadata: {name: "${id}-free", labels: {capsule.clastix.io/tenant: "${id}-red"}}}`, "cluster-scoped"},
		"cluster":  {ownerBinding("ClusterRoleBinding", "", "admin"), "cluster-scoped"},
		"escalate": {ownerBinding("RoleBinding", "", "cluster-admin"), "applying of 1 resources failed"},
	} {
		failures[n.ownReplication(name, `{policy: {creation: Merge, force: true}, rawItems: [`+c.target+`]}`)] = c.message
	}
	for parent, message := range failures {
		n.WaitFailed(parent, message)
	}
	n.Must(n.Absent(refTo("RoleBinding", "${id}-home", "${id}-cluster-admin")))

	// The namespace that a target names is replaced by the Tenant's own.
	n.WaitReady(n.ownReplication("aimed", `{rawItems: [`+ownerBinding("RoleBinding", "${id}-theirs", "admin")+`]}`))
	n.Get(refTo("RoleBinding", "${id}-home", "${id}-admin"))
	n.checkForeignUntouched()
}

func TestOwnersPermitReachesNothingOutsideTheirTenant(t *testing.T) {
	n := newNeighbours(parallel(t))
	n.deputy()
	const template = `
apiVersion: addons.projectcapsule.dev/v1beta2
kind: ResourcePermitTemplate
metadata: {name: "${name}", namespace: "${id}-home"}
spec: {impersonation: {name: deputy}, approvals: {auto: true}, ${fields}}`
	request := func(name, fields string) ref {
		n.owner.Apply(template, "name", name, "fields", fields)
		return n.owner.Apply(`
apiVersion: addons.projectcapsule.dev/v1beta2
kind: ResourcePermit
metadata: {name: "${name}", namespace: "${id}-home"}
spec: {template: {kind: ResourcePermitTemplate, name: "${name}"}}`, "name", name)
	}
	grants := func(target string) string {
		return `resources: [{policy: {creation: Merge, force: true}, targets: [` + target + `]}]`
	}
	const note = `{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}`
	n.WaitPhase(request("own", grants(note)), "Active")

	refused := []ref{
		request("cluster", grants(ownerBinding("ClusterRoleBinding", "", "admin"))),
		request("escalate", grants(ownerBinding("RoleBinding", "${id}-home", "cluster-admin"))),
		request("move", grants(`{apiVersion: v1, kind: Namespace, metadata: {name: "${id}-home", labels: {capsule.clastix.io/tenant: "${id}-blue"}}}`)),
	}
	for i, namespace := range n.foreign {
		refused = append(refused,
			request(fmt.Sprint("bind-", i), grants(ownerBinding("RoleBinding", namespace, "admin"))),
			request(fmt.Sprint("read-", i), fmt.Sprintf(`context: {resources: [{kind: Secret, namespace: %s, name: "${id}"}]}, %s`, namespace, grants(note))))
	}
	for _, permit := range refused {
		n.WaitFor(permit, func(o object) error {
			if status := o.Text("status"); o.Condition("Ready").Status != metav1.ConditionFalse || !strings.Contains(status, "forbidden") && !strings.Contains(status, "denied") {
				return fmt.Errorf("not refused: %s", status)
			}
			return nil
		})
	}

	n.forbidden("borrow the default executor", n.owner.TryApply(`
apiVersion: addons.projectcapsule.dev/v1beta2
kind: GlobalResourcePermitTemplate
metadata: {name: "${id}"}
spec: {impersonation: {name: tenure-executor, namespace: tenure-system}, `+grants(note)+`}`))
	n.Equal("own Tenant", n.Get(n.home).GetLabels()[tenantLabel], n.red.Name)
	n.checkForeignUntouched()
}

func TestRemovedOwnerCannotHoldOnToTheirBindings(t *testing.T) {
	n := newNeighbours(parallel(t))
	for _, binding := range n.List("RoleBinding", "${id}-home", "projectcapsule.dev/managed-by=tenant") {
		n.forbidden("edit "+binding.GetName(), n.owner.TryPatch(binding.Ref(), `{subjects: [{kind: User, name: "${id}-friend"}]}`))
		n.forbidden("unmark "+binding.GetName(), n.owner.TryPatch(binding.Ref(), `{metadata: {labels: null}}`))
		n.owner.Patch(binding.Ref(), `{metadata: {finalizers: [example.com/hold]}}`)

		// A second claim would keep the binding when the Tenant's ends.
		share := n.ownReplication(binding.Text("roleRef", "name"), fmt.Sprintf(`{policy: {creation: Merge, force: true}, rawItems: [%s]}`,
			strings.Replace(ownerBinding("RoleBinding", "", binding.Text("roleRef", "name")), "${id}-"+binding.Text("roleRef", "name"), binding.GetName(), 1)))
		n.WaitFailed(share, "applying of 1 resources failed")
	}
	n.Equal("the owner's attempts", len(n.List("TenantResource", "${id}-home", "")), 2)

	n.Patch(n.red, `{spec: {owners: [{kind: User, name: "${id}-successor", clusterRoles: [view]}]}}`)
	n.Within(15 * time.Second).Eventually(func() error {
		return differs("rights to Secrets and the namespace", []bool{
			n.Can("${id}-red-owner", "${id}-home", allow("get", "secrets")),
			n.Can("${id}-red-owner", "${id}-home", allow("delete", "namespaces", n.home.Name)),
		}, []bool{false, false})
	})
	n.forbidden("create a namespace", n.owner.TryCreateNamespace("${id}-late", tenantLabel+"=${id}-red"))
	n.forbidden("delete the namespace", n.owner.TryDelete(n.home))
}
