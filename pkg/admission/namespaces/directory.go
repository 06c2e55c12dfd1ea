package namespaces

import (
	"errors"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	byOwner = "namespaces-owner"
	// anyLabels files a Tenant whose selector can match a TenantOwner without labels.
	anyLabels = "any"
)

// directory finds what concerns one caller without looking at anybody else's
// Tenants or TenantOwners.
type directory struct {
	configurations, owners, tenants cache.SharedIndexInformer
}

func newDirectory(env review.Environment) (*directory, error) {
	api := env.Informers.Capsule().V1beta2()
	d := &directory{configurations: api.CapsuleConfigurations().Informer(), owners: api.TenantOwners().Informer(), tenants: api.Tenants().Informer()}
	resync := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { env.Resync() },
		DeleteFunc: func(any) { env.Resync() },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(metav1.Object), newObj.(metav1.Object)
			if before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() || after.GetDeletionTimestamp() != nil {
				env.Resync()
			}
		},
	}
	_, configurationsErr := d.configurations.AddEventHandler(resync)
	_, ownersErr := d.owners.AddEventHandler(resync)
	return d, errors.Join(configurationsErr, ownersErr,
		d.owners.AddIndexers(cache.Indexers{byOwner: ownerKeys}), d.tenants.AddIndexers(cache.Indexers{byOwner: tenantKeys}))
}

func (d *directory) synced() bool {
	return d.configurations.HasSynced() && d.owners.HasSynced() && d.tenants.HasSynced()
}

func subjectKey(kind capsule.OwnerKind, name string) string {
	if kind == capsule.OwnerGroup {
		return "group:" + name
	}
	return "user:" + name
}

func labelKey(key string) string             { return "label:" + key }
func labelValueKey(key, value string) string { return labelKey(key) + "=" + value }

func ownerKeys(obj any) ([]string, error) {
	subject := obj.(*capsule.TenantOwner).Spec.Subject
	return []string{subjectKey(subject.Kind, subject.Name)}, nil
}

// tenantKeys files a Tenant under its direct owners, and under labels of which
// each TenantOwner that it selects must have one.
func tenantKeys(obj any) ([]string, error) {
	tenant := obj.(*capsule.Tenant)
	keys := []string{labelValueKey(capsule.MemberLabel, tenant.Name)}
	for _, owner := range tenant.Spec.Owners {
		keys = append(keys, subjectKey(owner.Kind, owner.Name))
	}
	for _, match := range tenant.Spec.Permissions.MatchOwners {
		keys = append(keys, selectorKeys(&match)...)
	}
	return keys, nil
}

func selectorKeys(match *metav1.LabelSelector) []string {
	selector, err := metav1.LabelSelectorAsSelector(match)
	if err != nil {
		return nil // It selects nobody.
	}
	keys := []string{anyLabels}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		switch requirement.Operator() {
		case selection.Equals, selection.In:
			keys = nil
			for _, value := range requirement.ValuesUnsorted() {
				keys = append(keys, labelValueKey(requirement.Key(), value))
			}
			return keys
		case selection.Exists:
			keys = []string{labelKey(requirement.Key())}
		default:
		}
	}
	return keys
}

func indexed[T any](informer cache.SharedIndexInformer, keys []string) (found []T) {
	for _, key := range keys {
		objects, _ := informer.GetIndexer().ByIndex(byOwner, key) // The index exists.
		for _, object := range objects {
			found = append(found, object.(T))
		}
	}
	return found
}

func (d *directory) rosterOf(owners []*capsule.TenantOwner) persona.Roster {
	object, _, _ := d.configurations.GetStore().GetByKey(capsule.DefaultConfigurationName) // A store cannot fail.
	configuration, _ := object.(*capsule.CapsuleConfiguration)
	return persona.NewRoster(configuration, owners)
}

// roster has everybody in it.
func (d *directory) roster() persona.Roster {
	var owners []*capsule.TenantOwner
	for _, object := range d.owners.GetStore().List() {
		owners = append(owners, object.(*capsule.TenantOwner))
	}
	return d.rosterOf(owners)
}

// standing is what a caller is to tenancy.
type standing int

const (
	outsider standing = iota
	// ignored would be a user, but has a group in ignoreUserWithGroups or is one of Kubernetes' own components.
	ignored
	user
	administrator
)

// caller is the author of a request.
type caller struct {
	persona.Caller
	standing standing
	// roster has only the caller's own TenantOwners.
	roster persona.Roster
}

func (d *directory) identify(info authenticationv1.UserInfo) caller {
	c := caller{Caller: persona.Caller{Name: info.Username, Groups: info.Groups}}
	c.roster = d.rosterOf(indexed[*capsule.TenantOwner](d.owners, c.keys()))
	inGroup := func(group string) bool { return slices.Contains(c.Groups, group) }
	switch configuration := c.roster.Configuration; {
	case slices.ContainsFunc(configuration.Administrators, c.Is):
		c.standing = administrator
	case !slices.ContainsFunc(c.roster.Users(), c.Is):
		c.standing = outsider
	case slices.ContainsFunc(configuration.IgnoreUserWithGroups, inGroup) || c.isKubernetes():
		c.standing = ignored
	default:
		c.standing = user
	}
	return c
}

func (c caller) keys() []string {
	keys := []string{subjectKey(capsule.OwnerUser, c.Name)}
	for _, group := range c.Groups {
		keys = append(keys, subjectKey(capsule.OwnerGroup, group))
	}
	return keys
}

// owns is false for a nil Tenant.
func (c caller) owns(tenant *capsule.Tenant) bool {
	return tenant != nil && slices.ContainsFunc(c.roster.Owners(tenant), func(owner capsule.Owner) bool { return c.Is(persona.SubjectOf(owner)) })
}

// tenantsOf returns the sorted names of a user's Tenants.
func (d *directory) tenantsOf(c caller) []string {
	keys := c.keys()
	for _, owner := range c.roster.TenantOwners {
		keys = append(keys, anyLabels)
		for key, value := range owner.Labels {
			keys = append(keys, labelKey(key), labelValueKey(key, value))
		}
	}
	names := sets.New[string]()
	for _, tenant := range indexed[*capsule.Tenant](d.tenants, keys) {
		if c.owns(tenant) {
			names.Insert(tenant.Name)
		}
	}
	return sets.List(names)
}
