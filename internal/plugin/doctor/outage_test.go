package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

// The objects have the fields and messages that Kubernetes' controllers, scheduler and kubelet write.
const (
	home       = `{apiVersion: v1, kind: Namespace, metadata: {name: ops}}`
	service    = `{apiVersion: v1, kind: Service, metadata: {name: tenure, namespace: ops}, spec: {type: ClusterIP}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: tenure, namespace: ops}, spec: {replicas: 1}}`
	members    = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: tenure, namespace: ops, uid: set}, spec: {replicas: 3}}`
	boundPlain = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: tenure},
  subjects: [{kind: ServiceAccount, name: tenure, namespace: ops}]}`
	boundByHelm = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: tenure, annotations: {meta.helm.sh/release-name: prod}},
  subjects: [{kind: ServiceAccount, name: tenure, namespace: ops}]}`
	hostPath = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, creationTimestamp: "2027-01-01T00:00:00Z"},
  spec: {persistentVolumeReclaimPolicy: Delete, hostPath: {path: /srv/my data}, claimRef: {namespace: ops, name: data-p, uid: claim},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]}]}}}}`
	denyAll = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: ops}, spec: {podSelector: {}, policyTypes: [Ingress]}}`

	unboundMessage  = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims. preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
	cordonedMessage = "0/2 nodes are available: 2 node(s) were unschedulable. preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
	running         = `state: {running: {startedAt: "2027-01-15T20:00:00Z"}}`
	upgrade         = "helm upgrade prod artifacts/chart --namespace ops --reuse-values"
	lift            = "kubectl delete validatingwebhookconfiguration tenure-changewindowreviews"
)

func pod(name, node, status string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod,
  metadata: {name: %[1]s, uid: %[1]s, namespace: ops, labels: {app.kubernetes.io/name: tenure, app.kubernetes.io/component: server}},
  spec: {nodeName: %[2]q, securityContext: {runAsUser: 1000, fsGroup: 2000}, volumes: [{name: data, persistentVolumeClaim: {claimName: data-%[1]s}}],
    containers: [{name: proxy}, {name: tenure, image: "tenure:v0.1.0", resources: {limits: {memory: 2Gi}},
      ports: [{name: https, containerPort: 8443}, {name: peer, containerPort: 2380}, {name: member, containerPort: 2381}]}]},
  status: {%[3]s}}`, name, node, status)
}

func pending(name, message string) string {
	return pod(name, "", fmt.Sprintf(`phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: %q}]`, message))
}

func placed(name, ready, container string) string {
	return pod(name, "b", fmt.Sprintf(`phase: Running, conditions: [{type: Ready, status: %q, lastTransitionTime: "2027-01-15T20:00:00Z"}],
    containerStatuses: [{name: proxy, state: {running: {}}}, {name: tenure, %s}]`, ready, container))
}

func waiting(name, reason, message string) string {
	return placed(name, "False", fmt.Sprintf(`state: {waiting: {reason: %s, message: %q}}`, reason, message))
}

func crashing(reason, log string) string {
	return placed("p", "False", fmt.Sprintf(`restartCount: 4, state: {waiting: {reason: CrashLoopBackOff, message: back-off 1m20s restarting failed container}},
    lastState: {terminated: {exitCode: 1, reason: %s, message: %q}}`, reason, "I0115 an earlier line: permission denied\n"+log+"\n"))
}

func claim(pod, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-%s, uid: claim, namespace: ops},
  spec: {resources: {requests: {storage: 8Gi}}, %s}}`, pod, spec)
}

func class(name, mode string) string {
	return fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: csi.example.com, volumeBindingMode: %s}`, name, mode)
}

func node(name, ready string, cordoned bool) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {unschedulable: %t}, status: {conditions: [{type: Ready, status: %q}]}}`, name, cordoned, ready)
}

func event(uid, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ops}, type: Warning, involvedObject: {uid: %s}, reason: %s, message: %q}`, uid, reason, message)
}

func freezes(policy string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: tenure-changewindowreviews},
  webhooks: [{name: a, failurePolicy: ` + policy + `}]}`
}

// installed adds what surrounds the objects of one replica that Helm has installed.
func installed(objects ...string) []string {
	return append(objects, boundByHelm, home, service, deployment)
}

func withMembers(objects ...string) []string {
	return append(objects, boundByHelm, home, service, members)
}

// examOf sees a server whose APIService has the complaint, or that has never started if there is none.
func examOf(t *testing.T, complaint string, manifests []string) *exam {
	var objects []runtime.Object
	for _, manifest := range manifests {
		// The decoder takes a leading brace for JSON.
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte("---\n"+manifest), nil, nil)
		if err != nil {
			t.Fatalf("%v in %s", err, manifest)
		}
		objects = append(objects, object)
	}
	e := &exam{Cluster: &cli.Cluster{Kube: fake.NewSimpleClientset(objects...)}, now: time.Date(2027, 1, 15, 21, 0, 0, 0, time.UTC)}
	if reason, message, found := strings.Cut(complaint, ": "); found {
		// The API of replications is Capsule's.
		e.uses = map[api]use{reviews: enabled, replications: disabled, windows: enabled}
		e.registration = &apiregistrationv1.APIService{
			Spec: apiregistrationv1.APIServiceSpec{Service: &apiregistrationv1.ServiceReference{Namespace: "ops", Name: "tenure"}},
			Status: apiregistrationv1.APIServiceStatus{Conditions: []apiregistrationv1.APIServiceCondition{
				{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionFalse, Reason: reason, Message: message},
			}},
		}
	}
	return e
}

type outage struct {
	complaint string
	objects   []string
	// says has a part of each finding's message.
	says, commands []string
}

func checkOutages(t *testing.T, cases map[string]outage) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			e := examOf(t, c.complaint, c.objects)
			e.checkOutage(t.Context())
			var commands []string
			for i, f := range e.Findings {
				if commands = append(commands, f.Commands...); len(e.Findings) == len(c.says) && !strings.Contains(f.Message, c.says[i]) {
					t.Errorf("want %q in %q", c.says[i], f.Message)
				}
			}
			if len(e.Findings) != len(c.says) {
				t.Errorf("want %q, got %+v", c.says, e.Findings)
			}
			if diff := cmp.Diff(c.commands, commands); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestOutageOverAVolume(t *testing.T) {
	const denied = "Error: start the embedded store in /var/lib/tenure (--data-dir): open /var/lib/tenure/lock: permission denied"
	unbound, bound := pending("p", unboundMessage), claim("p", "volumeName: disk")
	checkOutages(t, map[string]outage{
		"no StorageClass": {"", installed(unbound, claim("p", "")),
			[]string{"names no StorageClass"}, []string{`kubectl -n ops patch pvc data-p -p '{"spec":{"storageClassName":"'"${CLASS:?}"'"}}'`}},
		"no default StorageClass": {"", installed(unbound, claim("p", ""), class("gp2", "Immediate")),
			[]string{"names no StorageClass"}, []string{`kubectl -n ops patch pvc data-p -p '{"spec":{"storageClassName":"gp2"}}'`}},
		"a misspelt StorageClass": {"", installed(unbound, claim("p", "storageClassName: gp"), class("gp2", "Immediate")),
			[]string{`no StorageClass "gp"`}, []string{
				`[ "$(kubectl -n ops get pvc data-p -o jsonpath='{.status.phase}')" = Pending ] && kubectl -n ops delete pvc data-p`, upgrade + " --set persistence.storageClass=gp2"}},
		"a failing provisioner": {"", installed(unbound, claim("p", "storageClassName: gp2"), class("gp2", "Immediate"), event("claim", "ProvisioningFailed", "quota\nexceeded")),
			[]string{"gp2: quota exceeded"}, []string{"kubectl -n ops describe pvc data-p"}},
		"a claim that waits for the pod": {"", installed(pending("p", "0/1 nodes are available: 1 Insufficient cpu."), claim("p", "storageClassName: gp2"), class("gp2", "WaitForFirstConsumer")),
			[]string{"is Pending: 0/1 nodes are available: 1 Insufficient cpu."}, []string{"kubectl -n ops describe pod p"}},
		"a bound claim whose class has gone": {"", installed(pending("p", "volume node affinity conflict"), claim("p", "storageClassName: old, volumeName: disk")),
			[]string{"affinity conflict"}, []string{"kubectl -n ops describe pod p"}},
		"a deleted claim": {"", installed(pending("p", `persistentvolumeclaim "data-p" not found`)), []string{"missing"}, []string{upgrade}},
		"a volume held elsewhere": {"", installed(waiting("p", "ContainerCreating", ""), event("p", "FailedAttachVolume", `Multi-Attach error for volume "disk"`)),
			[]string{"Multi-Attach"}, []string{"kubectl -n ops describe pod p"}},
		"an unwritable hostPath": {"", installed(crashing("Error", denied), bound, hostPath), []string{"cannot write to its volume: " + denied}, []string{
			"kubectl -n kube-system debug node/b --attach --profile=general --image=busybox -- chown -R 1000:2000 '/host/srv/my data'", "kubectl -n ops delete pod p"}},
		"a hostPath that is the node's own": {"", installed(crashing("Error", denied), bound, strings.Replace(hostPath, "/srv/my data", "/var/lib/", 1)),
			[]string{"cannot write"}, []string{"kubectl describe pv disk", "kubectl -n ops delete pod p"}},
		"a full volume": {"", installed(crashing("Error", "Error: write /var/lib/tenure/endpoint: no space left on device"), bound),
			[]string{"full volume"}, []string{`kubectl -n ops patch pvc data-p -p '{"spec":{"resources":{"requests":{"storage":"16Gi"}}}}'`}},
	})
}

func TestOutageOverAPod(t *testing.T) {
	const backOff = `Back-off pulling image "tenure:v0.1.0": ErrImagePull: pull access denied`
	drained, bound := pending("p", cordonedMessage), claim("p", "volumeName: disk")
	checkOutages(t, map[string]outage{
		"the volume's node is drained": {"", installed(drained, bound, hostPath, node("a", "True", true), node("b", "True", true), freezes("Fail")),
			[]string{"were unschedulable", "until the server answers"}, []string{"kubectl uncordon b", lift}},
		"another node is drained": {"", installed(drained, bound, hostPath, node("a", "True", true), node("b", "True", false), freezes("Ignore")),
			[]string{"is Pending"}, []string{"kubectl -n ops describe pod p"}},
		"a dead node": {"", installed(placed("p", "False", running), node("b", "Unknown", false)),
			[]string{"has stopped reporting"}, []string{"kubectl taint node b node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"}},
		"an image": {"", installed(waiting("p", "ImagePullBackOff", backOff), pod("old", "b", "phase: Failed, reason: Evicted")),
			[]string{"pull access denied"}, []string{upgrade + ` --set image.repository="${IMAGE:?}" --set-string image.tag="${TAG:?}"`}},
		"an image, without Helm": {"", []string{boundPlain, home, service, deployment, waiting("p", "InvalidImageName", "")},
			[]string{"InvalidImageName"}, []string{`kubectl -n ops set image deployment/tenure tenure="${IMAGE:?}:${TAG:?}"`}},
		"too little memory": {"", installed(crashing("OOMKilled", "")), []string{"limit of 2Gi"}, []string{upgrade + " --set resources.limits.memory=4Gi"}},
		"a wrong flag": {"", installed(crashing("Error", "Error: unknown flag: --fast")),
			[]string{"exits with status 1: Error: unknown flag: --fast"}, []string{"kubectl -n ops logs p --tail=50 --previous"}},
		"between two crashes": {"", installed(placed("p", "False", `restartCount: 3, state: {running: {startedAt: "2027-01-15T20:59:50Z"}},
    lastState: {terminated: {exitCode: 137, reason: OOMKilled}}`)), []string{"limit of 2Gi"}, []string{upgrade + " --set resources.limits.memory=4Gi"}},
		"not ready": {"", installed(placed("p", "False", running)), []string{"runs, but is not ready"}, []string{"kubectl -n ops logs p --tail=50"}},
		"scaled down": {"", []string{boundPlain, home, service, strings.Replace(deployment, "1}", "0}", 1)},
			[]string{"scaled to 0"}, []string{"kubectl -n ops scale deployment/tenure --replicas=1"}},
		"a quota": {"", []string{boundPlain, home, service, strings.Replace(deployment, "1}", `1}, status: {conditions: [
  {type: ReplicaFailure, status: "True", reason: FailedCreate, message: 'pods "tenure-1" is forbidden: exceeded quota: pods'}]}`, 1)},
			[]string{"exceeded quota"}, []string{"kubectl -n ops describe deployment/tenure"}},
	})
}

func TestOutageOverTheInstallation(t *testing.T) {
	const (
		gone       = `ServiceNotFound: service/tenure in "ops" is not present`
		unregister = "kubectl delete --ignore-not-found clusterrolebinding/tenure-namespace-provisioner " +
			"validatingwebhookconfiguration/tenure-namespacereviews mutatingwebhookconfiguration/tenure-namespaceassignmentreviews " +
			"validatingwebhookconfiguration/tenure-hostnamereviews mutatingwebhookconfiguration/tenure-tenantdefaultreviews"
	)
	earlier := strings.NewReplacer("name: disk", "name: earlier", "2027", "2026").Replace(hostPath)
	foreign := strings.NewReplacer("name: disk", "name: foreign", "namespace: ops", "namespace: shop").Replace(hostPath)
	terminating := strings.Replace(home, "ops}", `ops, deletionTimestamp: "2027-01-15T20:00:00Z", finalizers: [a]}`, 1)
	checkOutages(t, map[string]outage{
		"uninstalled":         {objects: []string{strings.Replace(home, "ops", "tenure-system", 1)}},
		"never installed":     {},
		"a deleted namespace": {gone, []string{boundPlain, freezes("Fail")}, []string{"has been deleted", "fail"}, []string{unregister, `kubectl apply -k "${MANIFESTS:?}"`, lift}},
		"a namespace that is stuck": {gone, []string{boundByHelm, terminating, hostPath, earlier, foreign}, []string{"cannot finish"}, []string{
			`kubectl patch pv disk -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, unregister,
			"kubectl delete apiservice v1.admission.tenure.dev v1alpha1.addons.projectcapsule.dev", "kubectl wait --for=delete namespace/ops --timeout=5m",
			`kubectl patch pv disk -p '{"spec":{"claimRef":{"uid":null}}}'`,
			`helm install prod artifacts/chart --namespace ops --create-namespace --values "${VALUES:?}"`}},
		"a deleted Service":    {gone, []string{boundByHelm, home, deployment, placed("p", "True", running)}, []string{"cannot find the server"}, []string{upgrade}},
		"a deleted Deployment": {gone, []string{boundByHelm, home, service}, []string{"nothing runs the server"}, []string{upgrade}},
	})
}

func TestOutageOverTheNetwork(t *testing.T) {
	const (
		failed  = "FailedDiscoveryCheck: failing or missing response from https://10.0.0.7:8443/apis/admission.tenure.dev/v1: "
		timeout = failed + "net/http: request canceled while waiting for connection (Client.Timeout exceeded while awaiting headers)"
	)
	ready := placed("p", "True", running)
	allowing := func(ingress string) string {
		return strings.Replace(denyAll, "[Ingress]", "[Ingress], ingress: ["+ingress+"]", 1)
	}
	blocked, move, open := []string{"cannot reach its port 8443"}, []string{upgrade + " --set port=10250"}, []string{openPorts("tenure-api", `{"port":8443}`)}
	checkOutages(t, map[string]outage{
		"a firewall":                   {timeout, installed(ready), blocked, move},
		"a NetworkPolicy":              {timeout, installed(ready, denyAll), blocked, open},
		"a policy that admits only us": {timeout, installed(ready, allowing("{from: [{podSelector: {}}]}")), blocked, open},
		"a policy that opens the port": {timeout, installed(ready, allowing("{ports: [{port: https}]}")), blocked, move},
		"a policy for egress":          {timeout, installed(ready, strings.Replace(denyAll, "Ingress", "Egress", 1)), blocked, move},
		"a refusal": {failed + "bad status from https://10.0.0.7:8443/apis/admission.tenure.dev/v1: 401", installed(ready),
			[]string{"refuses kube-apiserver"}, []string{"kubectl -n ops logs p --tail=50"}},
		"a wrong selector": {`MissingEndpoints: endpoints for service/tenure in "ops" have no addresses with port name "https"`, installed(ready),
			[]string{"does not lead to the ready pod"}, []string{"kubectl -n ops describe service tenure"}},
		"a pod that has just come back": {timeout, installed(strings.ReplaceAll(ready, "20:00:00", "20:59:50")), []string{"only just"}, nil},
	})
}

func openPorts(name, ports string) string {
	return `echo '{"apiVersion":"networking.k8s.io/v1","kind":"NetworkPolicy","metadata":{"name":"` + name + `"},"spec":{"podSelector":` +
		`{"matchLabels":{"app.kubernetes.io/name":"tenure"}},"ingress":[{"ports":[` + ports + `]}]}}' | kubectl -n ops apply -f -`
}

func TestOutageOfThreeMembers(t *testing.T) {
	const overview = "kubectl -n ops get pods,pvc -o wide"
	unready := func(name string) string { return placed(name, "False", running) }
	checkOutages(t, map[string]outage{
		"two are down": {"", withMembers(unready("tenure-0"), pending("tenure-1", "not found"), waiting("tenure-2", "ErrImagePull", "no such host")),
			[]string{"lost its majority: the store needs 2 of its 3 members, and has 1", "missing", "no such host"},
			[]string{overview, "kubectl -n ops delete pod tenure-1",
				upgrade + ` --set image.repository="${IMAGE:?}" --set-string image.tag="${TAG:?}"`, "kubectl -n ops delete --ignore-not-found pod tenure-2"}},
		"they are kept apart": {"", withMembers(unready("tenure-0"), unready("tenure-1"), unready("tenure-2"), denyAll), []string{"NetworkPolicy deny may keep them apart"},
			[]string{"kubectl -n ops logs tenure-0 --tail=50", openPorts("tenure-members", `{"port":2380},{"port":2381},{"port":2382},{"port":2383}`)}},
		"scaled to one": {"", []string{boundByHelm, home, service, strings.Replace(members, "3}", "1}", 1), unready("tenure-0")},
			[]string{"scaled to 1", "lost its majority"}, []string{"kubectl -n ops scale statefulset/tenure --replicas=3", overview}},
	})
}

func TestWhatCannotBeReadIsNotCalledMissing(t *testing.T) {
	for _, resource := range []string{"*", "namespaces", "services", "deployments", "pods", "persistentvolumeclaims"} {
		e := examOf(t, "MissingEndpoints: none", installed(pending("p", "no room"), claim("p", "volumeName: disk")))
		e.Kube.(*fake.Clientset).PrependReactor("*", resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
		})
		e.checkOutage(t.Context())
		for _, f := range e.Findings {
			if f.Status != unknown && f.Message != "is Pending: no room" {
				t.Errorf("without %s: %+v", resource, f)
			}
		}
		if e.count(unknown) != 1 {
			t.Errorf("without %s: %+v", resource, e.Findings)
		}
	}
}

func TestHelmIsNotSentToTheClusterOfAnotherContext(t *testing.T) {
	e := examOf(t, "", []string{boundByHelm, home, service})
	e.connection = cli.Connection{Context: "live", Cluster: "staging"}
	e.checkOutage(t.Context())
	f := e.Findings[0]
	if !strings.HasPrefix(f.Commands[0], `helm --kube-context "${CONTEXT:?}" upgrade`) || !strings.Contains(f.Fix, "Set CONTEXT") || !strings.Contains(f.Fix, "checkout") {
		t.Errorf("got %+v", f)
	}
}

func TestPrintedCommandReachesTheExaminedCluster(t *testing.T) {
	e := examOf(t, "", []string{freezes("Fail")})
	e.connection = cli.Connection{Kubeconfig: "/my files/config", Context: "it's $HOME"}
	e.checkOutage(t.Context())
	var printed bytes.Buffer
	e.print(&cli.Screen{Writer: &printed, Terminal: true})
	_, rest, _ := strings.Cut(printed.String(), "  kubectl ")
	arguments, _, _ := strings.Cut(rest, "\n")
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s|' `+arguments).Output()
	const want = "--kubeconfig|/my files/config|--context|it's $HOME|delete|validatingwebhookconfiguration|tenure-changewindowreviews|"
	if err != nil || string(words) != want {
		t.Errorf("the shell read %q (%v) in:\n%s", words, err, &printed)
	}
}
