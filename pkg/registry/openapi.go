package registry

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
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
