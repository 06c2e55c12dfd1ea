package registry

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// FitOpenAPIV2 makes the OpenAPI v2 document safe for the clients that read the cluster's merged one.
func FitOpenAPIV2(config *common.Config) {
	earlier := config.PostProcessSpec
	config.PostProcessSpec = func(doc *spec.Swagger) (*spec.Swagger, error) {
		for name, definition := range doc.Definitions {
			// kube-apiserver merges one copy of a shared type for each APIService, and renames those that differ
			// from its own. Clients cannot parse a document in which two definitions claim one kind.
			if strings.HasPrefix(name, "io.k8s.") || strings.HasPrefix(name, "dev.tenure.managed.") {
				delete(definition.Extensions, "x-kubernetes-group-version-kind")
			}
			// Version 2 cannot say that further fields are allowed, and kubectl checks a List against it. Such a
			// type is published without its fields, as Kubernetes does for custom resources.
			if open, _ := definition.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); open || name == (runtime.RawExtension{}).OpenAPIModelName() {
				definition.Type, definition.Properties, definition.Required = nil, nil, nil
				doc.Definitions[name] = definition
			}
		}
		if earlier == nil {
			return doc, nil
		}
		return earlier(doc)
	}
}
