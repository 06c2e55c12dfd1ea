package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	nameLabel       = "app.kubernetes.io/name"
	capsuleSelector = nameLabel + "=capsule"
	capsuleLease    = "42c733ea.clastix.capsule.io"
	// leaseHolder holds Capsule's lease from the migration on, so that a controller that is started again never leads.
	leaseHolder = "tenure-migration"
	// unbindPause lets kube-apiserver see that a binding is gone before it sees that the webhooks are.
	unbindPause = 200 * time.Millisecond
)

var errRebound = errors.New("something has created the provisioner binding again, so Capsule may be running: stop it")

// controller is all that runs Capsule, or shows that it runs.
type controller struct {
	deployments []appsv1.Deployment
	pods        []corev1.Pod
	leases      []coordinationv1.Lease
}

func (c controller) String() string {
	var parts []string
	for _, deployment := range c.deployments {
		parts = append(parts, "Deployment "+deployment.Namespace+"/"+deployment.Name)
	}
	for _, lease := range c.leases {
		parts = append(parts, "Lease "+lease.Namespace+"/"+lease.Name)
	}
	return cmp.Or(strings.Join(parts, ", "), "none was found")
}

// findController leaves out the namespaces of Tenants, whose owners can give any object Capsule's name and labels.
func (t *takeover) findController(ctx context.Context) (c controller, err error) {
	labelled := metav1.ListOptions{LabelSelector: capsuleSelector}
	var errs [5]error
	members, err := t.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: capsule.TenantLabel})
	errs[0] = err
	deployments, err := t.Kube.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, labelled)
	errs[1] = err
	daemons, err := t.Kube.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, labelled)
	errs[2] = err
	pods, err := t.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, labelled)
	errs[3] = err
	leases, err := t.Kube.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + capsuleLease})
	errs[4] = err
	if err := errors.Join(errs[:]...); err != nil {
		return c, fmt.Errorf("look for Capsule's controller: %w", err)
	}
	inTenant := func(name string) bool {
		return slices.ContainsFunc(members.Items, func(namespace corev1.Namespace) bool { return namespace.Name == name })
	}
	for _, daemon := range daemons.Items {
		if !inTenant(daemon.Namespace) {
			return c, fmt.Errorf("the DaemonSet %s/%s runs Capsule, and cannot be scaled down: run Capsule as a Deployment first", daemon.Namespace, daemon.Name)
		}
	}
	return controller{
		deployments: slices.DeleteFunc(deployments.Items, func(d appsv1.Deployment) bool { return inTenant(d.Namespace) }),
		pods: slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
			return inTenant(p.Namespace) || p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
		}),
		leases: slices.DeleteFunc(leases.Items, func(l coordinationv1.Lease) bool { return inTenant(l.Namespace) }),
	}, nil
}

// scaledDown fails while a pod runs or may start.
func (c controller) scaledDown() error {
	for _, deployment := range c.deployments {
		if ptr.Deref(deployment.Spec.Replicas, 1) > 0 {
			return fmt.Errorf("the Deployment %s/%s has been scaled up again: suspend whatever manages it", deployment.Namespace, deployment.Name)
		}
	}
	if len(c.pods) > 0 {
		return fmt.Errorf("the Pod %s/%s has not ended", c.pods[0].Namespace, c.pods[0].Name)
	}
	return nil
}

// requireStopped guards the deletions. Capsule deletes a Tenant's namespaces when it sees the Tenant go.
func (t *takeover) requireStopped(ctx context.Context) error {
	c, err := t.findController(ctx)
	if err != nil {
		return err
	}
	for _, lease := range c.leases {
		if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != leaseHolder {
			return fmt.Errorf("the Lease %s/%s is held by %q, so Capsule may be running", lease.Namespace, lease.Name, holder)
		}
	}
	webhooks, err := t.webhooks(ctx)
	if err == nil && len(webhooks) > 0 {
		err = fmt.Errorf("something has created %s again, so Capsule may be running: stop it", webhooks[0])
	}
	return cmp.Or(err, c.scaledDown())
}

func (t *takeover) stopCapsule(ctx context.Context) error {
	c, err := t.findController(ctx)
	if err != nil {
		return err
	}
	for _, d := range c.deployments {
		if _, err := t.Kube.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("scale down Deployment %s/%s: %w", d.Namespace, d.Name, err)
		}
	}
	if err := until(ctx, func() (err error) {
		if c, err = t.findController(ctx); err != nil {
			return err
		}
		return c.scaledDown()
	}); err != nil {
		return err
	}
	// The webhooks now refuse every write, so they go before the wait for the lease. Without a Deployment,
	// only the lease can show that Capsule has stopped.
	if len(c.deployments) > 0 {
		if err := t.removeAdmission(ctx); err != nil && !errors.Is(err, errRebound) {
			return err
		}
	}
	for _, lease := range c.leases {
		if err := t.seize(ctx, types.NamespacedName{Namespace: lease.Namespace, Name: capsuleLease}, leaseHolder, math.MaxInt32); err != nil {
			return err
		}
	}
	// A controller that was still running may have put them back.
	return t.removeAdmission(ctx)
}

// seize takes a lease once nobody has renewed it for its whole duration. It compares no clocks.
func (t *takeover) seize(ctx context.Context, name types.NamespacedName, taker string, seconds int32) error {
	leases := t.Kube.CoordinationV1().Leases(name.Namespace)
	var version string
	var since time.Time
	return until(ctx, func() error {
		lease, err := leases.Get(ctx, name.Name, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		if since.IsZero() || lease.ResourceVersion != version {
			version, since = lease.ResourceVersion, time.Now()
		}
		switch holder := ptr.Deref(lease.Spec.HolderIdentity, ""); {
		case holder == taker:
			return nil
		case holder != "" && time.Since(since) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second:
			return fmt.Errorf("%s still holds the Lease %s: stop that process", holder, name)
		}
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = &taker, &seconds, new(metav1.NowMicro())
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}

// provisioners names the bindings of the role that lets users create and patch any namespace.
func (t *takeover) provisioners(ctx context.Context) (capsules, others []string, err error) {
	role := cmp.Or(t.export.setting("rbac", "provisioner"), capsule.NamespaceProvisionerRole)
	list, err := t.Kube.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("list the ClusterRoleBindings: %w", err)
	}
	for _, binding := range list.Items {
		switch {
		case binding.RoleRef.Name != role || binding.DeletionTimestamp != nil && len(binding.Subjects) == 0:
		case binding.Name == role || binding.Labels[marks.CreatedBy] == "rbac-controller":
			capsules = append(capsules, binding.Name)
		case len(binding.Subjects) > 0:
			others = append(others, binding.Name)
		}
	}
	return capsules, others, nil
}

// setting reads a string from the spec of Capsule's configuration.
func (e *export) setting(path ...string) (value string) {
	if configuration := e.configuration(); configuration != nil {
		value, _, _ = unstructured.NestedString(specOf(configuration), path...)
	}
	return value
}

// removeAdmission removes the provisioner binding first, since only the webhooks narrow it.
func (t *takeover) removeAdmission(ctx context.Context) error {
	names, _, err := t.provisioners(ctx)
	if err != nil {
		return err
	}
	bindings := t.Kube.RbacV1().ClusterRoleBindings()
	for _, name := range names {
		// A binding that a finalizer holds still grants.
		_, err := bindings.Patch(ctx, name, types.MergePatchType, []byte(`{"subjects":null}`), metav1.PatchOptions{})
		if err == nil {
			err = bindings.Delete(ctx, name, metav1.DeleteOptions{})
		}
		if ignoreNotFound(err) != nil {
			return fmt.Errorf("delete ClusterRoleBinding %s: %w", name, err)
		}
	}
	time.Sleep(unbindPause)
	if names, _, err = t.provisioners(ctx); err != nil || len(names) > 0 {
		return cmp.Or(err, errRebound)
	}
	webhooks, err := t.webhooks(ctx)
	for _, webhook := range webhooks {
		if err := t.Metadata.Resource(webhook.resource).Delete(ctx, webhook.name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return fmt.Errorf("delete %s: %w", webhook, err)
		}
	}
	return err
}

// webhookConfiguration names a mutating or a validating one.
type webhookConfiguration struct {
	resource schema.GroupVersionResource
	name     string
}

func (w webhookConfiguration) String() string { return w.resource.Resource + "/" + w.name }

// webhooks finds the configurations that Capsule's chart or its controller made.
func (t *takeover) webhooks(ctx context.Context) (found []webhookConfiguration, err error) {
	for _, sort := range []string{"validating", "mutating"} {
		resource := admissionv1.SchemeGroupVersion.WithResource(sort + "webhookconfigurations")
		list, err := t.Metadata.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		configured := []string{t.export.setting("overrides", sort+"WebhookConfigurationName"), t.export.setting("admission", sort, "name")}
		for _, item := range list.Items {
			if item.Labels[nameLabel] == "capsule" || slices.Contains(configured, item.Name) || slices.ContainsFunc(item.OwnerReferences, t.export.defines) {
				found = append(found, webhookConfiguration{resource, item.Name})
			}
		}
	}
	return found, nil
}
