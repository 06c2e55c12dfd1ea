package registry

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/tenure-k8s/tenure/internal/model/names"
	addonsalpha "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// StorageCodec stores each kind under Capsule's name for it, whichever name a request used. The codec takes
// the first of these versions that has the kind, so tenure.dev/v1 must come last.
var StorageCodec = Codecs.LegacyCodec(capsule.SchemeGroupVersion, addons.SchemeGroupVersion, addonsalpha.SchemeGroupVersion, tenure.SchemeGroupVersion)

// renamedKinds holds the kinds that each API brings to tenure.dev/v1. The scheme always knows them under both
// names, because a stored object may have managedFields that were written under either.
var renamedKinds = map[schema.GroupVersion][]runtime.Object{
	capsule.SchemeGroupVersion: {
		&capsule.TenantResource{}, &capsule.TenantResourceList{}, &capsule.GlobalTenantResource{}, &capsule.GlobalTenantResourceList{},
		&capsule.ReplicationPreview{}, &capsule.RolloutAction{}, &capsule.RolloutHistory{},
		&managed.ProcessedItemList{}, &managed.ProcessedItemOptions{},
	},
	addons.SchemeGroupVersion: {
		&addons.ResourcePermit{}, &addons.ResourcePermitList{}, &addons.ResourcePermitOffer{}, &addons.ResourcePermitOfferList{},
		&addons.ResourcePermitTemplate{}, &addons.ResourcePermitTemplateList{},
		&addons.GlobalResourcePermitTemplate{}, &addons.GlobalResourcePermitTemplateList{},
		&managed.ProcessedItemList{}, &managed.ProcessedItemOptions{},
	},
	addonsalpha.SchemeGroupVersion: {
		&addonsalpha.ChangeWindow{}, &addonsalpha.ChangeWindowList{}, &addonsalpha.ChangeWindowPreview{},
		&managed.ProcessedItemList{}, &managed.ProcessedItemOptions{},
	},
}

// Install serves groups that are already merged. An API that has our name is installed a second time, as
// tenure.dev/v1, and its Capsule name is then left to the loopback clients. Call it once, before PrepareRun.
func Install(server *genericapiserver.GenericAPIServer, config *genericapiserver.Config, own names.Own, groups []*genericapiserver.APIGroupInfo) error {
	restore := LoosenSchemas(config.OpenAPIV3Config)
	defer restore()
	for _, group := range withOwnNames(own, groups) {
		if err := server.InstallAPIGroup(group); err != nil {
			return err
		}
		if err := hideRenamed(server, own, group); err != nil {
			return err
		}
	}
	publishServedKinds(own, config.OpenAPIConfig, config.OpenAPIV3Config)
	return nil
}

// withOwnNames adds the storage of the renamed resources to the group tenure.dev, which it makes if need be.
func withOwnNames(own names.Own, groups []*genericapiserver.APIGroupInfo) []*genericapiserver.APIGroupInfo {
	renamed := map[string]rest.Storage{}
	for _, group := range groups {
		for _, gv := range group.PrioritizedVersions {
			for path, storage := range group.VersionedResourcesStorageMap[gv.Version] {
				if resource, _, _ := strings.Cut(path, "/"); own.Of(gv) != gv && slices.Contains(names.Resources[gv], resource) {
					renamed[path] = storage
				}
			}
		}
	}
	if len(renamed) == 0 {
		return groups
	}
	ours := newGroup(tenure.GroupName)
	ours.NegotiatedSerializer = withOwnName{ours.NegotiatedSerializer}
	ours.VersionedResourcesStorageMap[tenure.SchemeGroupVersion.Version] = renamed
	return MergeGroups(append([]*genericapiserver.APIGroupInfo{ours}, groups...)...)
}

// publishServedKinds has the OpenAPI documents give each schema only the name under which it is served. The
// field managers have been built by then, and keep both.
func publishServedKinds(own names.Own, v2 *common.Config, v3 *common.OpenAPIV3Config) {
	hasOwnName := map[reflect.Type]bool{}
	for gv, kinds := range renamedKinds {
		for _, kind := range kinds {
			t := reflect.TypeOf(kind).Elem()
			hasOwnName[t] = hasOwnName[t] || own.Of(gv) != gv
		}
	}
	published := runtime.NewScheme()
	for kind, t := range Scheme.AllKnownTypes() {
		gv := kind.GroupVersion()
		served, renamable := hasOwnName[t]
		if gv.Version == runtime.APIVersionInternal || own.Of(gv) != gv || gv == tenure.SchemeGroupVersion && renamable && !served {
			continue
		}
		published.AddKnownTypeWithName(kind, reflect.New(t).Interface().(runtime.Object))
	}
	namer, renamed := openapi.NewDefinitionNamer(published), ownSchemaNames(own)
	definitionName := func(model string) (string, spec.Extensions) {
		name, extensions := namer.GetDefinitionName(model)
		return cmp.Or(renamed[model], name), extensions
	}
	v2.GetDefinitionName, v3.GetDefinitionName = definitionName, definitionName
}

// ownSchemaNames gives the schemas of the kinds that have our name a name in our group, by model. Otherwise they
// would be named as those of Capsule's CRDs are, and a client that joins the v3 documents would lose one of each pair.
func ownSchemaNames(own names.Own) map[string]string {
	renamed := map[string]string{}
	for gv, kinds := range renamedKinds {
		for _, kind := range kinds {
			model := kind.(interface{ OpenAPIModelName() string }).OpenAPIModelName()
			if own.Of(gv) != gv && !strings.HasPrefix(model, "dev.tenure.") {
				renamed[model] = "dev.tenure.v1." + reflect.TypeOf(kind).Elem().Name()
			}
		}
	}
	return renamed
}
