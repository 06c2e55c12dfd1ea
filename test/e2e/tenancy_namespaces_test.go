package e2e

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const admittedGroup = "projectcapsule.dev"

var admissionConfiguration = refTo("CapsuleConfiguration", "", "default")

// admittingTenant makes the Tenant ${id}-suffix for the user ${id}-alice, with further fields of its spec.
func (f *fixture) admittingTenant(suffix, fields string) ref {
	f.t.Helper()
	return f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: "${id}-` + suffix + `"}
spec: {owners: [{kind: User, name: "${id}-alice"}], ` + fields + `}
`)
}

// askForNamespace creates ${id}-suffix, labelled for the Tenant ${id}-tenant unless that is empty.
func (f *fixture) askForNamespace(suffix, tenant string, dryRun ...string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Name(suffix)}}
	if tenant != "" {
		namespace.Labels = map[string]string{tenantLabel: f.Name(tenant)}
	}
	_, err := f.Client.CoreV1().Namespaces().Create(f.Ctx(), namespace, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (f *fixture) admitted(suffix string) ref { return refTo("Namespace", "", f.Name(suffix)) }

func (f *fixture) tenantOfAdmitted(suffix string) string {
	f.t.Helper()
	return f.admin.Get(f.admitted(suffix)).GetLabels()[tenantLabel]
}

func (f *fixture) waitAdmissionRefuses(try func() error, part string) {
	f.t.Helper()
	f.Eventually(func() error { return differs("refused", apierrors.IsForbidden(try()), true) })
	f.Refused(try(), apierrors.IsForbidden, part)
}

func TestNewNamespaceJoinsItsOwnersTenant(t *testing.T) {
	f := parallel(t)
	alice := f.As("${id}-alice", admittedGroup)
	f.Refused(alice.askForNamespace("early", ""), apierrors.IsForbidden, "you own no Tenant")

	f.admittingTenant("a", "")
	generated, err := alice.Client.CoreV1().Namespaces().Create(f.Ctx(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: f.ID + "-"}}, metav1.CreateOptions{})
	f.Must(err)
	f.Equal("labels", generated.Labels, map[string]string{
		tenantLabel: f.Name("a"), "projectcapsule.dev/tenant": f.Name("a"),
		"projectcapsule.dev/name": generated.Name, corev1.LabelMetadataName: generated.Name,
	})
	f.Equal("owners and finalizers", len(generated.OwnerReferences)+len(generated.Finalizers), 0)

	manifest := func(suffix string) string {
		return `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "${id}-` + suffix + `"}}`
	}
	alice.Kubectl("create", "namespace", "${id}-created")
	alice.Stdin(manifest("applied")).Kubectl("apply", "-f", "-")
	// Server-side apply is a patch, which the provisioner role does not allow.
	f.Grant("${id}-alice", "", allow("patch", "namespaces", f.Name("patched")))
	for range 2 {
		alice.Stdin(manifest("patched")).Kubectl("apply", "--server-side", "-f", "-")
	}
	for _, suffix := range []string{"created", "applied", "patched"} {
		f.Equal("Tenant of "+suffix, f.tenantOfAdmitted(suffix), f.Name("a"))
	}

	f.admittingTenant("a-b", "")
	f.Tenant("foreign")
	f.Must(alice.askForNamespace("a-b-web", ""))
	f.Equal("by the longest prefix", f.tenantOfAdmitted("a-b-web"), f.Name("a-b"))
	f.Must(alice.askForNamespace("a-b-db", "a"))
	f.Equal("by label", f.tenantOfAdmitted("a-b-db"), f.Name("a"))
	f.Refused(alice.askForNamespace("unclear", ""), apierrors.IsForbidden, "${id}-a, ${id}-a-b;", tenantLabel)
	f.Refused(alice.askForNamespace("claimed", "foreign"), apierrors.IsForbidden, "not an owner")
}

func TestNamespaceQuotaHoldsUnderConcurrentCreates(t *testing.T) {
	f := parallel(t)
	f.admittingTenant("a", "namespaceOptions: {quota: 3}")
	alice := f.As("${id}-alice", admittedGroup)
	for i := range 4 {
		f.Must(alice.askForNamespace(fmt.Sprint("dry", i), "", metav1.DryRunAll))
	}
	f.Namespace("outside")
	f.Refused(alice.askForNamespace("outside", ""), apierrors.IsAlreadyExists)
	f.Must(alice.askForNamespace("first", ""))

	var group sync.WaitGroup
	var created atomic.Int32
	for i := range 12 {
		group.Go(func() {
			if alice.askForNamespace(fmt.Sprint("n", i), "") == nil {
				created.Add(1)
			}
		})
	}
	group.Wait()
	f.Equal("created", created.Load(), int32(2))
	f.Refused(alice.askForNamespace("more", ""), apierrors.IsForbidden, "quota of 3")
	join := `{metadata: {labels: {` + tenantLabel + `: "${id}-a"}}}`
	f.Refused(f.TryPatch(f.admitted("outside"), join), apierrors.IsForbidden, "quota of 3")

	f.Patch(f.admitted("first"), `{metadata: {labels: {`+tenantLabel+`: null}}}`)
	f.Within(waitTimeout / 3).Eventually(func() error { return f.TryPatch(f.admitted("outside"), join) })
}

func TestTenantLabelsChangeOnlyWithTheRightToTheTenant(t *testing.T) {
	f := parallel(t)
	f.admittingTenant("a", "")
	f.Tenant("b")
	alice, bob := f.As("${id}-alice", admittedGroup), f.As("${id}-bob")
	f.Must(alice.askForNamespace("web", ""))
	web := f.admitted("web")
	for _, name := range []string{"${id}-alice", "${id}-bob"} {
		f.Grant(name, "", allow("create,patch,delete", "namespaces,namespaces/status"), allow("update", "namespaces/finalize"))
	}
	for _, caller := range []*fixture{alice, bob} {
		for _, change := range [][2]string{
			{tenantLabel, "null"}, {tenantLabel, "${id}-b"}, {"projectcapsule.dev/tenant", "${id}-b"},
			{"projectcapsule.dev/name", "other"}, {"projectcapsule.dev/cordoned", `"true"`},
		} {
			patch := `{metadata: {labels: {` + change[0] + `: ` + change[1] + `}}}`
			f.Refused(caller.TryPatch(web, patch), apierrors.IsForbidden, "may update the Tenant", change[0])
			f.Refused(caller.TryPatch(web, patch, "status"), apierrors.IsForbidden, "may update the Tenant", change[0])
		}
		namespace, err := f.Client.CoreV1().Namespaces().Get(f.Ctx(), web.Name, metav1.GetOptions{})
		f.Must(err)
		namespace.Labels, namespace.ResourceVersion = nil, ""
		_, err = caller.Client.CoreV1().Namespaces().Finalize(f.Ctx(), namespace, metav1.UpdateOptions{})
		f.Refused(err, apierrors.IsForbidden, "may update the Tenant")
		caller.Patch(web, `{metadata: {labels: {colour: blue}}}`)
	}
	f.Refused(bob.askForNamespace("planted", "a"), apierrors.IsForbidden, "may update the Tenant")
	f.Must(bob.askForNamespace("free", ""))
	f.Refused(alice.TryDelete(f.admitted("free")), apierrors.IsForbidden, "a Tenant that they own")

	move := `{metadata: {labels: {` + tenantLabel + `: "${id}-b"}}}`
	f.Grant("${id}-alice", "", allow("update", "tenants.capsule.clastix.io"))
	f.Refused(alice.TryPatch(web, move), apierrors.IsForbidden, "an owner cannot")
	f.Grant("${id}-bob", "", allow("update", "tenants.capsule.clastix.io", f.Name("a")))
	f.Refused(bob.TryPatch(web, move), apierrors.IsForbidden, `"${id}-b"`)
	f.Grant("${id}-bob", "", allow("update", "tenants.capsule.clastix.io", f.Name("b")))
	bob.Patch(web, move)

	f.Must(alice.askForNamespace("own", ""))
	f.Must(alice.TryDelete(f.admitted("own")))
}

func TestCordonRefusesUsersWrites(t *testing.T) {
	f := parallel(t)
	tenant := f.admittingTenant("a", "")
	alice := f.As("${id}-alice", admittedGroup)
	f.Must(alice.askForNamespace("web", ""))
	write := func(as *fixture) error {
		_, err := as.Client.CoreV1().ConfigMaps(f.Name("web")).Create(f.Ctx(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c"}}, metav1.CreateOptions{})
		return err
	}
	f.Eventually(func() error { return write(alice) })

	f.Patch(tenant, `{spec: {cordoned: true}}`)
	f.Refused(alice.askForNamespace("more", ""), apierrors.IsForbidden, "is cordoned")
	f.waitAdmissionRefuses(func() error { return write(alice) }, "cordoned")
	f.waitAdmissionRefuses(func() error {
		return alice.TryApply(`
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: "${name}", namespace: "${id}-web"}
spec: {resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]}]}
`, "name", "copies")
	}, "cordoned")
	f.Refused(alice.TryDelete(f.admitted("web")), apierrors.IsForbidden, "cordoned")
	lift := `{metadata: {labels: {projectcapsule.dev/cordoned: null}}}`
	f.Refused(alice.TryPatch(f.admitted("web"), lift), apierrors.IsForbidden, "cordoned")
	f.Refused(f.As("${id}-alice").TryPatch(f.admitted("web"), lift), apierrors.IsForbidden, "may update the Tenant")
	f.Must(write(f))

	f.Patch(tenant, `{spec: {cordoned: false}}`)
	f.Eventually(func() error { return write(alice) })
}

func TestConfigurationDecidesWhoIsAdmittedEvenInAnOutage(t *testing.T) {
	f := alone(t)
	t.Cleanup(func() {
		f.restoreServer()
		f.Patch(admissionConfiguration, `{spec: {administrators: null, ignoreUserWithGroups: null, userNames: null, userGroups: null,
  forceTenantPrefix: false, protectedNamespaceRegex: null}}`)
	})
	crowd := `'x":0} || true || {"\'`
	for i := range 1000 {
		crowd += fmt.Sprintf(", %0120d@example.com", i)
	}
	f.WaitReady(admissionConfiguration)
	f.Patch(admissionConfiguration, `{spec: {administrators: [{kind: User, name: "${id}-root"}], ignoreUserWithGroups: ["${id}-ops"],
  forceTenantPrefix: true, protectedNamespaceRegex: "-system$", userNames: [`+crowd+`, "${id}-zoe"]}}`)
	f.admittingTenant("a", "")
	root, alice := f.As("${id}-root"), f.As("${id}-alice", admittedGroup)
	f.Eventually(func() error { return root.askForNamespace("outside", "") })
	f.Equal("Tenant without a label", f.tenantOfAdmitted("outside"), "")
	f.Must(root.askForNamespace("a-given", "a"))
	f.Refused(root.askForNamespace("lost", "missing"), apierrors.IsForbidden, "does not exist")
	f.Eventually(func() error { return root.TryDelete(f.admitted("a-given")) })
	f.Refused(alice.askForNamespace("web", ""), apierrors.IsForbidden, "forceTenantPrefix", `"${id}-a-"`)
	f.Refused(alice.askForNamespace("a-system", ""), apierrors.IsForbidden, "protectedNamespaceRegex")
	f.Refused(f.As("${id}-zoe").askForNamespace("zoe", ""), apierrors.IsForbidden, "you own no Tenant")

	operator := f.As("${id}-operator", admittedGroup, f.Name("ops"))
	f.Refused(operator.askForNamespace("ignored", ""), apierrors.IsForbidden, "ignoreUserWithGroups")
	f.Grant("${id}-operator", "", allow("create", "namespaces"))
	f.Must(operator.askForNamespace("ignored", ""))
	f.Equal("Tenant of an ignored user's", f.tenantOfAdmitted("ignored"), "")
	f.Grant("${id}-operator", "", allow("*", "namespaces"))

	f.StopServer()
	for _, err := range []error{
		alice.askForNamespace("a-down", ""), root.askForNamespace("down", ""), f.askForNamespace("down", "a"),
		f.TryPatch(f.admitted("outside"), `{metadata: {labels: {`+tenantLabel+`: "${id}-a"}}}`),
	} {
		f.Refused(err, apierrors.IsInternalError, "failed calling webhook")
	}
	f.Must(operator.askForNamespace("operated", ""))
	f.Must(f.askForNamespace("plain", ""))
	f.Patch(f.admitted("plain"), `{metadata: {labels: {colour: blue}}}`)
	f.Must(f.TryDelete(f.admitted("plain")))

	f.Delete(refTo("APIService", "", "v1beta2.capsule.clastix.io"))
	f.StartServer("--enable-replications=false")
	f.WaitGone(refTo("ClusterRoleBinding", "", "tenure-namespace-provisioner"),
		refTo("ValidatingWebhookConfiguration", "", "tenure-namespacereviews"), refTo("ValidatingAdmissionPolicy", "", "tenure-namespacereviews"))
	f.Refused(alice.askForNamespace("a-off", ""), apierrors.IsForbidden, "cannot create")
	f.StartServer()
}
