package replication

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

var globalResource = v1beta2.SchemeGroupVersion.WithResource("globaltenantresources")

// NewGlobalStore builds the storage of GlobalTenantResources.
func NewGlobalStore(backend store.Backend, admission *Admission) (*store.REST[*v1beta2.GlobalTenantResource], error) {
	strategy := globalStrategy{
		statusOf:  func(r *v1beta2.GlobalTenantResource) *v1beta2.ReplicationStatus { return &r.Status },
		admission: admission,
	}
	scope := store.Column[*v1beta2.GlobalTenantResource]{Name: "Scope", Wide: true, Description: "What the blocks are rendered for.",
		Cell: func(r *v1beta2.GlobalTenantResource) any { return string(r.Spec.Scope) }}
	return store.New(backend, store.Resource[*v1beta2.GlobalTenantResource]{
		Name:        globalResource,
		Singular:    "globaltenantresource",
		ShortNames:  []string{"gtr"},
		New:         func() *v1beta2.GlobalTenantResource { return &v1beta2.GlobalTenantResource{} },
		NewList:     func() runtime.Object { return &v1beta2.GlobalTenantResourceList{} },
		Strategy:    strategy,
		Columns:     strategy.columns(scope),
		AdmitSpec:   strategy.admitSpec,
		AdmitUpdate: strategy.admitUpdate,
	})
}

type globalStrategy struct {
	statusOf[*v1beta2.GlobalTenantResource]
	admission *Admission
}

func (globalStrategy) Spec(r *v1beta2.GlobalTenantResource) any        { return r.Spec }
func (globalStrategy) CopySpec(dst, src *v1beta2.GlobalTenantResource) { dst.Spec = src.Spec }

func (s globalStrategy) Prepare(ctx context.Context, r, old *v1beta2.GlobalTenantResource) {
	admit := func() error { return s.admission.admitGlobal(ctx, r) }
	author{s.admission, r, &r.Status, r.Spec.ServiceAccount != nil, admit}.record(ctx, old, old == nil || !store.SameSpec(r.Spec, old.Spec))
}

func (globalStrategy) Validate(_ context.Context, r, old *v1beta2.GlobalTenantResource) field.ErrorList {
	errs := validation.GlobalTenantResource(r)
	if old != nil && old.Spec.Scope != r.Spec.Scope && r.Spec.Rollout != nil {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "scope"),
			"a change of scope replaces every destination, so it cannot go by waves: leave out rollout for this one change"))
	}
	return errs
}

func (s globalStrategy) Warnings(ctx context.Context, r *v1beta2.GlobalTenantResource) []string {
	return append(validation.GlobalTenantResourceWarnings(r), s.admission.unservedKinds(ctx, &r.Spec.ReplicationSpec)...)
}

// admitSpec tells only an author who may use the account what rights it lacks.
func (s globalStrategy) admitSpec(ctx context.Context, r *v1beta2.GlobalTenantResource) error {
	runsAs, err := s.admission.globalAccount(ctx, r)
	if err == nil {
		err = s.admission.admitGlobalAs(ctx, r, runsAs)
	}
	if err != nil {
		return err
	}
	s.admission.warnOfMissingRights(ctx, runsAs, globalSelection(r), r.Spec.Resources)
	return s.admission.requireRecorded(ctx, globalResource.GroupResource(), r, r.Status.Authority)
}

func (s globalStrategy) admitUpdate(ctx context.Context, r, old *v1beta2.GlobalTenantResource) error {
	s.admission.warnOfDeselection(ctx, globalSelection(old), globalSelection(r))
	return nil
}
