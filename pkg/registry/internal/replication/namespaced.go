package replication

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

var namespacedResource = v1beta2.SchemeGroupVersion.WithResource("tenantresources")

// NewNamespacedStore builds the storage of TenantResources.
func NewNamespacedStore(backend store.Backend, admission *Admission) (*store.REST[*v1beta2.TenantResource], error) {
	strategy := namespacedStrategy{
		statusOf:  func(r *v1beta2.TenantResource) *v1beta2.ReplicationStatus { return &r.Status },
		admission: admission,
	}
	return store.New(backend, store.Resource[*v1beta2.TenantResource]{
		Name:        namespacedResource,
		Singular:    "tenantresource",
		ShortNames:  []string{"tr"},
		Namespaced:  true,
		New:         func() *v1beta2.TenantResource { return &v1beta2.TenantResource{} },
		NewList:     func() runtime.Object { return &v1beta2.TenantResourceList{} },
		Strategy:    strategy,
		Columns:     strategy.columns(),
		AdmitSpec:   strategy.admitSpec,
		AdmitUpdate: strategy.admitUpdate,
	})
}

type namespacedStrategy struct {
	statusOf[*v1beta2.TenantResource]
	admission *Admission
}

func (namespacedStrategy) Spec(r *v1beta2.TenantResource) any        { return r.Spec }
func (namespacedStrategy) CopySpec(dst, src *v1beta2.TenantResource) { dst.Spec = src.Spec }

func (s namespacedStrategy) Prepare(ctx context.Context, r, old *v1beta2.TenantResource) {
	admit := func() error { return s.admission.admitNamespaced(ctx, r) }
	author{s.admission, r, &r.Status, r.Spec.ServiceAccount != nil, admit}.record(ctx, old, old == nil || !store.SameSpec(r.Spec, old.Spec))
}

func (namespacedStrategy) Validate(_ context.Context, r, _ *v1beta2.TenantResource) field.ErrorList {
	return validation.TenantResource(r)
}

func (s namespacedStrategy) Warnings(ctx context.Context, r *v1beta2.TenantResource) []string {
	return append(validation.TenantResourceWarnings(r), s.admission.unservedKinds(ctx, &r.Spec.ReplicationSpec)...)
}

// admitSpec tells only an author who may use the account what rights it lacks.
func (s namespacedStrategy) admitSpec(ctx context.Context, r *v1beta2.TenantResource) error {
	if err := s.admission.admitNamespaced(ctx, r); err != nil {
		return err
	}
	if runsAs, err := s.admission.namespacedAccount(ctx, r); err == nil {
		s.admission.warnOfMissingRights(ctx, runsAs, namespacedSelection(r), r.Spec.Resources)
	}
	return s.admission.requireRecorded(ctx, namespacedResource.GroupResource(), r, r.Status.Authority)
}

func (s namespacedStrategy) admitUpdate(ctx context.Context, r, old *v1beta2.TenantResource) error {
	s.admission.warnOfDeselection(ctx, namespacedSelection(old), namespacedSelection(r))
	return nil
}
