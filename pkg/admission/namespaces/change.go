package namespaces

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

var (
	// namingLabels name a Tenant, and are guarded on every namespace.
	namingLabels = []string{capsule.TenantLabel, capsule.MemberLabel}
	// memberLabels are guarded on a Tenant's namespaces only.
	memberLabels = []string{capsule.MemberNameLabel, capsule.CordonedLabel}
)

func (r *request) changes(label string) bool {
	before, had := r.before.Labels[label]
	after, has := r.after.Labels[label]
	return had != has || before != after
}

// tenantsNamedByChanges returns the Tenants whose labels the request sets or removes.
func (r *request) tenantsNamedByChanges() []string {
	names := sets.New[string]()
	for _, label := range namingLabels {
		if !r.changes(label) && (label != capsule.TenantLabel || !slices.ContainsFunc(memberLabels, r.changes)) {
			continue
		}
		for _, labels := range []map[string]string{r.before.Labels, r.after.Labels} {
			if name, found := labels[label]; found {
				names.Insert(name)
			}
		}
	}
	return sets.List(names)
}

// checkUpdate also judges the status and finalize subresources, which can change labels.
func (g *gate) checkUpdate(ctx context.Context, r *request) error {
	if err := r.checkCordon(); err != nil {
		return err
	}
	if err := g.checkMayRelabel(ctx, r, r.tenantsNamedByChanges()); err != nil || !r.changes(capsule.TenantLabel) {
		return err
	}
	from, err := g.tenant(ctx, r.before.Labels[capsule.TenantLabel])
	if err != nil {
		return err
	}
	to, err := g.tenant(ctx, r.after.Labels[capsule.TenantLabel])
	switch {
	case err != nil:
		return err
	case r.caller.standing == user && r.caller.owns(from) != r.caller.owns(to):
		return refuse("an owner cannot use the label %s to take a namespace out of their Tenants or to claim one: ask an administrator", capsule.TenantLabel)
	case to == nil:
		return nil
	}
	return g.checkJoin(ctx, r, to)
}

func (g *gate) checkDelete(ctx context.Context, r *request) error {
	if r.caller.standing != user {
		return nil
	}
	tenant, err := g.tenant(ctx, r.before.Labels[capsule.TenantLabel])
	switch {
	case err != nil:
		return err
	case !r.caller.owns(tenant):
		return refuse("users may delete only the namespaces of a Tenant that they own: ask an owner or an administrator")
	case tenant.Spec.Cordoned:
		return refuse("the Tenant %s is cordoned: ask an administrator to lift the cordon", tenant.Name)
	}
	return r.checkCordon()
}

// checkCordon lets a deletion that has begun go on.
func (r *request) checkCordon() error {
	if r.caller.standing == user && r.before.Labels[capsule.CordonedLabel] == "true" && r.before.DeletionTimestamp == nil {
		return refusal(cordonMessage)
	}
	return nil
}
