// Package account decides which ServiceAccount a replication runs as. The
// registry checks the author against that account and the engine impersonates
// it, so both must get the same answer.
package account

import (
	"cmp"
	"errors"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	// DefaultExecutor is the account, in the server's namespace, of a
	// GlobalTenantResource that names none.
	DefaultExecutor = "tenure-executor"

	tenantExecutorPrefix = "tenure-tenant-"
)

// Account is a ServiceAccount.
type Account struct {
	Namespace string
	Name      string
}

// Username is the name under which the account authenticates.
func (a Account) Username() string {
	return serviceaccount.MakeUsername(a.Namespace, a.Name)
}

// Defaults holds the server options that choose an account.
type Defaults struct {
	// ServerNamespace holds the executors.
	ServerNamespace string
	// Tenant names an account in a TenantResource's own namespace. Optional.
	Tenant string
	// Global is the account for GlobalTenantResources. Optional.
	Global Account
}

// Validate refuses half a global account.
func (d Defaults) Validate() error {
	if (d.Global.Name == "") != (d.Global.Namespace == "") {
		return errors.New("--global-default-service-account and --global-default-service-account-namespace must be set together")
	}
	return nil
}

// With returns the defaults with those that the CapsuleConfiguration sets in their place.
func (d Defaults) With(chosen capsule.Impersonation) Defaults {
	d.Tenant = cmp.Or(chosen.TenantDefaultServiceAccount, d.Tenant)
	d.Global = cmp.Or(Account{Namespace: chosen.GlobalDefaultServiceAccountNamespace, Name: chosen.GlobalDefaultServiceAccount}, d.Global)
	return d
}

// ForGlobal resolves a GlobalTenantResource's account. named is zero if the spec has none.
func (d Defaults) ForGlobal(named Account) Account {
	switch {
	case named.Name != "":
		return named
	case d.Global.Name != "":
		return d.Global
	}
	return Account{Namespace: d.ServerNamespace, Name: DefaultExecutor}
}

// ForNamespaced resolves the account of a TenantResource in a namespace of the
// given Tenant. name and tenant may be empty. It reports false if the account
// would be the Tenant's executor and there is no Tenant.
func (d Defaults) ForNamespaced(namespace, name, tenant string) (Account, bool) {
	switch {
	case name != "":
		return Account{Namespace: namespace, Name: name}, true
	case d.Tenant != "":
		return Account{Namespace: namespace, Name: d.Tenant}, true
	case tenant != "":
		return d.TenantExecutor(tenant), true
	}
	return Account{}, false
}

// TenantExecutor is the account that holds admin in one Tenant's namespaces.
func (d Defaults) TenantExecutor(tenant string) Account {
	return Account{Namespace: d.ServerNamespace, Name: tenantExecutorPrefix + tenant}
}

// ExecutorsTenant reports which Tenant's executor a username is, if any.
func (d Defaults) ExecutorsTenant(username string) (tenant string, ok bool) {
	return strings.CutPrefix(username, d.TenantExecutor("").Username())
}
