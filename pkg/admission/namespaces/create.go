package namespaces

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/utils/ptr"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func (g *gate) checkCreate(ctx context.Context, r *request) error {
	name, labelled := r.after.Labels[capsule.TenantLabel]
	switch {
	case r.caller.standing < user:
		return g.checkForeignCreate(ctx, r)
	case r.caller.standing == administrator && !labelled:
		return nil
	}
	tenant, err := g.tenant(ctx, name)
	switch {
	case err != nil:
		return err
	case r.caller.standing == user:
		if err := g.checkOwnersCreate(ctx, r, tenant); err != nil {
			return err
		}
	case tenant == nil:
		return refuse("the label %s names the Tenant %q, which does not exist: create it first, or leave the label out", capsule.TenantLabel, name)
	}
	if err := checkName(r.after.Name, tenant, r.caller.roster.Configuration); err != nil {
		return err
	}
	return g.checkJoin(ctx, r, tenant)
}

// checkForeignCreate judges a caller who is neither user nor administrator.
func (g *gate) checkForeignCreate(ctx context.Context, r *request) error {
	claimed := r.tenantsNamedByChanges()
	// Without a label, the call came because the caller is, or just was, a provisioner.
	if r.caller.standing == ignored || len(claimed) == 0 {
		if err := g.checkOwnRightToCreate(ctx, r); err != nil {
			return err
		}
	}
	return g.checkMayRelabel(ctx, r, claimed)
}

// checkOwner answers the same for a Tenant that does not exist, which is nil, so it gives no name away.
func (g *gate) checkOwner(ctx context.Context, r *request, name string, tenant *capsule.Tenant) error {
	return g.patiently(ctx, func() error {
		if c := g.directory.identify(r.UserInfo); !c.owns(tenant) {
			return refuse("you are not an owner of the Tenant %q: %s", name, advise(g.directory.tenantsOf(c)))
		}
		return nil
	})
}

func (g *gate) checkOwnersCreate(ctx context.Context, r *request, tenant *capsule.Tenant) error {
	labels := r.after.Labels
	if err := g.checkOwner(ctx, r, labels[capsule.TenantLabel], tenant); err != nil {
		return err
	}
	if _, cordoned := labels[capsule.CordonedLabel]; cordoned {
		return refuse("the label %s follows the Tenant's spec.cordoned: leave it out", capsule.CordonedLabel)
	}
	if labels[capsule.MemberLabel] != tenant.Name || labels[capsule.MemberNameLabel] != r.after.Name {
		return refuse("the label %s must be %q and %s must be %q: set them so", capsule.MemberLabel, tenant.Name, capsule.MemberNameLabel, r.after.Name)
	}
	return nil
}

func checkName(name string, tenant *capsule.Tenant, configuration capsule.CapsuleConfigurationSpec) error {
	if prefix := tenant.Name + "-"; ptr.Deref(tenant.Spec.ForceTenantPrefix, configuration.ForceTenantPrefix) && !strings.HasPrefix(name, prefix) {
		return refuse("forceTenantPrefix holds for the Tenant %s: start the name with %q", tenant.Name, prefix)
	}
	pattern := configuration.ProtectedNamespaceRegex
	if pattern == "" {
		return nil
	}
	protected, err := regexp.MatchString(pattern, name)
	if err != nil {
		return fmt.Errorf("compile protectedNamespaceRegex: %w", err)
	}
	if protected {
		return refuse("the name matches protectedNamespaceRegex (%s): choose another", pattern)
	}
	return nil
}

// checkJoin comes after every other check, since it takes a place in the quota.
func (g *gate) checkJoin(ctx context.Context, r *request, tenant *capsule.Tenant) error {
	switch {
	case tenant.DeletionTimestamp != nil:
		return refuse("the Tenant %s is terminating and takes no new namespace: use another Tenant", tenant.Name)
	case tenant.Spec.Cordoned:
		return refuse("the Tenant %s is cordoned and takes no new namespace: ask an administrator to lift the cordon", tenant.Name)
	case tenant.Spec.NamespaceOptions.Quota == nil:
		return nil
	}
	return g.patiently(ctx, func() error { return g.quota.reserve(ctx, tenant, r) })
}
