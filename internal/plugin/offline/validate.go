package offline

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/validation"
	windows "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// validate reports what the server would say to the creation of an object.
func (w *world) validate(e *entry) {
	object, ok := e.typed.(metav1.Object)
	if !ok {
		return
	}
	if prefix := object.GetGenerateName(); object.GetName() == "" && prefix != "" {
		// A server would pick these five characters at random.
		object.SetName(fmt.Sprintf("%.58sxxxxx", prefix))
	}
	errs, warnings := w.check(e.typed)
	if len(errs) == 0 {
		pathSegment := func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
		errs = apivalidation.ValidateObjectMetaAccessor(object, object.GetNamespace() != "", pathSegment, field.NewPath("metadata"))
	}
	if w.report.failFields(e.where, errs); len(errs) == 0 && warnings != nil {
		w.report.warn(e.where, warnings()...)
	}
}

// check returns an object's errors. Warnings may only be asked for if there are none.
func (w *world) check(object runtime.Object) (errs field.ErrorList, warnings func() []string) {
	switch o := object.(type) {
	case *capsule.Tenant:
		return validation.Tenant(o), func() []string { return w.tenantWarnings(o) }
	case *capsule.TenantOwner:
		return validation.TenantOwner(o), nil
	case *capsule.CapsuleConfiguration:
		return validation.Configuration(o), func() []string { return validation.ConfigurationWarnings(o) }
	case *capsule.TenantResource:
		return validation.TenantResource(o), func() []string {
			return append(validation.TenantResourceWarnings(o), w.unservedKinds(&o.Spec.ReplicationSpec)...)
		}
	case *capsule.GlobalTenantResource:
		return validation.GlobalTenantResource(o), func() []string {
			return append(validation.GlobalTenantResourceWarnings(o), w.unservedKinds(&o.Spec.ReplicationSpec)...)
		}
	case *addons.ResourcePermitTemplate:
		return validation.ResourcePermitTemplate(o), func() []string { return validation.PermitTemplateWarnings(&o.Spec.TemplateSpec) }
	case *addons.GlobalResourcePermitTemplate:
		return validation.GlobalResourcePermitTemplate(o), func() []string { return validation.PermitTemplateWarnings(&o.Spec.TemplateSpec) }
	case *addons.ResourcePermit:
		return validation.ResourcePermit(o, w.now), nil
	case *windows.ChangeWindow:
		return validation.ChangeWindow(o, nil, w.now), func() []string { return validation.ChangeWindowWarnings(o) }
	}
	return nil, nil
}

func (w *world) tenantWarnings(tenant *capsule.Tenant) []string {
	warnings := validation.TenantWarnings(tenant)
	// Without the configuration, who counts as a user is not known.
	if w.configured {
		warnings = append(warnings, validation.UnlistedOwnerWarnings(tenant, w.roster.Users())...)
	}
	return warnings
}

func (w *world) unservedKinds(spec *capsule.ReplicationSpec) []string {
	var warnings []string
	for _, use := range validation.Kinds(spec) {
		if _, err := w.catalog.namespaced(use.Kind); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: %v by the cluster", use.Path, err))
		}
	}
	return warnings
}
