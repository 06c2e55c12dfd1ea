package offline

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	ownscheme "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/scheme"
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// catalog stands in for discovery: it says of each known kind whether it is namespaced.
type catalog map[schema.GroupVersionKind]bool

func newCatalog(documents []manifest.Document) catalog {
	c := catalog{crdKind: false, {Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}: false}
	c.addClientset(reflect.TypeFor[kubernetes.Interface](), kubescheme.Scheme)
	c.addClientset(reflect.TypeFor[versioned.Interface](), ownscheme.Scheme)
	for _, document := range documents {
		if document.Object.GroupVersionKind() == crdKind {
			c.addDefinition(document.Object.Object)
		}
	}
	return c
}

// addClientset reads scopes from a clientset's signatures, as no scheme has
// them: Pods takes a namespace, and Nodes does not.
func (c catalog) addClientset(clientset reflect.Type, scheme *runtime.Scheme) {
	for group := range clientset.Methods() {
		for resource := range group.Type.Out(0).Methods() {
			if resource.Type.NumOut() != 1 {
				continue
			}
			get, ok := resource.Type.Out(0).MethodByName("Get")
			if !ok || !get.Type.Out(0).Implements(reflect.TypeFor[runtime.Object]()) {
				continue
			}
			kinds, _, _ := scheme.ObjectKinds(reflect.New(get.Type.Out(0).Elem()).Interface().(runtime.Object))
			for _, kind := range kinds {
				c[kind] = resource.Type.NumIn() == 1
			}
		}
	}
}

func (c catalog) addDefinition(definition map[string]any) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(definition, path...)
		return value
	}
	versions, _, _ := unstructured.NestedSlice(definition, "spec", "versions")
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		if name, _ := fields["name"].(string); fields["served"] != false {
			c[schema.GroupVersionKind{Group: text("spec", "group"), Version: name, Kind: text("spec", "names", "kind")}] = text("spec", "scope") != "Cluster"
		}
	}
}

// namespaced fails for a kind that no cluster with these files would serve. Any other that it does not know is taken to be namespaced.
func (c catalog) namespaced(kind schema.GroupVersionKind) (bool, error) {
	if namespaced, known := c[kind]; known {
		return namespaced, nil
	}
	served := !kubescheme.Scheme.IsGroupRegistered(kind.Group)
	for known := range c {
		served = served && known.GroupKind() != kind.GroupKind()
	}
	if !served {
		return false, fmt.Errorf("kind %s/%s is not served", kind.GroupVersion(), kind.Kind)
	}
	return true, nil
}
