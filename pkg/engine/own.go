package engine

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
	addonsv1alpha1 "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addonsv1beta2 "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsulev1beta2 "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

// newMapper returns a mapper that finds the kinds of the enabled APIs under either name.
func (c Config) newMapper(cluster kubernetes.Interface) *kinds.Mapper {
	enabled := map[schema.GroupVersion]bool{
		capsulev1beta2.SchemeGroupVersion: c.Replications, addonsv1beta2.SchemeGroupVersion: c.Permits, addonsv1alpha1.SchemeGroupVersion: c.Windows,
	}
	mapper := kinds.NewMapper(cluster.Discovery().RESTClient())
	mapper.Own = map[schema.GroupVersionKind]schema.GroupVersionKind{}
	for _, served := range ownkinds.Served(c.Names) {
		if recorded := names.CapsuleKind(served); enabled[recorded.GroupVersion()] {
			mapper.Own[recorded] = served
		}
	}
	return mapper
}

// ownKinds returns the kinds that no namespace may be owned by. While Capsule has the Tenants, the namespaces are its business.
func (t *term) ownKinds() ownkinds.List {
	if t.CapsuleHasTenants != nil && t.CapsuleHasTenants() {
		return nil
	}
	return ownkinds.Served(t.Names)
}
