package e2e

import (
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
)

// tenantLabel makes a namespace a member of a Tenant.
const tenantLabel = "capsule.clastix.io/tenant"

// Namespace makes ${id}-suffix, labelled test=${id} and with any "key=value" labels.
func (f *fixture) Namespace(suffix string, labels ...string) string {
	f.t.Helper()
	f.Must(f.TryCreateNamespace(f.Name(suffix), append([]string{"test=${id}"}, labels...)...))
	return f.Name(suffix)
}

// Tenant makes the Tenant ${id}-suffix, labelled test=${id} and owned by the
// user ${id}-suffix-owner, and a member ${id}-<namespace> for each namespace.
// It returns once the Tenant's status counts them.
func (f *fixture) Tenant(suffix string, namespaces ...string) ref {
	f.t.Helper()
	tenant := f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: "${name}", labels: {test: "${id}"}}
spec:
  owners: [{kind: User, name: "${name}-owner"}]
`, "name", f.Name(suffix))
	for _, namespace := range namespaces {
		f.Namespace(namespace, tenantLabel+"="+tenant.Name)
	}
	if len(namespaces) > 0 {
		f.WaitText(tenant, fmt.Sprint(len(namespaces)), "status", "size")
	}
	return tenant
}

// allow is a rule from comma-separated verbs and resources of one group:
// allow("get,patch", "configmaps"), allow("*", "deployments/scale.apps").
func allow(verbs, resource string, names ...string) rbacv1.PolicyRule {
	parsed := schema.ParseGroupResource(resource)
	return rbacv1.PolicyRule{
		Verbs:         strings.Split(verbs, ","),
		APIGroups:     []string{parsed.Group},
		Resources:     strings.Split(parsed.Resource, ","),
		ResourceNames: names,
	}
}

// ServiceAccount makes an account that holds the rules in every namespace, and
// returns its username. For rights in one namespace, pass none and call Grant.
func (f *fixture) ServiceAccount(namespace, name string, rules ...rbacv1.PolicyRule) string {
	f.t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: f.Expand(namespace), Name: f.Expand(name)}}
	_, err := f.Client.CoreV1().ServiceAccounts(account.Namespace).Create(f.Ctx(), account, metav1.CreateOptions{})
	f.Must(err)
	username := "system:serviceaccount:" + account.Namespace + ":" + account.Name
	if len(rules) > 0 {
		f.Grant(username, "", rules...)
	}
	return username
}

// Grant gives a user the rules in a namespace, or everywhere if it is empty. It
// returns the binding, once that has taken effect.
func (f *fixture) Grant(user, namespace string, rules ...rbacv1.PolicyRule) ref {
	f.t.Helper()
	user, namespace = f.Expand(user), f.Expand(namespace)
	rbac, name := f.Client.RbacV1(), f.Name(rand.String(5))
	metadata := metav1.ObjectMeta{Name: name}
	// Only this role allows the probe, whatever else the user holds.
	probe := allow("get", "probes.e2e.tenure.dev", name)
	role := &rbacv1.ClusterRole{ObjectMeta: metadata, Rules: append(slices.Clone(rules), probe)}
	_, err := rbac.ClusterRoles().Create(f.Ctx(), role, metav1.CreateOptions{})
	f.Must(err)

	binding := refTo("ClusterRoleBinding", namespace, name)
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	roleRef := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(f.Ctx(),
			&rbacv1.ClusterRoleBinding{ObjectMeta: metadata, Subjects: subjects, RoleRef: roleRef}, metav1.CreateOptions{})
	} else {
		binding.Kind = "RoleBinding"
		_, err = rbac.RoleBindings(namespace).Create(f.Ctx(),
			&rbacv1.RoleBinding{ObjectMeta: metadata, Subjects: subjects, RoleRef: roleRef}, metav1.CreateOptions{})
	}
	f.Must(err)
	f.Eventually(func() error {
		return differs("effect of "+binding.String(), f.Can(user, namespace, probe), true)
	})
	return binding
}

// Can asks whether a user, in no group, may use a rule's first verb on its first resource.
func (f *fixture) Can(user, namespace string, rule rbacv1.PolicyRule) bool {
	f.t.Helper()
	attributes := &authorizationv1.ResourceAttributes{Namespace: f.Expand(namespace), Verb: rule.Verbs[0], Group: rule.APIGroups[0]}
	attributes.Resource, attributes.Subresource, _ = strings.Cut(rule.Resources[0], "/")
	if len(rule.ResourceNames) > 0 {
		attributes.Name = rule.ResourceNames[0]
	}
	review, err := f.admin.Client.AuthorizationV1().SubjectAccessReviews().Create(f.Ctx(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: f.Expand(user), ResourceAttributes: attributes},
	}, metav1.CreateOptions{})
	f.Must(err)
	return review.Status.Allowed
}
