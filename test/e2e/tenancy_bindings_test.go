package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	boundTenantLabel = "projectcapsule.dev/tenant"
	boundCordonLabel = "projectcapsule.dev/cordoned"
)

// boundTenant applies the Tenant ${id}.
func (f *fixture) boundTenant(spec string) ref {
	f.t.Helper()
	return f.Apply(`{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {name: "${id}", labels: {test: "${id}"}}, spec: {` + spec + `}}`)
}

func (f *fixture) boundMember(suffix string, labels ...string) ref {
	f.t.Helper()
	return refTo("Namespace", "", f.Namespace(suffix, append(labels, tenantLabel+"=${id}")...))
}

// waitBound waits until the Tenants' bindings in a namespace grant exactly these, each "role subject".
func (f *fixture) waitBound(namespace ref, want ...string) {
	f.t.Helper()
	f.Eventually(func() error {
		var got []string
		for _, binding := range f.List("RoleBinding", namespace.Name, "projectcapsule.dev/created-by=tenant") {
			subjects, _ := binding.Field("subjects").([]any)
			for i := range subjects {
				name := binding.Text("subjects", fmt.Sprint(i), "namespace") + "/" + binding.Text("subjects", fmt.Sprint(i), "name")
				got = append(got, binding.Text("roleRef", "name")+" "+strings.TrimPrefix(strings.ReplaceAll(name, f.ID+"-", ""), "/"))
			}
		}
		slices.Sort(got)
		return differs("grants in "+namespace.Name, got, want)
	})
}

func boundRole(namespace ref, role string) ref {
	return refTo("RoleBinding", namespace.Name, "tenure:${id}:"+role)
}

func TestBindingsFollowOwnersMembershipAndTenant(t *testing.T) {
	f := parallel(t)
	const ann, bot = `{kind: User, name: "${id}-ann"}`, `{kind: ServiceAccount, name: "system:serviceaccount:ci:bot", clusterRoles: [admin]}`
	const viewers = `additionalRoleBindings: [{clusterRoleName: view, subjects: [{kind: Group, name: audit}, {kind: ServiceAccount, name: local}]}]`
	tenant := f.boundTenant(`owners: [` + ann + `, ` + bot + `], ` + viewers)
	a := f.boundMember("a")
	f.waitBound(a, "admin ann", "admin ci/bot", "capsule-namespace-deleter ann", "view a/local", "view audit")
	f.Eventually(func() error { return differs("access", f.Can("${id}-ann", a.Name, allow("create", "secrets")), true) })
	f.Refused(f.TryDelete(boundRole(a, "admin")), apierrors.IsForbidden, "Tenant ${id}")
	member := f.WaitText(a, "${id}", "metadata", "labels", boundTenantLabel)
	f.Equal("name label", member.GetLabels()["projectcapsule.dev/name"], a.Name)
	f.Equal("owner references and finalizers", len(member.GetOwnerReferences())+len(member.GetFinalizers()), 0)

	f.boundTenant(`owners: [` + bot + `, ` + ann + `]`)
	f.waitBound(a, "admin ann", "admin ci/bot", "capsule-namespace-deleter ann")
	b := f.boundMember("b")
	f.waitBound(b, "admin ann", "admin ci/bot", "capsule-namespace-deleter ann")
	f.Equal("requests for a binding that was only reordered", len(f.Requests(boundRole(a, "admin"))), 1)

	f.boundTenant(`cordoned: true, owners: [` + bot + `]`)
	f.waitBound(a, "admin ci/bot")
	f.Patch(b, `{metadata: {labels: {`+tenantLabel+`: null}}}`)
	f.waitBound(b)
	f.Delete(tenant)
	f.waitBound(a)
	for _, namespace := range []ref{a, b} {
		f.WaitText(namespace, "", "metadata", "labels", boundTenantLabel)
		f.Equal("phase", f.WaitText(namespace, "", "metadata", "labels", boundCordonLabel).Text("status", "phase"), "Active")
	}
}

func TestBindingsGiveWayToTakenNamesAndFinalizers(t *testing.T) {
	f := parallel(t)
	a := f.boundMember("a")
	theirs := f.Get(f.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: "tenure:${id}:edit", namespace: "${id}-a"},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: eve}]}`))
	const owners = `owners: [{kind: User, name: ann, clusterRoles: [edit, view]}]`
	tenant := f.boundTenant(owners)
	f.waitBound(a, "edit ann", "view ann")
	f.WaitReady(tenant)

	f.Patch(boundRole(a, "view"), `{metadata: {finalizers: [e2e.tenure.dev/hold]}}`)
	f.boundTenant(`owners: []`)
	f.waitBound(a)
	f.WaitFailed(tenant, "tenure:${id}:view")
	f.boundTenant(owners)
	f.waitBound(a, "edit ann", "view ann")
	f.Patch(boundRole(a, "view"), `{metadata: {finalizers: null}}`)
	f.WaitReady(tenant)

	f.Delete(tenant)
	f.waitBound(a)
	f.Equal("version of the other binding", f.Get(theirs.Ref()).GetResourceVersion(), theirs.GetResourceVersion())
}

func TestUncordoningKeepsACordonThatWasSetByHand(t *testing.T) {
	f := parallel(t)
	f.boundTenant(`cordoned: false`)
	byHand, plain := f.boundMember("a", boundCordonLabel+"=true"), f.boundMember("b")
	f.boundTenant(`cordoned: true`)
	f.WaitText(plain, "true", "metadata", "labels", boundCordonLabel)
	f.boundTenant(`cordoned: false, owners: [{kind: User, name: ann, clusterRoles: [view]}]`)
	f.WaitText(plain, "", "metadata", "labels", boundCordonLabel)
	f.waitBound(byHand, "view ann")
	// A namespace is synced one change at a time, so after this the uncordoning is over.
	f.boundTenant(`cordoned: false`)
	f.waitBound(byHand)
	f.Equal("label", f.Get(byHand).GetLabels()[boundCordonLabel], "true")
}

func TestTenantOwnersReachStatusBindingsAndTemplates(t *testing.T) {
	f := parallel(t)
	tenant := f.boundTenant(`permissions: {matchOwners: [{matchLabels: {team: "${id}"}}]}`)
	a := f.boundMember("a")
	f.WaitReady(f.Apply(`{apiVersion: capsule.clastix.io/v1beta2, kind: GlobalTenantResource, metadata: {name: "${id}"}, spec: {
  resyncPeriod: 1h, tenantSelector: {matchLabels: {test: "${id}"}}, resources: [{generators: [{template:
    '{apiVersion: v1, kind: ConfigMap, metadata: {name: who}, data: {who: "{{ range $.tenant.rbac }}{{ .Name }};{{ end }}"}}'}]}]}}`))
	const manifest = `{apiVersion: capsule.clastix.io/v1beta2, kind: TenantOwner, metadata: {name: "${id}-${who}", labels: {${key}: "${id}"}},
  spec: {kind: User, name: "${id}-${who}", clusterRoles: [view], aggregate: ${aggregate}}}`
	ann := f.Apply(manifest, "who", "ann", "key", "team", "aggregate", "true")
	bob := f.Apply(manifest, "who", "bob", "key", boundTenantLabel, "aggregate", "false")
	who := refTo("ConfigMap", a.Name, "who")
	f.waitBound(a, "view ann", "view bob")
	f.WaitText(who, "${id}-ann;${id}-bob;", "data", "who")
	f.WaitText(tenant, "${id}-bob", "status", "owners", "1", "name")
	f.WaitText(bob, "[${id}]", "status", "tenants")
	f.WaitReady(ann)
	f.WaitFor(refTo("CapsuleConfiguration", "", "default"), func(o object) error {
		users := o.Text("status", "users")
		return differs("ann, bob and the Tenant are listed", []bool{
			strings.Contains(users, ann.Name), strings.Contains(users, bob.Name), strings.Contains(o.Text("status", "tenants"), f.ID),
		}, []bool{true, false, true})
	})

	f.Patch(ann, `{metadata: {labels: {team: null}}}`)
	f.waitBound(a, "view bob")
	f.WaitText(ann, "", "status", "tenants")
	f.WaitText(who, "${id}-bob;", "data", "who")
	f.Delete(bob)
	f.waitBound(a)
}

func TestCreatedObjectsNameTheirTenant(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	blue := f.Tenant("blue")
	adopted := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted, namespace: "${id}-a"}}`)
	const manifest = `{apiVersion: capsule.clastix.io/v1beta2, kind: GlobalTenantResource, metadata: {name: "${id}-${name}"}, spec: {
  tenantSelector: {matchLabels: {test: "${id}"}}, resources: [{policy: {creation: Merge}, rawItems: [
    {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}},
    {apiVersion: v1, kind: ConfigMap, metadata: {name: made, labels: {projectcapsule.dev/tenant: other, capsule.clastix.io/managed-by: other}}}]}]}}`
	first, made := f.Apply(manifest, "name", "first"), refTo("ConfigMap", "${id}-a", "made")
	f.WaitReady(first)
	names := func(target ref, tenant string) {
		t.Helper()
		o := f.WaitText(target, tenant, "metadata", "labels", boundTenantLabel)
		f.Equal("managed-by", o.GetLabels()["capsule.clastix.io/managed-by"], f.Expand(tenant))
	}
	names(made, "${id}-red")
	names(adopted, "")
	f.Eventually(func() error { return differs("requests", len(f.Requests(made)), 1) })

	// Two claims then own the labels, and neither may conflict with the other.
	second := f.Apply(manifest, "name", "second")
	f.WaitReady(second)
	f.Patch(refTo("Namespace", "", "${id}-a"), `{metadata: {labels: {`+tenantLabel+`: `+blue.Name+`}}}`)
	names(made, blue.Name)
	f.Resync(first)
	f.Resync(second)
	f.WaitReady(first)
	f.WaitReady(second)
}

func TestLostStoreKeepsNamespacesAndDropsFormerOwners(t *testing.T) {
	f := alone(t)
	f.boundTenant(`owners: [{kind: User, name: ann, clusterRoles: [edit]}, {kind: User, name: bob, clusterRoles: [edit, view]}]`)
	a, b := f.boundMember("a"), f.boundMember("b")
	f.waitBound(a, "edit ann", "edit bob", "view bob")
	f.waitBound(b, "edit ann", "edit bob", "view bob")
	f.WaitText(a, "${id}", "metadata", "labels", boundTenantLabel)
	uid := f.Get(boundRole(a, "edit")).GetUID()

	f.Must(cluster.WipeTenure())
	f.StartServer()
	f.WaitText(refTo("CapsuleConfiguration", "", "default"), "[map[kind:Group name:projectcapsule.dev]]", "status", "users")
	f.Patch(b, `{metadata: {labels: {`+tenantLabel+`: null}}}`)
	f.waitBound(b)
	f.waitBound(a, "edit ann", "edit bob", "view bob")
	kept := f.Get(a)
	f.Equal("phase and label", []string{kept.Text("status", "phase"), kept.GetLabels()[boundTenantLabel]}, []string{"Active", f.ID})

	f.boundTenant(`owners: [{kind: User, name: ann, clusterRoles: [edit]}]`)
	f.waitBound(a, "edit ann")
	f.Equal("UID", f.Get(boundRole(a, "edit")).GetUID(), uid)
}

func TestPermitsTargetsNameTheirTenant(t *testing.T) {
	d := newPermitDesk(parallel(t))
	d.boundTenant("")
	home := refTo("Namespace", "", d.ID)
	d.Patch(home, `{metadata: {labels: {`+tenantLabel+`: "${id}"}}}`)
	d.WaitText(home, "${id}", "metadata", "labels", boundTenantLabel)
	d.granted(d.offer("note", grantsNote), "memo")
	labels := d.Get(d.local("ConfigMap", "memo")).GetLabels()
	d.Equal("labels", []string{labels[boundTenantLabel], labels["capsule.clastix.io/managed-by"]}, []string{d.ID, d.ID})
}

func TestAdministratorsAreBoundUntilTheConfigurationGoes(t *testing.T) {
	f := alone(t)
	tenant, a := f.boundTenant(""), f.boundMember("a")
	configuration := refTo("CapsuleConfiguration", "", "default")
	f.WaitReady(configuration)
	t.Cleanup(func() { f.Patch(configuration, `{spec: {administrators: null, userNames: null}}`) })
	f.Patch(configuration, `{spec: {administrators: [{kind: User, name: root}], userNames: [old]}}`)
	f.waitBound(a, "capsule-namespace-deleter root")
	f.WaitText(tenant, "root", "status", "owners", "0", "name")
	f.WaitText(configuration, "old", "status", "users", "1", "name")

	f.Delete(configuration)
	f.waitBound(a)
	f.WaitText(configuration, "[map[kind:Group name:projectcapsule.dev]]", "status", "users")
}
