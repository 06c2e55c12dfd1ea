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

type global = addons.GlobalResourcePermitTemplate

// NewGlobalStore builds the storage of GlobalResourcePermitTemplates.
func NewGlobalStore(backend store.Backend, authz authorizer.UnconditionalAuthorizer) (*store.REST[*addons.GlobalResourcePermitTemplate], error) {
	return store.New(backend, globalResource(authz))
}

func globalResource(authz authorizer.UnconditionalAuthorizer) store.Resource[*global] {
	strategy := globalStrategy{kind[*global]{
		resource:   addons.SchemeGroupVersion.WithResource("globalresourcepermittemplates"),
		offer:      blueprint.Global,
		status:     func(t *global) *addons.TemplateStatus { return &t.Status },
		authorizer: authz,
	}}
	return store.Resource[*global]{
		Name:       strategy.resource,
		Singular:   "globalresourcepermittemplate",
		ShortNames: []string{"grpt"},
		New:        func() *global { return &global{} },
		NewList:    func() runtime.Object { return &addons.GlobalResourcePermitTemplateList{} },
		Strategy:   strategy,
		Columns:    strategy.columns(),
		AdmitSpec:  strategy.admit,
	}
}

type globalStrategy struct{ kind[*global] }

func (globalStrategy) Spec(t *global) any        { return t.Spec }
func (globalStrategy) CopySpec(dst, src *global) { dst.Spec = src.Spec }

func (globalStrategy) Validate(_ context.Context, t, _ *global) field.ErrorList {
	return validation.GlobalResourcePermitTemplate(t)
}
