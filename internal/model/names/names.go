// Package names says under which group version each API is served. Inside the server, in its store and on its
// loopback connection, an API always has Capsule's name. Whatever the cluster or a user sees has the served one.
package names

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	windows "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	permits "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// Own says which APIs are served as tenure.dev/v1. The zero value serves all under Capsule's names.
type Own struct {
	Replications, Permits, Windows bool
}

// Of returns the group version that is served in place of one of Capsule's. It returns any other as it is.
func (o Own) Of(gv schema.GroupVersion) schema.GroupVersion {
	if o.Replications && gv == capsule.SchemeGroupVersion || o.Permits && gv == permits.SchemeGroupVersion || o.Windows && gv == windows.SchemeGroupVersion {
		return tenure.SchemeGroupVersion
	}
	return gv
}

// BesideCapsule reports whether Tenants are left to Capsule. They have no name of ours, so that is the case
// whenever the replications have one.
func (o Own) BesideCapsule() bool { return o.Replications }

// Annotation is on the APIService of tenure.dev/v1, and holds Own.String. It can be read while the server is down.
const Annotation = "tenure.dev/serves"

// String lists the APIs that have our name, as in "replications,windows".
func (o Own) String() string {
	var apis []string
	for api, own := range map[string]bool{"replications": o.Replications, "permits": o.Permits, "windows": o.Windows} {
		if own {
			apis = append(apis, api)
		}
	}
	slices.Sort(apis)
	return strings.Join(apis, ",")
}

// Parse reads what String wrote.
func Parse(text string) Own {
	apis := strings.Split(text, ",")
	return Own{Replications: slices.Contains(apis, "replications"), Permits: slices.Contains(apis, "permits"), Windows: slices.Contains(apis, "windows")}
}

// InDiscovery reads the discovery document of tenure.dev/v1.
func InDiscovery(list *metav1.APIResourceList) Own {
	has := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(resource metav1.APIResource) bool { return resource.Name == name })
	}
	return Own{Replications: has("tenantresources"), Permits: has("resourcepermits"), Windows: has("changewindows")}
}

// Resources holds the resources that can have our name, by the group version that Capsule gives them. It must
// not be changed.
var Resources = map[schema.GroupVersion][]string{
	capsule.SchemeGroupVersion: {"globaltenantresources", "tenantresources"},
	permits.SchemeGroupVersion: {"globalresourcepermittemplates", "resourcepermitoffers", "resourcepermits", "resourcepermittemplates"},
	windows.SchemeGroupVersion: {"changewindows"},
}

// CapsuleKind returns a kind of tenure.dev/v1 under Capsule's name for it, and any other kind as it is.
func CapsuleKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	if kind.GroupVersion() != tenure.SchemeGroupVersion {
		return kind
	}
	for gv, resources := range Resources {
		if slices.Contains(resources, strings.ToLower(kind.Kind)+"s") {
			return gv.WithKind(kind.Kind)
		}
	}
	return kind
}
