package registration

import (
	"context"
	"encoding/json"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// TenancyRolePrefix starts the names of the roles that Webhooks keeps in order.
const TenancyRolePrefix = "capsule-namespace-"

// tenancyRoles holds the verbs on namespaces of the two roles whose names Capsule uses too. They are as in the chart.
var tenancyRoles = map[string][]string{
	capsule.NamespaceProvisionerRole: {"create", "get"},
	capsule.NamespaceDeleterRole:     {"get", "patch", "delete"},
}

// ensureTenancyRoles stands in for the chart, which leaves out a role that Capsule's release owns. It makes a role
// that is missing, and gives our rules to one that Capsule left: its provisioners may patch every namespace,
// which only its own webhook makes safe.
func ensureTenancyRoles(ctx context.Context, roles rbacv1client.ClusterRoleInterface, owner metav1.OwnerReference) error {
	for name, verbs := range tenancyRoles {
		want := &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: verbs}},
		}
		if err := ensureRules(ctx, roles, want); err != nil {
			return fmt.Errorf("keep ClusterRole %s: %w", name, err)
		}
	}
	return nil
}

func ensureRules(ctx context.Context, roles rbacv1client.ClusterRoleInterface, want *rbacv1.ClusterRole) error {
	live, err := roles.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if _, err = roles.Create(ctx, want, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			return nil // Another replica made it.
		}
		return err
	}
	if err != nil || live.Labels["app.kubernetes.io/name"] == "tenure" || equality.Semantic.DeepEqual(live.Rules, want.Rules) {
		return err
	}
	patch, err := json.Marshal(map[string][]rbacv1.PolicyRule{"rules": want.Rules})
	if err == nil {
		_, err = roles.Patch(ctx, want.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
