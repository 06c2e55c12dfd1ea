package server

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/tenure-k8s/tenure/pkg/registry"
)

func TestEnabledVersionsOfAGroupAreMerged(t *testing.T) {
	beta, alpha := schema.GroupVersion{Group: "example.com", Version: "v1beta2"}, schema.GroupVersion{Group: "example.com", Version: "v1alpha1"}
	for _, enabled := range [][]schema.GroupVersion{{beta, alpha}, {beta}, {alpha}} {
		var list apiList
		var versions []string
		for _, gv := range enabled {
			versions = append(versions, gv.Version)
			list = append(list, api{groupVersion: gv, storage: func(registry.Dependencies) (*genericapiserver.APIGroupInfo, error) {
				return &genericapiserver.APIGroupInfo{
					PrioritizedVersions:          []schema.GroupVersion{beta, alpha},
					VersionedResourcesStorageMap: map[string]map[string]rest.Storage{gv.Version: {"widgets": nil}},
				}, nil
			}})
		}
		groups, err := list.groups(registry.Dependencies{})
		if err != nil || len(groups) != 1 {
			t.Fatalf("%v: got %d groups, %v", enabled, len(groups), err)
		}
		if diff := cmp.Diff(enabled, groups[0].PrioritizedVersions); diff != "" {
			t.Errorf("versions (-want +got):\n%s", diff)
		}
		slices.Sort(versions)
		if diff := cmp.Diff(versions, slices.Sorted(maps.Keys(groups[0].VersionedResourcesStorageMap))); diff != "" {
			t.Errorf("storage (-want +got):\n%s", diff)
		}
	}
}
