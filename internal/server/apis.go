package server

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/pkg/admission/accountguard"
	"github.com/tenure-k8s/tenure/pkg/admission/freeze"
	"github.com/tenure-k8s/tenure/pkg/admission/namespaces"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	"github.com/tenure-k8s/tenure/pkg/admission/workloads"
	addonsalpha "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

// api is a group version that the server can serve.
type api struct {
	groupVersion schema.GroupVersion
	// name is its word in flags and chart values, and kinds completes their help. An API without kinds shares the
	// switch of another, and has only one group version.
	name, kinds string
	storage     func(registry.Dependencies) (*genericapiserver.APIGroupInfo, error)
	// families are those whose marks its parents write.
	families []marks.Family
	// hooks build the admission webhooks that come with it.
	hooks []hookBuilder
	// tenancy build those that are left to Capsule when that has the Tenants.
	tenancy []hookBuilder
}

type hookBuilder func(review.Environment) ([]review.Hook, error)

func single(build func(review.Environment) (review.Hook, error)) hookBuilder {
	return func(env review.Environment) ([]review.Hook, error) {
		hook, err := build(env)
		return []review.Hook{hook}, err
	}
}

// unless builds hooks that want nothing registered while off is true.
func unless(off func() bool, build hookBuilder) hookBuilder {
	return func(env review.Environment) ([]review.Hook, error) {
		hooks, err := build(env)
		for i, hook := range hooks {
			hooks[i].Webhooks = func() review.Webhooks {
				if off() {
					return review.Webhooks{}
				}
				return hook.Webhooks()
			}
		}
		return hooks, err
	}
}

type apiList []api

// apis is everything that the server can serve. The shipped ClusterRole must
// name the APIService of each. A group's preferred version comes first.
var apis = apiList{{
	groupVersion: capsule.SchemeGroupVersion,
	name:         "replications",
	kinds:        "Tenants, TenantResources and GlobalTenantResources",
	storage:      registry.CapsuleGroup,
	families:     []marks.Family{marks.Replications, marks.Tenants},
	tenancy:      []hookBuilder{namespaces.New, workloads.New},
}, {
	groupVersion: addons.SchemeGroupVersion,
	name:         "permits",
	kinds:        "PermitRecords, and ResourcePermits and their templates",
	storage:      registry.PermitGroup,
	families:     []marks.Family{marks.Permits},
}, {
	groupVersion: tenure.SchemeGroupVersion,
	name:         "permits",
	storage:      registry.RecordGroup,
}, {
	groupVersion: addonsalpha.SchemeGroupVersion,
	name:         "windows",
	kinds:        "ChangeWindows",
	storage:      registry.WindowGroup,
	hooks:        []hookBuilder{single(freeze.New)},
}}

func (l apiList) groupVersions() []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, a := range l {
		all = append(all, a.groupVersion)
	}
	return all
}

func (l apiList) has(gv schema.GroupVersion) bool {
	return slices.Contains(l.groupVersions(), gv)
}

func (l apiList) families(own names.Own) []marks.Family {
	var all []marks.Family
	for _, a := range l {
		all = append(all, a.families...)
	}
	return slices.DeleteFunc(all, func(family marks.Family) bool { return family == marks.Tenants && own.BesideCapsule() })
}

// hooks builds the hooks. Those of tenancy want nothing registered while capsuleHasTenants is true.
func (l apiList) hooks(env review.Environment, capsuleHasTenants func() bool) ([]review.Hook, error) {
	var builders []hookBuilder
	// Permits and windows share this one.
	if l.has(addons.SchemeGroupVersion) || l.has(addonsalpha.SchemeGroupVersion) {
		builders = append(builders, single(accountguard.New))
	}
	for _, a := range l {
		builders = append(builders, a.hooks...)
		for _, build := range a.tenancy {
			if !env.Names.BesideCapsule() {
				builders = append(builders, unless(capsuleHasTenants, build))
			}
		}
	}
	var all []review.Hook
	for _, build := range builders {
		built, err := build(env)
		if err != nil {
			return nil, err
		}
		all = append(all, built...)
	}
	return all, nil
}

// groups builds the storage, and merges the versions of each group: a group
// can be installed only once.
func (l apiList) groups(dependencies registry.Dependencies) ([]*genericapiserver.APIGroupInfo, error) {
	var all []*genericapiserver.APIGroupInfo
	for _, a := range l {
		built, err := a.storage(dependencies)
		if err != nil {
			return nil, fmt.Errorf("build the storage of %s: %w", a.groupVersion, err)
		}
		// The scheme also knows the versions that are switched off.
		built.PrioritizedVersions = slices.DeleteFunc(l.groupVersions(), func(gv schema.GroupVersion) bool { return gv.Group != a.groupVersion.Group })
		all = append(all, built)
	}
	return registry.MergeGroups(all...), nil
}

func (l apiList) install(server *genericapiserver.GenericAPIServer, config *genericapiserver.Config, dependencies registry.Dependencies) error {
	groups, err := l.groups(dependencies)
	if err != nil {
		return err
	}
	if err := registry.Install(server, config, dependencies.Names, groups); err != nil {
		return fmt.Errorf("install the APIs: %w", err)
	}
	return legacyregistry.CustomRegister(newUnreadableCollector(groups))
}
