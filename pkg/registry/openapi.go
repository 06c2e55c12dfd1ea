package registry

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const strategicMerge = string(types.StrategicMergePatchType)

// HideStrategicMerge keeps strategic merge patches out of the published OpenAPI,
// so that kubectl apply sends JSON merge patches, as it does for custom
// resources. A strategic merge is steered by Go struct fields, and fails inside
// free-form values such as a Tenant's data.
func HideStrategicMerge(v2 *common.Config, v3 *common.OpenAPIV3Config) {
	v2.PostProcessSpec = func(doc *spec.Swagger) (*spec.Swagger, error) {
		if doc.Paths == nil {
			return doc, nil
		}
		for _, path := range doc.Paths.Paths {
			if path.Patch != nil {
				path.Patch.Consumes = slices.DeleteFunc(slices.Clone(path.Patch.Consumes),
					func(mediaType string) bool { return mediaType == strategicMerge })
			}
		}
		return doc, nil
	}
	v3.PostProcessSpec = func(doc *spec3.OpenAPI) (*spec3.OpenAPI, error) {
		if doc.Paths == nil {
			return doc, nil
		}
		for _, path := range doc.Paths.Paths {
			if path.Patch != nil && path.Patch.RequestBody != nil {
				delete(path.Patch.RequestBody.Content, strategicMerge)
			}
		}
		return doc, nil
	}
}

// LoosenSchemas takes the fields tagged lenient out of the schemas, until restore is called. Install the API
// groups in between: server-side apply then takes those fields as they come, and validation judges them.
// With the published schema, no apply could correct a stored value of the wrong type.
func LoosenSchemas(config *common.OpenAPIV3Config) (restore func()) {
	for _, model := range []interface{ OpenAPIModelName() string }{
		v1beta2.TenantSpec{}, v1beta2.NamespaceOptions{}, v1beta2.Owner{}, v1beta2.AdditionalRoleBinding{}, v1beta2.CapsuleConfigurationSpec{},
	} {
		for field := range reflect.TypeOf(model).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Tag.Get("lenient") != "" {
				delete(config.Definitions[model.OpenAPIModelName()].Schema.Properties, name)
			}
		}
	}
	// Without definitions, the builder generates them anew.
	return func() { config.Definitions = nil }
}
