package workloads

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// clusterDefaults knows the classes of one kind that kube-apiserver gives to an object that names none. It does so
// before any webhook is called, so a Tenant's default has to replace them.
type clusterDefaults struct {
	informer  cache.SharedIndexInformer
	isDefault func(class any) bool
}

func isDefaultPriority(object any) bool {
	class, ok := object.(*schedulingv1.PriorityClass)
	return ok && class.GlobalDefault
}

func isDefaultStorage(object any) bool {
	class, ok := object.(*storagev1.StorageClass)
	return ok && (class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true")
}

func isDefaultIngress(object any) bool {
	class, ok := object.(*networkingv1.IngressClass)
	return ok && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
}

func (c clusterDefaults) onChange(changed func()) error {
	_, err := c.informer.AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: c.isDefault,
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: func(any) { changed() }, DeleteFunc: func(any) { changed() }},
	})
	return err
}

// names is sorted.
func (c clusterDefaults) names() (names []string) {
	for _, class := range c.informer.GetStore().List() {
		if c.isDefault(class) {
			names = append(names, class.(metav1.Object).GetName())
		}
	}
	slices.Sort(names)
	return names
}

// unchosen reports whether an object may have come by this class without naming one.
func (c clusterDefaults) unchosen(name *string) bool {
	if name == nil {
		return true
	}
	class, _, _ := c.informer.GetStore().GetByKey(*name) // A store cannot fail.
	return c.isDefault(class)
}
