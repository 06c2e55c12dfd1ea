package tenant

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
)

// maxRefusedRoles bounds a refusal, and the questions asked to word it.
const maxRefusedRoles = 8

// onCreate admits a new object as a change from an empty one.
func onCreate[T any](admit func(ctx context.Context, obj, old *T) error) func(context.Context, *T) error {
	return func(ctx context.Context, obj *T) error { return admit(ctx, obj, new(T)) }
}

// admitTenant compares each source of roles with itself: a second source would
// keep a role alive after the first has taken it back. Administrators are left
// out, since whoever added them could bind their roles in every Tenant.
func (s *Stores) admitTenant(ctx context.Context, t, old *v1beta2.Tenant) error {
	if t.Generation == old.Generation {
		return nil
	}
	roster, err := s.Roster(ctx)
	if err != nil {
		return err
	}
	added := additions{}
	added.addNew(ownerGrants(t.Spec.Owners), ownerGrants(old.Spec.Owners))
	added.addNew(bindingGrants(t.Spec.AdditionalRoleBindings), bindingGrants(old.Spec.AdditionalRoleBindings))
	selects, selected := persona.Selects(t), persona.Selects(old)
	for _, owner := range roster.TenantOwners {
		if selects(owner) && (old.Name == "" || !selected(owner)) {
			added.add(describe(owner.Spec.Subject)+" of TenantOwner "+owner.Name, owner.Spec.ClusterRoles...)
		}
	}
	return s.requireBind(ctx, tenantsName.GroupResource(), t.Name, added)
}

// admitOwner checks a new subject or role even while no Tenant selects it, as
// one may be about to.
func (s *Stores) admitOwner(ctx context.Context, o, old *v1beta2.TenantOwner) error {
	joins, err := s.joinsTenant(ctx, o, old)
	if err != nil {
		return err
	}
	held := sets.New[string]()
	if !joins && o.Spec.Subject == old.Spec.Subject {
		held.Insert(old.Spec.ClusterRoles...)
	}
	added := additions{}
	added.add(describe(o.Spec.Subject), slices.DeleteFunc(slices.Clone(o.Spec.ClusterRoles), held.Has)...)
	return s.requireBind(ctx, ownersName.GroupResource(), o.Name, added)
}

// joinsTenant reports whether a change of labels gives a TenantOwner a further
// Tenant. Taking a label off can, since a selector may ask for its absence.
func (s *Stores) joinsTenant(ctx context.Context, o, old *v1beta2.TenantOwner) (bool, error) {
	if old.Name == "" {
		return true, nil
	}
	if maps.Equal(o.Labels, old.Labels) {
		return false, nil
	}
	if name := o.Labels[v1beta2.MemberLabel]; name != "" && name != old.Labels[v1beta2.MemberLabel] {
		return true, nil
	}
	list, err := s.Tenants.List(ctx, &metainternalversion.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.(*v1beta2.TenantList).Items, func(t v1beta2.Tenant) bool {
		selects := persona.Selects(&t)
		return selects(o) && !selects(old)
	}), nil
}

func (s *Stores) admitConfiguration(ctx context.Context, c, old *configuration) error {
	if c.Name != v1beta2.DefaultConfigurationName {
		return nil
	}
	if err := s.requireImpersonate(ctx, c, old); err != nil {
		return err
	}
	roles := c.Spec.RBAC.AdministrationClusterRoles
	newRoles := slices.DeleteFunc(slices.Clone(roles), sets.New(old.Spec.RBAC.AdministrationClusterRoles...).Has)
	known, added := sets.New(old.Spec.Administrators...), additions{}
	for _, administrator := range c.Spec.Administrators {
		if known.Has(administrator) {
			added.add(describe(administrator), newRoles...)
		} else {
			added.add(describe(administrator), roles...)
		}
	}
	return s.requireBind(ctx, configurationsName.GroupResource(), c.Name, added)
}

// requireBind is all that stands between an author and the RoleBindings that
// the server writes with its own rights.
func (s *Stores) requireBind(ctx context.Context, resource schema.GroupResource, name string, added additions) error {
	var refused []string
	for _, role := range slices.Sorted(maps.Keys(added)) {
		allowed, err := access.Bind(ctx, s.authorizer, role)
		if err != nil {
			return err
		}
		if !allowed {
			refused = append(refused, fmt.Sprintf("ClusterRole %q to %q", role, added[role]))
		}
		if len(refused) == maxRefusedRoles {
			break
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return apierrors.NewForbidden(resource, name, fmt.Errorf(
		"user %q cannot give %s: that needs the verb bind on each such role (clusterroles.rbac.authorization.k8s.io), granted by a ClusterRoleBinding",
		access.Author(ctx).GetName(), strings.Join(refused, ", ")))
}
