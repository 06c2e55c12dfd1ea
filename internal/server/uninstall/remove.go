package uninstall

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/server/registration"
)

const (
	// serverRole names the shipped ClusterRole and its binding.
	serverRole = "tenure"
	// hookRole names the account of the chart's hook, its ClusterRole and its binding.
	hookRole = "tenure-uninstall"

	sweepInterval = 250 * time.Millisecond
	sweepTimeout  = time.Minute
)

var (
	apiServices         = apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")
	serviceAccounts     = schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
	clusterRoles        = rbacv1.SchemeGroupVersion.WithResource("clusterroles")
	clusterRoleBindings = rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings")

	// registrations is in the order of removal. The right to create namespaces
	// goes before the webhooks that check it, and those before the API they call.
	registrations = []schema.GroupVersionResource{
		clusterRoleBindings,
		admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings"),
		admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies"),
		apiServices,
	}
)

type filter func(metav1.Object) bool

// shipped matches the object of that name which the chart or the manifests made.
func shipped(name string) filter {
	return func(object metav1.Object) bool {
		return object.GetName() == name && object.GetLabels()["app.kubernetes.io/name"] == "tenure"
	}
}

// remove unbinds the server first, so that a running one can neither register
// again nor write targets. Its role goes last, and so the garbage collector
// takes whatever a request under way still registers.
func (u *uninstaller) remove(ctx context.Context) error {
	if _, err := u.deleteAll(ctx, clusterRoleBindings, shipped(serverRole)); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, sweepInterval, sweepTimeout, true, u.sweep); err != nil {
		return fmt.Errorf("remove the server's registrations: %w", err)
	}
	if err := u.removeOwnerViews(ctx); err != nil {
		return err
	}
	if _, err := u.deleteAll(ctx, clusterRoles, shipped(serverRole)); err != nil {
		return err
	}
	u.say("No APIService, webhook or policy of Tenure is left.")
	if u.hook {
		return nil // Helm deletes the rest.
	}
	return u.unbindAccounts(ctx)
}

// ownerView matches the ClusterRole and the binding by which a Tenant's owners read their namespaces.
func ownerView(object metav1.Object) bool {
	name := object.GetName()
	return strings.HasPrefix(name, "tenure:") && strings.HasSuffix(name, ":owner") && object.GetLabels()[marks.CreatedBy] == string(marks.Tenants)
}

// removeOwnerViews ends grants that go by the names of namespaces, and so would cover a later namespace of the same name.
func (u *uninstaller) removeOwnerViews(ctx context.Context) error {
	// kube-apiserver applies the protection policy for a moment after its deletion.
	patience := wait.Backoff{Duration: sweepInterval, Steps: 20}
	refused := func(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) }
	for _, resource := range []schema.GroupVersionResource{clusterRoleBindings, clusterRoles} {
		err := retry.OnError(patience, refused, func() error {
			_, err := u.deleteAll(ctx, resource, ownerView)
			return err
		})
		if refused(err) {
			// The hook of an earlier chart lacks this right.
			u.say("The %s named tenure:<tenant>:owner are left: %v", resource.Resource, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// unbindAccounts removes the bindings that Helm cannot once the namespace, and
// with it the release, is gone. They would serve whoever made that namespace again.
func (u *uninstaller) unbindAccounts(ctx context.Context) error {
	_, err := u.deleteAll(ctx, clusterRoleBindings, shipped(account.DefaultExecutor))
	if apierrors.IsForbidden(err) {
		// The hook of an earlier chart has neither the flag nor this right.
		u.say("The ClusterRoleBinding %s is left, since this account may not delete it.", account.DefaultExecutor)
	} else if err != nil {
		return err
	}
	// While the hook has its account, helm uninstall may still run it.
	bindings, err := u.find(ctx, clusterRoleBindings, shipped(hookRole))
	if err != nil {
		return err
	}
	var home string
	if len(bindings) > 0 {
		home = bindings[0].Annotations[releaseNamespace]
	}
	accounts, err := u.find(ctx, serviceAccounts, func(found metav1.Object) bool {
		return shipped(hookRole)(found) && (home == "" || found.GetNamespace() == home)
	})
	if err != nil || len(accounts) > 0 {
		return err
	}
	if _, err := u.deleteAll(ctx, clusterRoleBindings, shipped(hookRole)); err != nil {
		return err
	}
	_, err = u.deleteAll(ctx, clusterRoles, shipped(hookRole))
	return err
}

// sweep deletes every registration, and reports whether there was none.
func (u *uninstaller) sweep(ctx context.Context) (bool, error) {
	clean := true
	for _, resource := range registrations {
		found, err := u.deleteAll(ctx, resource, registration.Owned)
		if err != nil {
			return false, err
		}
		clean = clean && found == 0
	}
	return clean, nil
}

// deleteAll returns how many objects matched.
func (u *uninstaller) deleteAll(ctx context.Context, resource schema.GroupVersionResource, matches filter) (int, error) {
	objects, err := u.find(ctx, resource, matches)
	if err != nil {
		return 0, err
	}
	for _, object := range objects {
		if object.DeletionTimestamp != nil {
			continue
		}
		err := u.metadata.Resource(resource).Delete(ctx, object.Name, *metav1.NewPreconditionDeleteOptions(string(object.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return 0, fmt.Errorf("delete %s/%s: %w", resource.Resource, object.Name, err)
		}
		u.say("Deleted %s/%s", resource.Resource, object.Name)
	}
	return len(objects), nil
}

func (u *uninstaller) find(ctx context.Context, resource schema.GroupVersionResource, matches filter) ([]metav1.PartialObjectMetadata, error) {
	list, err := u.metadata.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
	}
	return slices.DeleteFunc(list.Items, func(object metav1.PartialObjectMetadata) bool { return !matches(&object) }), nil
}
