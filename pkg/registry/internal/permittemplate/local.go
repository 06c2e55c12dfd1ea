package permittemplate

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/tenure-k8s/tenure/internal/validation"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

type local = addons.ResourcePermitTemplate

// NewLocalStore builds the storage of ResourcePermitTemplates.
func NewLocalStore(backend store.Backend, authz authorizer.UnconditionalAuthorizer) (*store.REST[*addons.ResourcePermitTemplate], error) {
	return store.New(backend, localResource(authz))
}

func localResource(authz authorizer.UnconditionalAuthorizer) store.Resource[*local] {
	strategy := localStrategy{kind[*local]{
		resource:   addons.SchemeGroupVersion.WithResource("resourcepermittemplates"),
		offer:      blueprint.Local,
		status:     func(t *local) *addons.TemplateStatus { return &t.Status },
		authorizer: authz,
	}}
	return store.Resource[*local]{
		Name:       strategy.resource,
		Singular:   "resourcepermittemplate",
		ShortNames: []string{"rpt"},
		Namespaced: true,
		New:        func() *local { return &local{} },
		NewList:    func() runtime.Object { return &addons.ResourcePermitTemplateList{} },
		Strategy:   strategy,
		Columns:    strategy.columns(),
		AdmitSpec:  strategy.admit,
	}
}

type localStrategy struct{ kind[*local] }

func (localStrategy) Spec(t *local) any        { return t.Spec }
func (localStrategy) CopySpec(dst, src *local) { dst.Spec = src.Spec }

func (localStrategy) Validate(_ context.Context, t, _ *local) field.ErrorList {
	return validation.ResourcePermitTemplate(t)
}
