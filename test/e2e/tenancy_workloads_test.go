package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

// tryPod creates a Pod in the namespace ${id}-web, in a dry run.
func (f *fixture) tryPod(image, spec string) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}
	f.Must(yaml.Unmarshal([]byte(f.Expand(fmt.Sprintf("{containers: [{name: app, image: %s}], %s}", image, spec))), &pod.Spec))
	return f.Client.CoreV1().Pods(f.Name("web")).Create(f.Ctx(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// waitPod waits until a plain Pod is admitted with this priority class, priority, preemption policy, overhead and node selector.
func (f *fixture) waitPod(want string) {
	f.t.Helper()
	f.Eventually(func() error {
		pod, err := f.tryPod("quay.io/app", "")
		if err != nil {
			return err
		}
		s := pod.Spec
		return differs("the Pod", fmt.Sprintf("%s %d %s %s %v", s.PriorityClassName, *s.Priority, *s.PreemptionPolicy, s.Overhead.Cpu(), s.NodeSelector), f.Expand(want))
	})
}

// It runs alone for the outage, and because a globalDefault PriorityClass reaches every Pod.
func TestRulesForWorkloadsHoldInAnOutageAndCanOnlyWarn(t *testing.T) {
	f := alone(t)
	for _, class := range []string{`metadata: {name: "${id}-global"}, value: 1, globalDefault: true`, `metadata: {name: "${id}-usual"}, value: 7, preemptionPolicy: Never`} {
		f.DeleteLater(f.Apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, ` + class + `}`))
	}
	f.DeleteLater(f.Apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "${id}"}, handler: kata,
  overhead: {podFixed: {cpu: 5m}}, scheduling: {nodeSelector: {kata: here}}}`))
	tenant := f.Tenant("", "web")
	f.Patch(tenant, `{spec: {containerRegistries: {allowed: [quay.io]}, nodeSelector: {pool: oil}, deviceClasses: {allowed: [gpu]},
  priorityClasses: {default: "${id}-usual"}, runtimeClasses: {default: "${id}"}, storageClasses: {matchLabels: {test: "${id}"}},
  podOptions: {additionalMetadata: {labels: {team: oil}}}, ingressOptions: {hostnameCollisionScope: Tenant},
  serviceOptions: {externalIPs: {allowed: [192.0.2.0/24]}, forbiddenLabels: {denied: [public]}}}}`)
	f.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: "${id}-web"}}`)
	f.waitPod("${id}-usual 7 Never 5m map[kata:here pool:oil]")

	in := func(apiVersion, kind, name, spec string) string {
		return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: "${id}-web"}, spec: {%s}}`, apiVersion, kind, name, spec)
	}
	pod := f.Apply(in("v1", "Pod", "app", "containers: [{name: app, image: quay.io/app}]"))
	f.Refused(f.TryPatch(pod, `{spec: {ephemeralContainers: [{name: debug, image: busybox}]}}`, "ephemeralcontainers"), apierrors.IsForbidden, "containerRegistries")
	f.Refused(f.TryPatch(pod, `{metadata: {labels: {team: gas}}}`, "status"), apierrors.IsForbidden, "podOptions")
	f.Patch(pod, `{metadata: {labels: null}}`)
	f.Equal("labels", f.Get(pod).GetLabels(), map[string]string{"team": "oil"})

	service := f.Apply(in("v1", "Service", "app", "ports: [{port: 80}], externalIPs: [192.0.2.1]"))
	f.Refused(f.TryPatch(service, `{spec: {externalIPs: [198.51.100.1]}}`), apierrors.IsForbidden, "192.0.2.0/24")
	f.Refused(f.TryPatch(service, `{metadata: {labels: {public: a}}}`, "status"), apierrors.IsForbidden, "forbiddenLabels")
	release, err := f.Client.Discovery().ServerVersion()
	f.Must(err)
	// Earlier releases of Kubernetes serve no ResourceClaims by default.
	if version.MustParse(release.GitVersion).AtLeast(version.MajorMinor(1, 34)) {
		f.Refused(f.TryApply(in("resource.k8s.io/v1", "ResourceClaim", "fpga", "devices: {requests: [{name: a, exactly: {deviceClassName: fpga}}]}")),
			apierrors.IsForbidden, "allows only gpu")
	}

	claim := in("v1", "PersistentVolumeClaim", "data", `storageClassName: "${id}", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`)
	f.Refused(f.TryApply(claim), apierrors.IsForbidden, "storageClasses")
	f.DeleteLater(f.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "${id}", labels: {test: "${id}"}}, provisioner: example.com/none}`))
	f.Eventually(func() error { return f.TryApply(claim) })

	ingress := func(name string) string {
		return in("networking.k8s.io/v1", "Ingress", name,
			"rules: [{host: example.org, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}}]")
	}
	first := f.Apply(ingress("first"))
	f.Refused(f.TryApply(ingress("second")), apierrors.IsForbidden, "${id}-web/first")
	f.Delete(first)
	f.Apply(ingress("second"))

	f.StopServer()
	const untouched = "${id}-global 1 PreemptLowerPriority 0 map[]"
	f.waitPod(untouched)
	_, err = f.tryPod("evil.io/app", "")
	f.Refused(err, apierrors.IsForbidden, "spec.containerRegistries of the Tenant ${id} allows only quay.io")

	f.StartServer("--tenant-rules-warn-only")
	f.Eventually(func() error {
		_, err := f.tryPod("evil.io/app", "")
		return err
	})
	f.waitPod(untouched)
	f.Contains(strings.Join(f.Warnings(), "\n"), "spec.containerRegistries of the Tenant")
}
