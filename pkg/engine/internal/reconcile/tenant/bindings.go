package tenant

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	// A binding is named "tenure:<Tenant>:<ClusterRole>".
	bindingPrefix = "tenure:"
	maxNameLength = 240
)

var (
	roleBindingKind = rbacv1.SchemeGroupVersion.WithKind("RoleBinding")
	// ownPolicy applies to every object that this package creates.
	ownPolicy = ledger.Policy{Protect: true, Force: true, Recreate: true}
)

// boundFor reports whether the ledger knows of a Tenant's bindings in a namespace.
func (r *Reconciler) boundFor(tenant, namespace string) bool {
	return slices.ContainsFunc(r.held(bindings, namespace), func(entry *ledger.Entry) bool { return entry.Parent.Name == tenant })
}

// syncBindings keeps one binding for each of the Tenant's ClusterRoles, and none if tenant is nil.
func (r *Reconciler) syncBindings(ctx context.Context, namespace string, tenant *capsule.Tenant) error {
	if tenant == nil {
		return r.release(ctx, bindings, namespace, "")
	}
	subjects := subjectsByRole(r.Directory.Roster().Owners(tenant), tenant.Spec.AdditionalRoleBindings, namespace)
	var list []wanted
	for _, role := range slices.Sorted(maps.Keys(subjects)) {
		binding, metadata := roleBinding(namespace, bindingName(tenant.Name, role), role, subjects[role]), tenantspec.BindingMetadata(r.validTenants.get(tenant), role)
		binding.Labels, binding.Annotations = metadata.Labels, metadata.Annotations
		object, err := ownObject(tenant.Name, binding)
		if err != nil {
			return err
		}
		list = append(list, wanted{Unstructured: object.Content, key: role})
	}
	_, err := r.keep(ctx, placement{holding: bindings, tenant: tenant.Name, namespace: namespace, prompt: true}, list)
	return err
}

// subjectsByRole lists each role's subjects in an order that does not depend on the spec's.
func subjectsByRole(owners []capsule.Owner, additional []capsule.AdditionalRoleBinding, namespace string) map[string][]rbacv1.Subject {
	holders := slices.Clone(owners)
	for _, binding := range additional {
		for _, subject := range binding.Subjects {
			holder := capsule.Owner{Kind: capsule.OwnerKind(subject.Kind), Name: subject.Name, ClusterRoles: []string{binding.ClusterRoleName}}
			if holder.Kind == capsule.OwnerServiceAccount {
				holder.Name = serviceaccount.MakeUsername(cmp.Or(subject.Namespace, namespace), subject.Name)
			}
			holders = append(holders, holder)
		}
	}
	subjects := map[string][]rbacv1.Subject{}
	for _, holder := range persona.Merge(holders) {
		for _, role := range holder.ClusterRoles {
			subjects[role] = append(subjects[role], rbacSubject(holder))
		}
	}
	return subjects
}

func rbacSubject(holder capsule.Owner) rbacv1.Subject {
	if holder.Kind == capsule.OwnerServiceAccount {
		namespace, name, _ := strings.Cut(strings.TrimPrefix(holder.Name, serviceaccount.ServiceAccountUsernamePrefix), ":")
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
	}
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: string(holder.Kind), Name: holder.Name}
}

func roleBinding(namespace, name, role string, subjects []rbacv1.Subject) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: roleBindingKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   subjects,
	}
}

func ownObject(tenant string, object runtime.Object) (apply.Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return apply.Object{Content: &unstructured.Unstructured{Object: content}, Manager: marks.TenantManager(tenant), Policy: ownPolicy}, err
}

func bindingName(tenant, role string) string {
	name := bindingPrefix + tenant + ":" + role
	if len(name) > maxNameLength {
		return strings.ToValidUTF8(name[:maxNameLength-suffixLength], "") + watch.Hash([]byte(role))[:suffixLength]
	}
	return name
}

// applyAndPrune prunes without delay, because a binding that is no longer wanted still grants access.
func (r *Reconciler) applyAndPrune(ctx context.Context, batch apply.Batch) error {
	drops, err := r.Applier.Apply(ctx, batch)
	r.Applier.Prune(ctx, batch.Parent, drops)
	return err
}
