package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/model/text"
)

// maxQuoteBytes bounds what a finding repeats of a message from Kubernetes or a log.
const maxQuoteBytes = 600

// checkOutage says why the server does not answer, and how to get out.
func (e *exam) checkOutage(ctx context.Context) {
	s := e.observe(ctx)
	for _, f := range s.explain() {
		e.add(f.Status, f.Subject, f.Message, f.Fix+prerequisites(f.Commands), f.Commands...)
	}
	if unread := slices.Sorted(maps.Keys(s.unread)); len(unread) > 0 {
		e.unchecked("namespace "+s.namespace, "read "+strings.Join(unread, ", "), s.unread[unread[0]])
	}
}

func cause(subject, message, fix string, commands ...string) finding {
	return finding{Status: fault, Subject: subject, Message: message, Fix: fix, Commands: commands}
}

// quoted fits somebody else's message into one line.
func quoted(message string) string {
	return text.Truncate(strings.Join(strings.Fields(message), " "), maxQuoteBytes)
}

// explain gives the causes, and then the way to lift the freezes if any are registered.
func (s *scene) explain() []finding {
	findings := s.causes()
	failsClosed := func(w registrationv1.ValidatingWebhook) bool {
		return ptr.Deref(w.FailurePolicy, registrationv1.Fail) == registrationv1.Fail
	}
	if s.freezes != nil && slices.ContainsFunc(s.freezes.Webhooks, failsClosed) {
		findings = append(findings, finding{
			Status: warning, Subject: "freezes", Message: "the writes that they cover fail until the server answers, even after a window's end",
			Fix:      "If that cannot wait, lift all freezes. They return by themselves when the server answers.",
			Commands: []string{s.kubectl("delete validatingwebhookconfiguration %s", freezeHook.name())},
		})
	}
	return findings
}

func (s *scene) causes() []finding {
	switch {
	case s.registration == nil && !s.bound && s.deployment == nil && s.members == nil:
		return nil // Tenure is not installed, or we may not see it.
	case s.home == nil && s.saw("namespaces"), s.home != nil && s.home.DeletionTimestamp != nil:
		return []finding{s.deletedNamespace()}
	case s.service != nil && s.service.Spec.Type == corev1.ServiceTypeExternalName && len(s.pods) == 0:
		return []finding{cause(s.subject("Service", s.service.Name), "leads to a server outside the cluster, at "+s.service.Spec.ExternalName,
			"Start the server there. If it runs, read its log.")}
	case !s.saw("pods"):
		return nil
	}
	var findings []finding
	if s.service == nil && s.saw("services") {
		findings = append(findings, cause(s.subject("Service", serverName), "missing, so kube-apiserver cannot find the server", "Put it back.", s.reapply()))
	}
	servers, running := s.servers()
	if short, found := s.shortOfPods(len(servers)); found {
		findings = append(findings, short)
	}
	if s.members != nil && len(servers) > 0 && running < 2 {
		findings = append(findings, s.lostMajority(running))
	}
	for i := range s.pods {
		if trouble, found := s.troubleOf(&s.pods[i]); found {
			findings = append(findings, trouble)
		}
	}
	ready := slices.IndexFunc(servers, func(pod *corev1.Pod) bool { return s.runs(pod) && isReady(pod) })
	switch {
	case ready >= 0 && s.service != nil:
		findings = append(findings, s.unreachable(servers[ready]))
	case ready < 0 && running > 0 && (s.members == nil || running >= 2):
		findings = append(findings, s.notReady(servers[slices.IndexFunc(servers, s.runs)]))
	}
	return findings
}

// servers returns the server's pods that have not ended, and how many of them run.
func (s *scene) servers() (pods []*corev1.Pod, running int) {
	for i := range s.pods {
		if pod := &s.pods[i]; pod.Labels[componentLabel] == "server" && !hasEnded(pod) {
			pods = append(pods, pod)
			if s.runs(pod) {
				running++
			}
		}
	}
	return pods, running
}

// deletedNamespace knows that the namespace cannot finish deleting while Tenure's APIServices fail.
func (s *scene) deletedNamespace() finding {
	f := cause("Namespace "+s.namespace, "has been deleted, with the server in it",
		"Remove what the server left registered, and install it again. "+
			"Unless its volume or etcd is left, restore a backup then, as docs/operating.md describes.")
	if s.home != nil {
		f.Message = "is being deleted, with the server in it, and cannot finish while the server's APIServices are there"
	}
	volumes := s.latestVolumes()
	for _, volume := range volumes {
		if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			f.Commands = append(f.Commands, s.kubectl(`patch pv %s -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, volume.Name))
		}
	}
	var services []string
	for _, a := range s.own {
		services = append(services, a.name())
	}
	// The binding goes first: without the webhooks, its subjects could create any namespace.
	const pair = " validatingwebhookconfiguration/%s mutatingwebhookconfiguration/%s"
	f.Commands = append(f.Commands, s.kubectl("delete --ignore-not-found clusterrolebinding/%s"+pair+pair,
		"tenure-namespace-provisioner", namespaceHook.name(), assignmentHook.name(), hostnameHook.name(), defaultsHook.name()))
	if s.home != nil && len(services) > 0 {
		f.Commands = append(f.Commands, s.kubectl("delete apiservice %s", strings.Join(services, " ")))
	}
	if s.home != nil {
		f.Commands = append(f.Commands, s.kubectl("wait --for=delete namespace/%s --timeout=5m", s.namespace))
	}
	// Without the old claim's UID, a volume waits for a new claim of the same name. That would otherwise get an empty one.
	for _, volume := range volumes {
		f.Commands = append(f.Commands, s.kubectl(`patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'`, volume.Name))
	}
	if s.release == "" {
		f.Commands = append(f.Commands, s.reapply())
	} else {
		f.Fix += " Set VALUES to a file with your values."
		f.Commands = append(f.Commands, s.helm("install", `--create-namespace --values "${VALUES:?}"`))
	}
	return f
}

// shortOfPods explains why there are fewer pods than a server needs.
func (s *scene) shortOfPods(pods int) (finding, bool) {
	kind, needed, usual, replicas, failure := "Deployment", 1, 1, int32(0), ""
	switch {
	case s.members != nil:
		kind, needed, usual, replicas = "StatefulSet", 2, 3, ptr.Deref(s.members.Spec.Replicas, 1)
		failure = s.lastWarning(s.members, "FailedCreate")
	case s.deployment != nil:
		replicas = ptr.Deref(s.deployment.Spec.Replicas, 1)
		for _, c := range s.deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				failure = c.Message
			}
		}
	}
	subject := s.subject(kind, serverName)
	switch {
	case pods >= needed:
		return finding{}, false
	case s.members == nil && s.deployment == nil:
		return cause(subject, "missing, so nothing runs the server", "Put it back.", s.reapply()), s.saw("deployments", "statefulsets")
	case int(replicas) < needed:
		return cause(subject, fmt.Sprintf("is scaled to %d", replicas), "Scale it up, unless somebody is restoring a backup.",
			s.local("scale %s --replicas=%d", s.workload(), usual)), true
	}
	return cause(subject, "cannot create its pods: "+cmp.Or(quoted(failure), "Kubernetes gives no reason yet"),
		"Remove what refuses them, such as a quota or a policy. Kubernetes then tries again.", s.local("describe %s", s.workload())), true
}

func (s *scene) lostMajority(running int) finding {
	return cause(s.subject("StatefulSet", serverName), fmt.Sprintf("has lost its majority: the store needs 2 of its 3 members, and has %d", running),
		"Bring members back until two run, and delete no claim that holds data. "+
			"If two volumes are lost for good, restore a backup, as docs/availability.md describes.",
		s.local("get pods,pvc -o wide"))
}

func (s *scene) notReady(pod *corev1.Pod) finding {
	logs := s.local("logs %s --tail=50", pod.Name)
	if s.members == nil {
		return cause(s.subject("Pod", pod.Name), "runs, but is not ready", `Its log gives the cause, in a line with "Not ready".`, logs)
	}
	ports := []int32{portOf(pod, "peer"), portOf(pod, "member")}
	f := cause(s.subject("StatefulSet", serverName), "has members that run, but none is ready, as when they cannot form a majority",
		fmt.Sprintf("They must reach each other on TCP ports %d and %d, and two must have their data. The log says what they wait for. "+
			"If two volumes are lost for good, restore a backup, as docs/availability.md describes.", ports[0], ports[1]), logs)
	if blockers := s.blockers(pod, ports...); len(blockers) > 0 {
		f.Message += ". NetworkPolicy " + strings.Join(blockers, ", ") + " may keep them apart"
		// The pod that hands a single replica's store over listens on the next two.
		f.Commands = append(f.Commands, s.allow("tenure-members", ports[0], ports[1], ports[0]+2, ports[1]+2))
	}
	return f
}
