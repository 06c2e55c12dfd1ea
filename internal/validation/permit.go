package validation

import (
	"bytes"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// ResourcePermit validates a permit that is created at now, as far as that is
// possible without its template.
func ResourcePermit(permit *addons.ResourcePermit, now time.Time) field.ErrorList {
	spec, path := &permit.Spec, field.NewPath("spec")
	var errs field.ErrorList
	if permit.Name != "" {
		errs = invalid(permit.Name, field.NewPath("metadata", "name"), content.IsDNS1123Subdomain(permit.Name))
	}
	errs = append(errs, oneOf(spec.Template.Kind, path.Child("template", "kind"),
		addons.ResourcePermitTemplateKind, addons.GlobalResourcePermitTemplateKind)...)
	errs = append(errs, required(spec.Template.Name, path.Child("template", "name"), content.IsDNS1123Subdomain)...)
	if spec.Params != nil && len(spec.Params.Raw) > 0 && !bytes.HasPrefix(spec.Params.Raw, []byte("{")) {
		errs = append(errs, field.TypeInvalid(path.Child("params"), field.OmitValueType{}, "must be an object"))
	}
	if spec.Duration != "" {
		errs = append(errs, Duration(spec.Duration, path.Child("duration"))...)
	}
	if start := spec.StartTime; start != nil && !start.After(now) {
		errs = append(errs, field.Invalid(path.Child("startTime"), start.UTC().Format(time.RFC3339), "must be in the future"))
	}
	return errs
}
