package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	autoscalingv1apply "k8s.io/client-go/applyconfigurations/autoscaling/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const (
	deploymentsPerMember, fleetPerMember = 2, 10
	// awake is the count of replicas outside a window.
	awake = 3
)

var (
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
	theWindow   = ref{addons.SchemeGroupVersion.WithResource("changewindows"), "", manager}
)

// openNow is a period that holds any measurement.
func openNow() string {
	now := time.Now().UTC()
	return fmt.Sprintf("[{name: now, start: %q, end: %q}]", now.Add(-time.Hour).Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339))
}

// owes is met by a window that has taken every step due, and has that many left for its end.
func owes(pending int) condition {
	return func(_ watch.EventType, object *unstructured.Unstructured) bool {
		var w addons.ChangeWindow
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w) == nil && int(w.Status.PendingResources) == pending &&
			w.Status.ObservedGeneration == w.Generation && meta.IsStatusConditionTrue(w.Status.Conditions, managed.ConditionReady)
	}
}

func (b *bench) window() {
	count := deploymentsPerMember * b.size
	b.restart(fmt.Sprintf("--max-window-participants=%d", count), fmt.Sprintf("--max-window-journal-bytes=%d", 2048*count))
	b.deploy(count)
	floor := b.floor(count)
	start, back, _ := b.night(count, "")
	b.recordRatio(rowWindowStart, start, floor)
	b.recordRatio(rowWindowEnd, back, floor)
	b.each(count, func(i int) { b.delete(b.deployment(i)) })
}

// fleet is a larger window, which raises its own limits on a server that has the default ones.
func (b *bench) fleet() {
	count := fleetPerMember * b.size
	b.restart()
	b.deploy(count)
	floor := b.floor(count)
	start, back, end := b.night(count, fmt.Sprintf("maxParticipants: %d", count))
	b.recordRatio(rowFleetStart, start, floor)
	b.recordRatio(rowFleetBack, back, floor)
	b.recordRatio(rowFleetEnd, end, floor)
	b.record(rowFleetMemory, b.memory(peak))
	b.recordRatio(rowFleetPlain, end, b.plainEnd(count))
	b.each(count, func(i int) { b.delete(b.deployment(i)) })
}

func (b *bench) deployment(i int) ref {
	return ref{deployments, member(i % b.size), fmt.Sprintf("app-%d", i/b.size)}
}

// deploy makes paused Deployments, so that the cluster does not spend the time on ReplicaSets and Pods.
func (b *bench) deploy(count int) {
	b.each(count, func(i int) {
		b.apply(b.deployment(i), `{kind: Deployment, spec: {paused: true, replicas: %[2]d, selector: {matchLabels: {app: %[1]s}},
			template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app}]}}}}`, b.deployment(i).name, awake)
	})
}

// night times a window that scales the Deployments down: its start, the return of the counts, and its whole end. limit is
// a further line of its spec.
func (b *bench) night(count int, limit string) (start, back, end time.Duration) {
	b.apply(theWindow, `
kind: ChangeWindow
spec:
  suspend: true
  %s
  namespaceSelectors: [%s]
  periods: %s
  serviceAccount: {namespace: %s, name: %s}
  targets: [{name: apps, apiVersion: apps/v1, kind: Deployment}]
  actions:
    - name: downscale
      targets: [apps]
      capture: {replicas: {subresource: scale, path: /spec/replicas}}
      onStart: {apply: {subresource: scale, force: true, template: "spec: {replicas: 0}"}}
      onEnd: {apply: {subresource: scale, template: "spec: {replicas: {{ .captured.replicas }} }"}}
`, limit, firstUnit, openNow(), localcluster.Namespace, account.DefaultExecutor)
	start = timed(b.expect(theWindow, 1, owes(count)), func() { b.patch(theWindow, `{"spec": {"suspend": false}}`) })
	b.requireReplicas(count, 0)
	b.settle()
	allBack, ended, began := b.expectAwake(count), b.expect(theWindow, 1, owes(0)), time.Now()
	b.patch(theWindow, `{"spec": {"suspend": true}}`)
	back, end = allBack().Sub(began), ended().Sub(began)
	b.requireReplicas(count, awake)
	b.remove(theWindow)
	return start, back, end
}

// expectAwake is expect for the return of the counts.
func (b *bench) expectAwake(count int) func() time.Time {
	return expectThrough(b, b.client.AppsV1().Deployments(metav1.NamespaceAll).Watch, ref{resource: deployments}, count,
		func(_ watch.EventType, d *appsv1.Deployment) bool { return *d.Spec.Replicas == awake })
}

// requireReplicas keeps a status that comes before the work from passing for a quick window.
func (b *bench) requireReplicas(count int, want int32) {
	list, err := b.client.AppsV1().Deployments(metav1.NamespaceAll).List(b.ctx, metav1.ListOptions{})
	if !b.check(err) {
		return
	}
	if scaled := slices.DeleteFunc(list.Items, func(d appsv1.Deployment) bool { return *d.Spec.Replicas != want }); len(scaled) != count {
		b.fail(fmt.Errorf("the window says that it is done, but %d of %d Deployments have %d replicas", len(scaled), count, want))
	}
}

// plainEnd is how long kube-apiserver takes for the least that a window's end needs, from the same account: an apply to
// the scale of each Deployment, and then a patch that takes the applier out of its managedFields.
func (b *bench) plainEnd(count int) time.Duration {
	const scaler = "scaler"
	config := rest.CopyConfig(b.config)
	config.Impersonate.UserName = serviceaccount.MakeUsername(localcluster.Namespace, account.DefaultExecutor)
	client, err := kubernetes.NewForConfig(config)
	if !b.check(err) {
		return 0
	}
	scaleTo := func(replicas int32) time.Duration {
		b.settle()
		return b.each(count, func(i int) {
			d, scale := b.deployment(i), autoscalingv1apply.Scale().WithSpec(autoscalingv1apply.ScaleSpec().WithReplicas(replicas))
			_, err := client.AppsV1().Deployments(d.namespace).ApplyScale(b.ctx, d.name, scale.WithName(d.name), metav1.ApplyOptions{FieldManager: scaler, Force: true})
			b.check(err)
		})
	}
	scaleTo(0)
	// All Deployments have the same history, so the entry has the same place in each.
	first, err := client.AppsV1().Deployments(b.deployment(0).namespace).Get(b.ctx, b.deployment(0).name, metav1.GetOptions{})
	if !b.check(err) {
		return 0
	}
	place := slices.IndexFunc(first.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == scaler })
	disown := fmt.Appendf(nil, `[{"op": "test", "path": "%[1]s%[2]d/manager", "value": %[3]q}, {"op": "remove", "path": "%[1]s%[2]d"}]`,
		"/metadata/managedFields/", place, scaler)
	return scaleTo(awake) + b.each(count, func(i int) {
		d := b.deployment(i)
		_, err := client.AppsV1().Deployments(d.namespace).Patch(b.ctx, d.name, types.JSONPatchType, disown, metav1.PatchOptions{})
		b.check(err)
	})
}

// freeze times writes that the webhook has to look at, and lets pass.
func (b *bench) freeze() {
	b.settle()
	free := b.roundTrip(member(0))
	b.apply(theWindow, `
kind: ChangeWindow
spec:
  namespaceSelectors: [%s]
  periods: %s
  targets: [{name: settings, kind: ConfigMap}]
  admission:
    - name: hold
      targets: [settings]
      operations: [CREATE, UPDATE]
      matchConditions: [{name: held, expression: 'object.data.value == "held"'}]
      message: frozen
`, firstUnit, openNow())
	before := b.counters()
	b.check(wait.PollUntilContextTimeout(b.ctx, calm, time.Minute, false, func(context.Context) (bool, error) {
		b.plainApply(member(0), "probe", time.Now().String())
		return b.counters().since(before).webhookCalls > 0, nil
	}))
	before = b.counters()
	judged := b.roundTrip(member(0))
	if spent := b.counters().since(before); spent.webhookCalls < spent.requests-1 {
		b.fail(errors.New("the freeze webhook did not judge every write"))
	}
	b.recordRatio(rowFreeze, judged, free)
	b.remove(theWindow)
}
