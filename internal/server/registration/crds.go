package registration

import (
	"context"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var crdResource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// crdsServing names the CRDs that serve a group version. It lists metadata and
// reads only the group's own, since a cluster's schemas can run to many megabytes.
func (a *APIServices) crdsServing(ctx context.Context, gv schema.GroupVersion) ([]string, error) {
	all, err := a.metadata.Resource(crdResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list CustomResourceDefinitions: %w", err)
	}
	var names []string
	for _, item := range all.Items {
		if _, group, _ := strings.Cut(item.Name, "."); group != gv.Group {
			continue
		}
		serves, err := a.crdServes(ctx, item.Name, gv.Version)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("read CustomResourceDefinition %s: %w", item.Name, err)
		}
		if serves {
			names = append(names, item.Name)
		}
	}
	return names, nil
}

func (a *APIServices) crdServes(ctx context.Context, name, version string) (bool, error) {
	raw, err := a.dynamic.Resource(crdResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &crd); err != nil {
		return false, err
	}
	for _, v := range crd.Spec.Versions {
		if v.Name == version && v.Served {
			return true, nil
		}
	}
	return false, nil
}
