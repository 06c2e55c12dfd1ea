// Package registry turns the API types into REST storage: it assembles each
// API group from the stores, strategies and tables of its resources.
package registry

import (
	"context"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/served"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/budget"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/items"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/replication"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/tenant"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/window"
)

// Dependencies are what the storage needs from the rest of the server.
type Dependencies struct {
	// RESTOptions says where objects are stored.
	RESTOptions generic.RESTOptionsGetter
	// Authorizer decides whether an author may impersonate a ServiceAccount, or bind a role.
	Authorizer authorizer.UnconditionalAuthorizer
	// Accounts resolves the ServiceAccount of a replication, unless the CapsuleConfiguration does.
	Accounts account.Defaults
	// Cluster reads namespaces and discovery, as the server.
	Cluster kubernetes.Interface
	// Clock tells the time.
	Clock clock.PassiveClock
	// Items backs the items subresource.
	Items ItemSource
	// Revisions backs the revisions subresource.
	Revisions replication.RevisionSource
	// Previews backs the preview subresource.
	Previews replication.Previewer
	// Windows backs the items and preview subresources of ChangeWindows. Without it, they are not served.
	Windows window.Inspector
	// Records holds the PermitRecords. Only RecordGroup needs it.
	Records *Records
	// AllowSelfApproval lets requestors approve their own permits, where the template does not say.
	AllowSelfApproval bool
	// Names says which APIs the cluster knows as tenure.dev/v1.
	Names names.Own
	// RulesOnlyWarn says that the rules of Tenants refuse and add nothing, and warn instead.
	RulesOnlyWarn bool
	// Locks is the etcd on which replicas take turns. Without it, only the
	// requests to this process do.
	Locks *clientv3.Client
	// LockPrefix is the key under which the locks are kept.
	LockPrefix string
	// Budget, if set, bounds what is stored. Run it once the groups are built.
	Budget *Budget
	// WindowCensus, if set, lets a write warn that a window has too many participants.
	WindowCensus *WindowCensus
}

func (d Dependencies) backend() store.Backend {
	return store.Backend{Typer: Scheme, Options: d.RESTOptions, Budget: d.Budget}
}

type (
	// Budget bounds what each Tenant stores, and keeps clients out of the store's reserve.
	Budget = budget.Budget
	// BudgetConfig holds the limits of a Budget.
	BudgetConfig = budget.Config
	// WindowCensus holds what it takes to count a window's participants.
	WindowCensus = window.Census
)

// NewBudget returns a Budget for all groups to share.
func NewBudget(config BudgetConfig) *Budget { return budget.New(config) }

// ItemSource lists a parent's processed items.
type ItemSource interface {
	// Items returns all of them, sorted by managed.CompareItems.
	Items(ctx context.Context, parent types.UID) ([]managed.ProcessedItem, error)
}

// CapsuleGroup builds the storage of capsule.clastix.io.
func CapsuleGroup(d Dependencies) (*genericapiserver.APIGroupInfo, error) {
	backend := d.backend()
	tenancy, err := tenant.NewStores(backend, d.Authorizer, d.Accounts, d.RulesOnlyWarn)
	if err != nil {
		return nil, err
	}
	if d.Names.BesideCapsule() {
		tenancy.Capsule = &beside.Reader{Client: d.Cluster.Discovery().RESTClient()}
	}
	admission := &replication.Admission{
		Capsule:    tenancy.Capsule,
		Authorizer: d.Authorizer,
		Accounts:   d.Accounts,
		Cluster:    d.Cluster,
		Discovery:  &served.Cache{Client: d.Cluster.Discovery().RESTClient()},
		Tenants:    tenancy.Tenants,
		Roster:     tenancy.Roster,
		Defaults:   tenancy.DefaultAccounts,
	}
	namespaced, err := replication.NewNamespacedStore(backend, admission)
	if err != nil {
		tenancy.Destroy()
		return nil, err
	}
	global, err := replication.NewGlobalStore(backend, admission)
	if err != nil {
		tenancy.Destroy()
		namespaced.Destroy()
		return nil, err
	}

	group := newGroup(capsule.GroupName)
	group.VersionedResourcesStorageMap[capsule.SchemeGroupVersion.Version] = map[string]rest.Storage{
		"tenants":                       tenancy.Tenants,
		"tenants/status":                tenancy.Tenants.Status(),
		"selftenantreviews":             tenancy.SelfReviews(),
		"tenantowners":                  tenancy.Owners,
		"tenantowners/status":           tenancy.Owners.Status(),
		"capsuleconfigurations":         tenancy.Configurations,
		"capsuleconfigurations/status":  tenancy.Configurations.Status(),
		"tenantresources":               namespaced,
		"tenantresources/status":        namespaced.Status(),
		"tenantresources/items":         items.NewREST(namespaced, d.Items),
		"tenantresources/preview":       replication.NewNamespacedPreview(namespaced, admission, d.Previews),
		"globaltenantresources":         global,
		"globaltenantresources/status":  global.Status(),
		"globaltenantresources/items":   items.NewREST(global, d.Items),
		"globaltenantresources/preview": replication.NewGlobalPreview(global, admission, d.Previews),
	}
	replication.AddRollouts(group.VersionedResourcesStorageMap[capsule.SchemeGroupVersion.Version], namespaced, global, d.Revisions)
	return group, nil
}

// MergeGroups joins separately built versions of the same API group, since a
// server can install each group only once. It changes the first of each group.
func MergeGroups(versions ...*genericapiserver.APIGroupInfo) []*genericapiserver.APIGroupInfo {
	var groups []*genericapiserver.APIGroupInfo
	for _, version := range versions {
		i := slices.IndexFunc(groups, func(group *genericapiserver.APIGroupInfo) bool {
			return group.PrioritizedVersions[0].Group == version.PrioritizedVersions[0].Group
		})
		if i < 0 {
			groups = append(groups, version)
			continue
		}
		merged := groups[i].VersionedResourcesStorageMap
		for name, resources := range version.VersionedResourcesStorageMap {
			if merged[name] == nil {
				merged[name] = map[string]rest.Storage{}
			}
			maps.Copy(merged[name], resources)
		}
	}
	return groups
}

func newGroup(name string) *genericapiserver.APIGroupInfo {
	group := genericapiserver.NewDefaultAPIGroupInfo(name, Scheme, runtime.NewParameterCodec(Scheme), Codecs)
	group.NegotiatedSerializer = withNumberCheck{withoutProtobuf{group.NegotiatedSerializer}}
	return &group
}
