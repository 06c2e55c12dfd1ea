package v1beta2

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/pkg/apis/internal/rawjson"
)

func addDefaults(scheme *runtime.Scheme) error {
	for _, kind := range []runtime.Object{&ResourcePermit{}, &ResourcePermitTemplate{}, &GlobalResourcePermitTemplate{}} {
		scheme.AddTypeDefaultingFunc(kind, func(obj any) { obj.(interface{ Default() }).Default() })
	}
	return nil
}

// Default puts the permit in its stored form.
func (p *ResourcePermit) Default() {
	p.Spec.Requester = nil
	if p.Spec.Params != nil {
		rawjson.Canonicalize(p.Spec.Params)
	}
}

// Default fills in the fields that were left out.
func (t *ResourcePermitTemplate) Default() { t.Spec.setDefaults() }

// Default fills in the fields that were left out.
func (t *GlobalResourcePermitTemplate) Default() { t.Spec.setDefaults() }

func (s *TemplateSpec) setDefaults() {
	for i := range s.Resources {
		group := &s.Resources[i]
		group.Policy.Default()
		for j := range group.Targets {
			rawjson.Canonicalize(&group.Targets[j])
		}
	}
	if s.ParamSchema != nil {
		rawjson.Canonicalize(s.ParamSchema)
	}
	if s.Context != nil {
		for i := range s.Context.Resources {
			s.Context.Resources[i].Default()
		}
	}
}
