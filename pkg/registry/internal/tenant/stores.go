// Package tenant stores Tenants, TenantOwners and CapsuleConfigurations, and
// checks that their authors may bind the roles that they hand out.
package tenant

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

// Stores holds the three kinds that together say who owns what.
type Stores struct {
	Tenants        *store.REST[*v1beta2.Tenant]
	Owners         *store.REST[*v1beta2.TenantOwner]
	Configurations *store.REST[*v1beta2.CapsuleConfiguration]
	// Capsule, if set, answers Roster and DefaultAccounts in place of the stores.
	Capsule *beside.Reader

	authorizer authorizer.UnconditionalAuthorizer
	// accounts are the defaults of the flags.
	accounts      account.Defaults
	rulesOnlyWarn bool
}

// NewStores builds the storage of all three.
func NewStores(backend store.Backend, authz authorizer.UnconditionalAuthorizer, accounts account.Defaults, rulesOnlyWarn bool) (*Stores, error) {
	s := &Stores{authorizer: authz, accounts: accounts, rulesOnlyWarn: rulesOnlyWarn}
	var err error
	if s.Tenants, err = store.New(backend, s.tenantResource()); err != nil {
		return nil, err
	}
	if s.Owners, err = store.New(backend, s.ownerResource()); err != nil {
		s.Tenants.Destroy()
		return nil, err
	}
	if s.Configurations, err = store.New(backend, s.configurationResource()); err != nil {
		s.Tenants.Destroy()
		s.Owners.Destroy()
		return nil, err
	}
	return s, nil
}

// Destroy releases stores that will not be served.
func (s *Stores) Destroy() {
	s.Tenants.Destroy()
	s.Owners.Destroy()
	s.Configurations.Destroy()
}

// configuration returns the one that counts, or nil.
func (s *Stores) configuration(ctx context.Context) (*configuration, error) {
	if s.Capsule != nil {
		return s.Capsule.Configuration(ctx)
	}
	stored, err := s.Configurations.Get(request.WithNamespace(ctx, metav1.NamespaceNone), v1beta2.DefaultConfigurationName, &metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	c, _ := stored.(*configuration)
	return c, err
}

// Roster reads who is who as of now: a stale answer would admit a former owner.
// An error is the storage's own, so a client retries while that is starting.
func (s *Stores) Roster(ctx context.Context) (persona.Roster, error) {
	ctx = request.WithNamespace(ctx, metav1.NamespaceNone)
	configuration, err := s.configuration(ctx)
	if err != nil {
		return persona.Roster{}, err
	}
	if s.Capsule != nil {
		owners, err := s.Capsule.Owners(ctx)
		return persona.NewRoster(configuration, owners), err
	}
	list, err := s.Owners.List(ctx, &metainternalversion.ListOptions{})
	if err != nil {
		return persona.Roster{}, err
	}
	items := list.(*v1beta2.TenantOwnerList).Items
	owners := make([]*v1beta2.TenantOwner, len(items))
	for i := range items {
		owners[i] = &items[i]
	}
	return persona.NewRoster(configuration, owners), nil
}
