package replication

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/internal/model/served"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
)

// Admission holds the checks that need more than the object itself.
type Admission struct {
	Authorizer authorizer.UnconditionalAuthorizer
	Accounts   account.Defaults
	Cluster    kubernetes.Interface
	Discovery  *served.Cache
	Tenants    interface {
		rest.Getter
		rest.Lister
	}
	// Capsule, if set, is read in place of Tenants.
	Capsule *beside.Reader
	Roster  func(context.Context) (persona.Roster, error)
	// Defaults returns Accounts with what the CapsuleConfiguration changes.
	Defaults func(context.Context) (account.Defaults, error)
}

// accounts reads the configuration only for a replication that depends on it.
func (a *Admission) accounts(ctx context.Context, named bool) (account.Defaults, error) {
	if named {
		return a.Accounts, nil
	}
	return a.Defaults(ctx)
}

func (a *Admission) globalAccount(ctx context.Context, r *v1beta2.GlobalTenantResource) (account.Account, error) {
	if ref := r.Spec.ServiceAccount; ref != nil && ref.Name != "" {
		return account.Account{Namespace: ref.Namespace, Name: ref.Name}, nil
	}
	defaults, err := a.Defaults(ctx)
	return defaults.ForGlobal(account.Account{}), err
}

func (a *Admission) admitGlobal(ctx context.Context, r *v1beta2.GlobalTenantResource) error {
	runsAs, err := a.globalAccount(ctx, r)
	if err != nil {
		return err
	}
	return a.admitGlobalAs(ctx, r, runsAs)
}

func (a *Admission) admitGlobalAs(ctx context.Context, r *v1beta2.GlobalTenantResource, runsAs account.Account) error {
	if allowed, err := access.Impersonate(ctx, a.Authorizer, runsAs); allowed || err != nil {
		return err
	}
	return apierrors.NewForbidden(globalResource.GroupResource(), r.Name, fmt.Errorf(
		"%s; set spec.serviceAccount to the name and namespace of one that you may impersonate", refusal(ctx, runsAs)))
}

// namespacedAccount returns the zero account for the Tenant's executor.
func (a *Admission) namespacedAccount(ctx context.Context, r *v1beta2.TenantResource) (account.Account, error) {
	var named string
	if ref := r.Spec.ServiceAccount; ref != nil {
		named = ref.Name
	}
	defaults, err := a.accounts(ctx, named != "")
	runsAs, _ := defaults.ForNamespaced(r.Namespace, named, "")
	return runsAs, err
}

func (a *Admission) admitNamespaced(ctx context.Context, r *v1beta2.TenantResource) error {
	runsAs, err := a.namespacedAccount(ctx, r)
	if err != nil {
		return err
	}
	if runsAs.Name == "" {
		return a.admitExecutor(ctx, r)
	}
	return a.requireImpersonation(ctx, r, runsAs, refusal(ctx, runsAs))
}

// admitExecutor admits a TenantResource that runs as its Tenant's executor.
func (a *Admission) admitExecutor(ctx context.Context, r *v1beta2.TenantResource) error {
	_, tenant, err := a.tenantOf(ctx, r.Namespace)
	if err != nil {
		return apierrors.NewInternalError(fmt.Errorf("find the Tenant of namespace %s: %w", r.Namespace, err))
	}
	if tenant == nil {
		// The namespace may join any Tenant later, and nobody is asked again the first time.
		return a.requireImpersonation(ctx, r, account.Account{Namespace: a.Accounts.ServerNamespace}, fmt.Sprintf(
			"namespace %s belongs to no Tenant, so this would run as the executor of whichever it joins, and user %q cannot impersonate every ServiceAccount in namespace %s",
			r.Namespace, access.Author(ctx).GetName(), a.Accounts.ServerNamespace))
	}
	executor := a.Accounts.TenantExecutor(tenant.Name)
	why := refusal(ctx, executor)
	// Being a Tenant's owner earns nothing in the namespace that holds every executor.
	if r.Namespace != a.Accounts.ServerNamespace {
		if owns, err := a.isAdminOwner(ctx, tenant); owns || err != nil {
			return err
		}
		why += fmt.Sprintf(", and that user is not an owner of Tenant %s with the %s role", tenant.Name, v1beta2.AdminRole)
	}
	return a.requireImpersonation(ctx, r, executor, why)
}

func (a *Admission) requireImpersonation(ctx context.Context, r *v1beta2.TenantResource, runsAs account.Account, why string) error {
	if allowed, err := access.Impersonate(ctx, a.Authorizer, runsAs); allowed || err != nil {
		return err
	}
	return apierrors.NewForbidden(namespacedResource.GroupResource(), r.Name, fmt.Errorf(
		"%s; set spec.serviceAccount.name to one in namespace %s that you may impersonate", why, r.Namespace))
}

func refusal(ctx context.Context, runsAs account.Account) string {
	return fmt.Sprintf("it would run as ServiceAccount %s/%s (%s), which user %q cannot impersonate",
		runsAs.Namespace, runsAs.Name, runsAs.Username(), access.Author(ctx).GetName())
}

// tenantOf returns the name in a namespace's label, and that Tenant if it exists. It reads no cache,
// since a stale answer would admit a former owner.
func (a *Admission) tenantOf(ctx context.Context, namespace string) (string, *v1beta2.Tenant, error) {
	ns, err := a.Cluster.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if err != nil {
		return "", nil, ignoreNotFound(err)
	}
	name := ns.Labels[v1beta2.TenantLabel]
	if name == "" {
		return "", nil, nil
	}
	tenant, err := a.tenant(ctx, name)
	return name, tenant, err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// isAdminOwner ignores the Tenant's status, which may still list a former owner.
func (a *Admission) isAdminOwner(ctx context.Context, tenant *v1beta2.Tenant) (bool, error) {
	roster, err := a.Roster(ctx)
	if err != nil {
		return false, err
	}
	requester := access.Author(ctx)
	caller := persona.Caller{Name: requester.GetName(), Groups: requester.GetGroups()}
	return slices.ContainsFunc(roster.Owners(tenant), func(owner v1beta2.Owner) bool {
		return slices.Contains(owner.ClusterRoles, v1beta2.AdminRole) && caller.Is(persona.SubjectOf(owner))
	}), nil
}
