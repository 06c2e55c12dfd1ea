package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOwnerSeesTheirOwnTenantAndNoOther(t *testing.T) {
	f := parallel(t)
	tenant := f.admittingTenant("a", `namespaceOptions: {quota: 3}, resourceQuotas: {items: [{hard: {secrets: 5}}]}, rules: [{}]`)
	f.Tenant("other", "foreign")
	alice := f.As("${id}-alice", admittedGroup)
	alice.WaitMayCreateNamespace("${id}-web")
	alice.Kubectl("create", "namespace", f.Name("web"))
	alice.Kubectl("create", "namespace", f.Name("db"))
	f.WaitCondition(tenant, "Enforced", metav1.ConditionFalse, "not enforced: spec.rules")
	f.Patch(tenant, `{spec: {rules: null}}`)
	f.WaitCondition(tenant, "Enforced", metav1.ConditionTrue)

	prints := func(command, want string) {
		t.Helper()
		f.Eventually(func() error {
			out, _, _ := alice.TryKubectl("tenure", command)
			_, rows, _ := strings.Cut(out, "\n")
			return differs(command, strings.Join(strings.Fields(rows), " "), f.Expand(want))
		})
	}
	prints("tenants", "${id}-a Active 2 3")
	prints("namespaces", "${id}-db ${id}-a ${id}-web ${id}-a")
	f.Eventually(func() error {
		_, _, err := alice.TryKubectl("create", "secret", "generic", "one", "-n", f.Name("web"))
		return err
	})
	prints("quota", "${id}-a namespaceOptions <all> namespaces 2 3 ${id}-a resourceQuotas[0] <all> secrets 1 5")
	f.Contains(alice.KubectlFails("tenure", "tenants", f.Name("other")), "you own no Tenant named")
	f.Contains(alice.KubectlFails("get", "namespaces"), "Forbidden")
	f.Contains(alice.KubectlFails("get", "namespaces", "--field-selector=metadata.name="+f.Name("foreign")), "Forbidden")
	_, stderr, err := f.As("${id}-nobody").TryKubectl("tenure", "tenants")
	f.Must(err)
	f.Contains(stderr, "You own no Tenant")

	_, stderr, err = alice.TryKubectl("delete", "namespace", f.Name("db"), "--timeout=60s")
	f.Must(err)
	f.Equal("errors while waiting", stderr, "")
	f.Must(f.Absent(f.admitted("db")))

	f.Delete(tenant)
	f.WaitGone(refTo("ClusterRole", "", f.Expand("tenure:${id}-a:owner")), refTo("ClusterRoleBinding", "", f.Expand("tenure:${id}-a:owner")))
}
