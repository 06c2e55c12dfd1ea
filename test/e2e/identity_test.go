package e2e

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const redExecutor = "system:serviceaccount:tenure-system:tenure-tenant-${id}-red"

func (f *fixture) waitRedExecutorIsAdmin(suffix string, want bool) {
	f.t.Helper()
	f.Eventually(func() error {
		return differs("executor is admin in "+suffix, f.Can(redExecutor, "${id}-"+suffix, allow("create", "rolebindings.rbac.authorization.k8s.io")), want)
	})
}

// ranAs checks the account in a parent's status, and that it made every request for a target.
func (f *fixture) ranAs(parent object, target ref, namespace, name string) {
	f.t.Helper()
	f.Equal("status.serviceAccount", parent.Text("status", "serviceAccount"), f.Expand(fmt.Sprintf("map[name:%s namespace:%s]", name, namespace)))
	f.Eventually(func() error {
		users := map[string]bool{}
		for _, request := range f.Requests(target) {
			users[request.User] = true
		}
		return differs("users", users, map[string]bool{f.Expand("system:serviceaccount:" + namespace + ":" + name): true})
	})
}

func TestTenantExecutorFollowsItsTenant(t *testing.T) {
	f := parallel(t)
	red := f.Tenant("red", "home", "a")
	f.Tenant("blue", "b")
	account := refTo("ServiceAccount", "tenure-system", "tenure-tenant-${id}-red")
	f.Must(f.Absent(account))

	parent := f.hourlyLocal("home", `resources: [`+noteBlock+`]`)
	f.ranAs(f.WaitReady(parent), noteIn("a"), account.Namespace, account.Name)
	f.Get(account)
	f.waitRedExecutorIsAdmin("a", true)
	for _, namespace := range []string{"${id}-b", "tenure-system", ""} {
		f.Equal("executor reads Secrets in "+namespace, f.Can(redExecutor, namespace, allow("get", "secrets")), false)
	}

	f.relabelNamespace("b", tenantLabel, red.Name)
	f.WaitFor(noteIn("b"))
	f.relabelNamespace("a", tenantLabel, "${id}-blue")
	f.WaitGone(noteIn("a"))
	f.waitRedExecutorIsAdmin("a", false)

	f.Delete(red)
	f.WaitGone(noteIn("home"), noteIn("b"), account)
	f.waitRedExecutorIsAdmin("home", false)
	f.waitRedExecutorIsAdmin("b", false)
}

func TestHeldCleanupKeepsNoAccessToANamespaceThatLeft(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "home", "a")
	parent := f.hourlyLocal("home", `resources: [`+noteBlock+`]`)
	f.WaitReady(parent)
	f.Patch(parent, `{spec: {cordoned: true}}`)
	f.WaitCondition(parent, "Cordoned", metav1.ConditionTrue)

	f.relabelNamespace("a", tenantLabel, "null")
	f.waitRedExecutorIsAdmin("a", false)
	f.Get(noteIn("a"))

	f.Patch(parent, `{spec: {cordoned: false}}`)
	f.WaitGone(noteIn("a"))
	f.waitRedExecutorIsAdmin("a", false)
}

func TestGlobalResourceRunsAsTheDefaultExecutor(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	f.ranAs(f.WaitReady(f.hourlyGlobal(`resources: [`+noteBlock+`]`)), noteIn("a"), "tenure-system", "tenure-executor")
}

func TestDeniedAccountIsRetriedAndNeverReplaced(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	username := f.ServiceAccount("${id}-a", "weak")
	parent := f.hourlyLocal("a", `serviceAccount: {name: weak}, resources: [`+noteBlock+`]`)
	f.ranAs(f.WaitFailed(parent, "applying of 1 resources failed"), noteIn("a"), "${id}-a", "weak")
	f.Must(f.Absent(noteIn("a")))

	// Nothing watches RBAC, so only the backoff can bring each recovery.
	f.Grant(username, "${id}-a", allow("get,create,patch", "configmaps"))
	f.WaitReady(parent)
	f.Patch(parent, `{spec: {resources: []}}`)
	f.Equal("message", f.WaitFailed(parent).Condition("Ready").Message, "pruning of 1 resources failed")
	f.Grant(username, "${id}-a", allow("delete", "configmaps"))
	f.ranAs(f.WaitReady(parent), noteIn("a"), "${id}-a", "weak")
	f.Must(f.Absent(noteIn("a")))
}

func TestAuthorMustBeAllowedToActAsTheAccount(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	const owner, other = "${id}-red-owner", "${id}-other"
	f.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: admins, namespace: "${id}-a"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: User, name: "${id}-red-owner"}]
`)
	f.Eventually(func() error {
		return differs("admin writes TenantResources", f.Can(owner, "${id}-a", allow("create", "tenantresources.capsule.clastix.io")), true)
	})
	for _, resource := range []string{"globaltenantresources", "tenants"} {
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			f.Equal("admin may "+verb+" "+resource, f.Can(owner, "${id}-a", allow(verb, resource+".capsule.clastix.io")), false)
		}
	}
	f.Grant(other, "", allow("*", "tenantresources,globaltenantresources.capsule.clastix.io"))
	author := f.As(other)

	local := hourlyLocalManifest("a", "local", `resources: []`)
	f.Refused(author.TryApply(local), apierrors.IsForbidden, "tenure-tenant-${id}-red", "spec.serviceAccount")
	f.Refused(author.TryApply(hourlyGlobalManifest("${id}", `resources: []`)), apierrors.IsForbidden, "tenure-executor", "spec.serviceAccount")

	parent := f.As(owner).Apply(local)
	author.Patch(parent, `{metadata: {labels: {seen: "yes"}}}`)
	f.Refused(author.TryPatch(parent, `{spec: {cordoned: true}}`), apierrors.IsForbidden, "tenure-tenant-${id}-red")
	f.Refused(author.TryPatch(parent, `{spec: {serviceAccount: {name: strong}}}`), apierrors.IsForbidden, "${id}-a/strong")
	f.Grant(other, "${id}-a", allow("impersonate", "serviceaccounts", "lent"))
	author.Patch(parent, `{spec: {serviceAccount: {name: lent}}}`)
}

func TestServerOptionsChooseTheDefaultAccounts(t *testing.T) {
	f := alone(t)
	f.Tenant("red", "a")
	for _, name := range []string{"local", "global", "named"} {
		f.ServiceAccount("${id}-a", name, allow("*", "configmaps"))
	}
	f.StartServer("--tenant-default-service-account=local",
		"--global-default-service-account=global", "--global-default-service-account-namespace=${id}-a")

	block := func(name string) string {
		return `resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}}]}]`
	}
	for _, c := range []struct{ manifest, target, account string }{
		{hourlyLocalManifest("a", "one", block("one")), "one", "local"},
		{hourlyLocalManifest("a", "two", `serviceAccount: {name: named}, `+block("two")), "two", "named"},
		{hourlyGlobalManifest("${id}-three", block("three")), "three", "global"},
		{hourlyGlobalManifest("${id}-four", `serviceAccount: {name: named, namespace: "${id}-a"}, `+block("four")), "four", "named"},
	} {
		parent := f.Apply(c.manifest)
		f.ranAs(f.WaitReady(parent), refTo("ConfigMap", "${id}-a", c.target), "${id}-a", c.account)
		f.Delete(parent)
		f.WaitGone(parent)
	}
	f.Must(f.Absent(refTo("ServiceAccount", "tenure-system", "tenure-tenant-${id}-red")))
}
