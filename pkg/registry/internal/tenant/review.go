package tenant

import (
	"context"
	"slices"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
)

// SelfReviews returns the resource selftenantreviews.
func (s *Stores) SelfReviews() rest.Storage { return selfReviews{s} }

type selfReviews struct{ stores *Stores }

var _ rest.Creater = selfReviews{} //nolint:misspell // The library spells it so.

func (selfReviews) New() runtime.Object     { return &v1beta2.SelfTenantReview{} }
func (selfReviews) Destroy()                {}
func (selfReviews) NamespaceScoped() bool   { return false }
func (selfReviews) GetSingularName() string { return "selftenantreview" }

// Create lists the caller's Tenants. It leaves out spec.data and the other owners, which no owner may read.
func (r selfReviews) Create(ctx context.Context, obj runtime.Object, validate rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if err := validate(ctx, obj); err != nil {
		return nil, err
	}
	roster, err := r.stores.Roster(ctx)
	if err != nil {
		return nil, err
	}
	list, err := r.stores.Tenants.List(ctx, &metainternalversion.ListOptions{})
	if err != nil {
		return nil, err
	}
	author := access.Author(ctx)
	caller := persona.Caller{Name: author.GetName(), Groups: author.GetGroups()}
	review := &v1beta2.SelfTenantReview{}
	for _, stored := range list.(*v1beta2.TenantList).Items {
		if !slices.ContainsFunc(roster.Owners(&stored), func(owner v1beta2.Owner) bool { return caller.Is(persona.SubjectOf(owner)) }) {
			continue
		}
		t, _ := validation.ReadTenant(&stored)
		review.Status.Tenants = append(review.Status.Tenants, v1beta2.OwnedTenant{
			Name: t.Name, State: t.Status.State, Namespaces: t.Status.Namespaces,
			NamespaceQuota: t.Spec.NamespaceOptions.Quota, ResourceQuotas: t.Spec.ResourceQuotas,
		})
	}
	return review, nil
}
