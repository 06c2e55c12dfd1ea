package tenant

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
)

// DefaultAccounts reads the accounts of replications that name none, as of now. An error is an API status error.
func (s *Stores) DefaultAccounts(ctx context.Context) (account.Defaults, error) {
	stored, err := s.configuration(ctx)
	if err != nil {
		return account.Defaults{}, err
	}
	chosen, err := validation.ReadImpersonation(stored)
	if err != nil {
		return account.Defaults{}, apierrors.NewBadRequest(err.Error() + "; correct it, or set spec.serviceAccount")
	}
	return s.accounts.With(chosen), nil
}

// admitConfigurationDelete admits a deletion as a change to an empty configuration.
func (s *Stores) admitConfigurationDelete(ctx context.Context, c *configuration) error {
	if c.Name != v1beta2.DefaultConfigurationName {
		return nil
	}
	return s.requireImpersonate(ctx, nil, c)
}

// requireImpersonate checks the default accounts that a change puts to use, since replications that exist
// start to run as them. c is nil for a deletion.
func (s *Stores) requireImpersonate(ctx context.Context, c, old *configuration) error {
	var used []accountUse
	// An invalid value stops those replications, so it puts no account to use.
	if chosen, err := validation.ReadImpersonation(c); err == nil {
		former, stopped := validation.ReadImpersonation(old)
		before, after := s.accounts.With(former), s.accounts.With(chosen)
		if global := after.ForGlobal(account.Account{}); stopped != nil || global != before.ForGlobal(account.Account{}) {
			used = append(used, accountUse{global, fmt.Sprintf("GlobalTenantResources would run as ServiceAccount %s/%s", global.Namespace, global.Name)})
		}
		if stopped != nil || after.Tenant != before.Tenant {
			used = append(used, namespacedUse(after))
		}
	}
	for _, use := range used {
		allowed, err := access.Impersonate(ctx, s.authorizer, use.account)
		if err != nil {
			return err
		}
		if !allowed {
			return apierrors.NewForbidden(configurationsName.GroupResource(), v1beta2.DefaultConfigurationName, fmt.Errorf(
				"spec.impersonation: unless they name an account, %s, which user %q cannot impersonate", use.description, access.Author(ctx).GetName()))
		}
	}
	return nil
}

// accountUse is an account that is put to use. An empty namespace or name stands for all.
type accountUse struct {
	account     account.Account
	description string
}

func namespacedUse(d account.Defaults) accountUse {
	if d.Tenant != "" {
		return accountUse{account.Account{Name: d.Tenant}, fmt.Sprintf("TenantResources would run as the ServiceAccount %s of any namespace", d.Tenant)}
	}
	return accountUse{account.Account{Namespace: d.ServerNamespace}, "TenantResources would run as the executors in namespace " + d.ServerNamespace}
}
