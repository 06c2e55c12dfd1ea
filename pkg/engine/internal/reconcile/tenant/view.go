package tenant

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
)

func viewParent(tenant string) apply.Parent {
	parent := parentOf(tenant)
	parent.UID = types.UID("tenant-view:" + tenant)
	return parent
}

// syncView keeps the ClusterRole with which a Tenant's owners see their own Tenants and namespaces, and its
// binding. It removes both when the Tenant is gone. A Tenant without owners has them too: after the loss of etcd,
// only an apply takes back a binding that still names the former owners.
func (r *Reconciler) syncView(ctx context.Context, name string) error {
	ctx = fair.NewContext(ctx, fair.Share{Owner: owner, Lane: "view " + name})
	parent := viewParent(name)
	var objects []runtime.Object
	if tenant := r.Directory.ActiveTenant(name); tenant != nil {
		objects = view(name, r.Directory.Roster().Owners(tenant), r.Directory.Members(name))
	}
	err := r.applyAndPrune(ctx, apply.Batch{
		Parent: parent,
		Render: func(context.Context, bool) (rendering apply.Rendering, _ error) {
			for _, content := range objects {
				object, err := ownObject(name, content)
				if err != nil {
					return rendering, err
				}
				rendering.Objects = append(rendering.Objects, object)
			}
			return rendering, nil
		},
	})
	if err != nil {
		return err
	}
	return failureOf(r.Ledger.OfParent(parent.UID))
}

// view lets owners list and watch each of their namespaces by its name, as kubectl delete does to wait for
// the end of one. Those are cluster-scoped requests, which no RoleBinding can allow.
func view(tenant string, owners []capsule.Owner, namespaces []string) []runtime.Object {
	metadata := metav1.ObjectMeta{Name: bindingPrefix + tenant + ":owner"}
	role := &rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metadata,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{capsule.GroupName}, Resources: []string{"selftenantreviews"}, Verbs: []string{"create"}}},
	}
	// A rule without names would cover every namespace.
	if len(namespaces) > 0 {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"namespaces"}, ResourceNames: namespaces, Verbs: []string{"get", "list", "watch"},
		})
	}
	binding := &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metadata,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: role.Name},
	}
	for _, owner := range owners {
		binding.Subjects = append(binding.Subjects, rbacSubject(owner))
	}
	return []runtime.Object{role, binding}
}
