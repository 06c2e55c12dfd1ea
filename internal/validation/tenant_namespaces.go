package validation

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// namespaceMetadata validates what a Tenant keeps on its namespaces. Tags stand for the shortest of names here,
// so a value can still be too long for some namespace.
func namespaceMetadata(m *v1beta2.AdditionalMetadata, path *field.Path) (errs field.ErrorList) {
	names := render.Names{Tenant: "t", Namespace: "n"}
	expand := func(written map[string]string, path *field.Path) map[string]string {
		expanded := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(written)) {
			if marks.IsReserved(names.Expand(key), written[key]) {
				errs = append(errs, field.Forbidden(path.Key(key), "Tenure or Kubernetes maintains this key"))
			}
			expanded[names.Expand(key)] = names.Expand(written[key])
		}
		return expanded
	}
	expanded := v1beta2.AdditionalMetadata{Labels: expand(m.Labels, path.Child("labels")), Annotations: expand(m.Annotations, path.Child("annotations"))}
	return append(errs, additionalMetadata(&expanded, path)...)
}
