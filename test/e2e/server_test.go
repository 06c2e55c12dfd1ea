package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
)

var serverAPIService = refTo("APIService", "", "v1beta2.capsule.clastix.io")

func serverCertificate(f *fixture) *corev1.Secret {
	f.t.Helper()
	secret, err := f.Client.CoreV1().Secrets(localcluster.Namespace).Get(f.Ctx(), "tenure-serving-certificate", metav1.GetOptions{})
	f.Must(err)
	return secret
}

func TestServerRegistersItselfAndSaysWhenItIsReady(t *testing.T) {
	f := parallel(t)
	role := f.Get(refTo("ClusterRole", "", "tenure"))
	for _, r := range []ref{
		serverAPIService, refTo("APIService", "", "v1beta2.addons.projectcapsule.dev"), refTo("APIService", "", "v1.admission.tenure.dev"),
		refTo("APIService", "", "v1alpha1.addons.projectcapsule.dev"), refTo("APIService", "", "v1.tenure.dev"),
		refTo("ValidatingAdmissionPolicy", "", "tenure-protection"),
	} {
		f.Equal("owner of "+r.String(), f.Get(r).Text("metadata", "ownerReferences", "0", "uid"), string(role.GetUID()))
	}
	f.Equal("insecureSkipTLSVerify", f.Get(serverAPIService).Text("spec", "insecureSkipTLSVerify"), "")

	config, err := cluster.TenureConfig(f.Ctx())
	f.Must(err)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	f.Must(err)
	checks, err := client.RESTClient().Get().AbsPath("/readyz").Param("verbose", "true").DoRaw(f.Ctx())
	f.Must(err)
	f.Contains(string(checks), "[+]etcd ok", "[+]front-proxy-ca ok", "[+]protection-policy ok", "[+]apiservices-registered ok", "[+]admission-webhooks ok")
}

func TestServerKeepsCertificateAndRegistrationAcrossARestart(t *testing.T) {
	f := alone(t)
	tenant := f.Get(f.Tenant(""))
	certificate, registered := serverCertificate(f), f.Get(serverAPIService)

	f.StopServer()
	f.Equal("APIService while stopped", f.Get(serverAPIService).GetUID(), registered.GetUID())
	// With no files, the authorities come from the cluster, as they do in a pod.
	f.StartServer("--client-ca-file=", "--requestheader-client-ca-file=")

	now := f.Get(serverAPIService)
	f.Equal("version of the certificate's Secret", serverCertificate(f).ResourceVersion, certificate.ResourceVersion)
	f.Equal("CA bundle", now.Text("spec", "caBundle"), registered.Text("spec", "caBundle"))
	f.Equal("Tenant", f.Get(tenant.Ref()).GetUID(), tenant.GetUID())
	if key := "tenure.dev/started-at"; now.GetAnnotations()[key] == registered.GetAnnotations()[key] {
		t.Error("the restart did not prompt a check of the APIService")
	}

	f.Patch(serverAPIService, `{spec: {caBundle: null, insecureSkipTLSVerify: true}}`)
	f.WaitText(serverAPIService, registered.Text("spec", "caBundle"), "spec", "caBundle")
}

func TestKilledSingleReplicaDoesNotWaitForItsOwnLease(t *testing.T) {
	f := alone(t)
	f.StartServer("--lease-duration=1h")
	f.Tenant("before", "first")
	f.KillServer()
	f.StartServer()
	f.WaitReady(f.Tenant("after", "second"))
}

func TestServerUsesASuppliedCertificate(t *testing.T) {
	f := alone(t)
	dir := t.TempDir()
	for name, content := range serverCertificate(f).Data {
		f.Must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	flags := []string{"--tls-cert-file=" + dir + "/tls.crt", "--tls-private-key-file=" + dir + "/tls.key", "--tls-ca-file=" + dir + "/ca.crt"}
	f.Contains(f.ServerRefuses(append(flags, "--namespace=default")...), "must be valid for tenure.default.svc")

	secret := refTo("Secret", localcluster.Namespace, serverCertificate(f).Name)
	f.Delete(secret)
	f.StartServer(flags...)
	f.Must(f.Absent(secret))
}

func TestServerLeavesAGroupVersionToItsCRDs(t *testing.T) {
	f := alone(t)
	f.StopServer()
	f.Delete(serverAPIService)
	f.Delete(refTo("ValidatingAdmissionPolicyBinding", "", "tenure-api-names"))
	f.Eventually(func() error { return f.TryApply(neighbourCRD, neighbour("Widget", "capsule.clastix.io", "v1beta2")...) })
	crd := refTo("CustomResourceDefinition", "", "widgets.capsule.clastix.io")
	f.WaitText(serverAPIService, "true", "metadata", "labels", "kube-aggregator.kubernetes.io/automanaged")

	f.StartServer()
	f.Contains(f.ServerLog(), crd.Name, "--replications-name=tenure")
	clash, _ := f.Metric("tenure_api_clash", `group_version="capsule.clastix.io/v1beta2"`)
	f.Equal("the clash is reported", clash, 1.0)
	_, permit := accountInUse(f)
	f.SetPhase(permit, "Expired")
	f.WaitGone(refTo("ConfigMap", f.ID, "granted"))
	f.Equal("service of the CRDs' APIService", f.Get(serverAPIService).Text("spec", "service"), "")

	f.Delete(crd)
	f.WaitGone(crd)
	f.WaitText(serverAPIService, "tenure", "spec", "service", "name")
	f.StartServer()
}

func TestServerRefusesHalfAGlobalAccount(t *testing.T) {
	f := parallel(t)
	for _, flag := range []string{"--global-default-service-account=a", "--global-default-service-account-namespace=a"} {
		out, err := exec.CommandContext(t.Context(), tenureBinary, flag).CombinedOutput()
		if err == nil {
			t.Errorf("the server accepted %s alone", flag)
		}
		f.Contains(string(out), "--global-default-service-account and --global-default-service-account-namespace must be set together")
	}
}

func TestServerRunsOnAnExternalEtcd(t *testing.T) {
	f := alone(t)
	external := startExternalEtcd(f, cluster, 1)
	etcd, flags := etcdClient(f, external), append(external.Flags(), "--etcd-prefix=/elsewhere")
	stored := func(key string) string {
		found, err := etcd.Get(f.Ctx(), key)
		f.Must(err)
		if len(found.Kvs) == 0 {
			return ""
		}
		return string(found.Kvs[0].Value)
	}

	f.StartServer(flags...)
	f.Tenant("")
	f.Contains(stored("/elsewhere/capsule.clastix.io/tenants/"+f.ID), `"kind":"Tenant"`)
	f.Equal("format version", stored("/elsewhere/format"), "1")

	_, err := etcd.Put(f.Ctx(), "/elsewhere/format", "2")
	f.Must(err)
	f.Contains(f.ServerRefuses(flags...), "format version 2")
}
