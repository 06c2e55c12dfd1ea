package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// restrictions are the rules of one Tenant, and then any defaults. No two Tenants have the same.
const restrictions = `{kind: Tenant, spec: {containerRegistries: {allowed: [quay.io], allowedRegex: '^%[1]s\.example\.org$'},
  imagePullPolicies: [Always], priorityClasses: {allowed: [%[2]s], default: %[3]s}, nodeSelector: %[4]s, runtimeClasses: {allowed: [%[1]s]},
  storageClasses: {allowed: [%[1]s]}, serviceOptions: {allowedServices: {nodePort: false}}, ingressOptions: {allowedHostnames: {allowed: [%[1]s.example.org]}}}}`

// unrestricted is a namespace that never gets a Tenant.
const unrestricted = "bench-unrestricted"

var priorityClasses = schedulingv1.SchemeGroupVersion.WithResource("priorityclasses")

func restricted(i int) string { return fmt.Sprint("bench-restricted-", i) }

// restrictedPods times the same Pod where many namespaces have a Tenant with rules, and on a second cluster that has no
// Tenant. The namespaces stay for the next round.
func (b *bench) restrictedPods() {
	b.restart()
	b.check(withCluster(b.ctx, "", b.size, b.comparePods))
}

func (b *bench) comparePods(none *bench) {
	class, own := ref{priorityClasses, "", manager}, restricted(0)
	b.each(b.size, func(i int) { b.apply(ref{namespaces, "", restricted(i)}, "kind: Namespace") })
	b.apply(ref{serviceAccounts, own, "default"}, "kind: ServiceAccount")
	for _, cluster := range []*bench{b, none} {
		cluster.apply(class, "{kind: PriorityClass, value: 1}")
		cluster.apply(ref{namespaces, "", unrestricted}, "kind: Namespace")
		cluster.apply(ref{serviceAccounts, unrestricted, "default"}, "kind: ServiceAccount")
	}
	complete := corev1.PodSpec{
		Containers:        []corev1.Container{{Name: "app", Image: own + ".example.org/app"}, {Name: "proxy", Image: "quay.io/proxy"}},
		PriorityClassName: class.name, NodeSelector: map[string]string{"pool": own},
	}
	compare := func(r row, namespace string, spec corev1.PodSpec) {
		took, base := b.podCreation(namespace, none, spec)
		b.recordRatio(r, took, base)
	}

	marked := b.expectRestricted(true)
	b.each(b.size, func(i int) {
		b.apply(ref{tenants, "", restricted(i)}, restrictions, restricted(i), class.name, "null", "null")
		b.apply(ref{namespaces, "", restricted(i)}, "{kind: Namespace, metadata: {labels: {%s: %s}}}", capsule.TenantLabel, restricted(i))
	})
	marked()
	b.awaitRules(own, corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "unlisted.example.org/app"}}},
		func(_ *corev1.Pod, err error) bool { return apierrors.IsForbidden(err) })
	b.podCreation(own, none, complete) // The first Pods of a cluster are slower.
	compare(rowPod, own, complete)
	compare(rowPodOutside, unrestricted, complete)

	b.apply(ref{tenants, "", own}, restrictions, own, class.name, class.name, "{pool: "+own+"}")
	bare := corev1.PodSpec{Containers: complete.Containers}
	b.awaitRules(own, bare, func(pod *corev1.Pod, err error) bool { return err == nil && pod.Spec.PriorityClassName != "" })
	compare(rowPodComplete, own, complete)
	compare(rowPodDefaults, own, bare)

	unmarked := b.expectRestricted(false)
	b.each(b.size, func(i int) {
		b.apply(ref{namespaces, "", restricted(i)}, "kind: Namespace")
		b.delete(ref{tenants, "", restricted(i)})
	})
	unmarked()
	b.delete(class)
	b.settle()
}

func (b *bench) expectRestricted(want bool) func() time.Time {
	return b.expect(ref{resource: namespaces}, b.size, func(_ watch.EventType, namespace *unstructured.Unstructured) bool {
		return (namespace.GetLabels()[tenantspec.MarkPrefix+"pods"] != "") == want
	})
}

// awaitRules makes sure that what is timed has the rules in force.
func (b *bench) awaitRules(namespace string, spec corev1.PodSpec, inForce func(*corev1.Pod, error) bool) {
	b.check(wait.PollUntilContextTimeout(b.ctx, calm, patience, true, func(ctx context.Context) (bool, error) {
		pod, err := b.client.CoreV1().Pods(namespace).Create(ctx, probePod(spec), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return inForce(pod, err), nil
	}))
	b.settle()
}

func probePod(spec corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}, Spec: spec}
}

// podCreation is the median time to create a Pod in a namespace, and on the cluster that has no Tenant. It takes them
// in turns, because the speed of the machine drifts by more than the rules cost.
func (b *bench) podCreation(namespace string, none *bench, spec corev1.PodSpec) (took, base time.Duration) {
	const samples = 500
	places := []corev1client.PodInterface{b.client.CoreV1().Pods(namespace), none.client.CoreV1().Pods(unrestricted)}
	var times [2][]time.Duration
	for range samples {
		for i, pods := range places {
			start := time.Now()
			_, err := pods.Create(b.ctx, probePod(spec), metav1.CreateOptions{})
			times[i] = append(times[i], time.Since(start))
			b.check(err)
		}
	}
	for _, pods := range places {
		b.check(pods.DeleteCollection(b.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	b.settle()
	return median(times[0]), median(times[1])
}
