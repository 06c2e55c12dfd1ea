package server

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

// api is a group version that the server can serve.
type api struct {
	groupVersion schema.GroupVersion
	// flag switches it on and off, and kinds completes that flag's help.
	flag, kinds string
	storage     func(registry.Dependencies) (*genericapiserver.APIGroupInfo, error)
	// families are those whose marks its parents write.
	families []marks.Family
}

type apiList []api

// apis is everything that the server can serve. The shipped ClusterRole must
// name the APIService of each.
var apis = apiList{{
	groupVersion: capsule.SchemeGroupVersion,
	flag:         "enable-replications",
	kinds:        "Tenants, TenantResources and GlobalTenantResources",
	storage:      registry.CapsuleGroup,
	families:     []marks.Family{marks.Replications, marks.Tenants},
}}

func (l apiList) groupVersions() []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, a := range l {
		all = append(all, a.groupVersion)
	}
	return all
}

func (l apiList) families() []marks.Family {
	var all []marks.Family
	for _, a := range l {
		all = append(all, a.families...)
	}
	return all
}

func (l apiList) registrations() []registration.API {
	var all []registration.API
	for _, a := range l {
		all = append(all, registration.API{GroupVersion: a.groupVersion, Flag: a.flag})
	}
	return all
}

func (l apiList) install(server *genericapiserver.GenericAPIServer, dependencies registry.Dependencies) error {
	for _, a := range l {
		group, err := a.storage(dependencies)
		if err != nil {
			return fmt.Errorf("build the storage of %s: %w", a.groupVersion, err)
		}
		if err := server.InstallAPIGroup(group); err != nil {
			return fmt.Errorf("install %s: %w", a.groupVersion, err)
		}
	}
	return nil
}
