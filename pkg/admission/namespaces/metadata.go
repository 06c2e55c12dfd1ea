package namespaces

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/text"
	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// update gives a namespace that changes Tenants the metadata of its new one. In any other, it puts back what the
// write leaves out: a manifest need not know of the Tenant's keys.
func (g *gate) update(ctx context.Context, r *request) error {
	if !r.changes(capsule.TenantLabel) {
		r.putBack(g.RulesOnlyWarn)
		return nil
	}
	tenant, err := g.tenant(ctx, r.after.Labels[capsule.TenantLabel])
	if err != nil {
		return err
	}
	// Only the stored marks say which keys the former Tenant kept.
	maps.DeleteFunc(r.after.Annotations, func(key, _ string) bool { return tenantspec.IsMark(key) })
	fillIn(&r.after.Annotations, r.before.Annotations, tenantspec.IsMark)
	return g.giveMetadata(r, tenant)
}

// giveMetadata replaces any marks that the request came with. tenant is nil for a namespace that leaves.
func (g *gate) giveMetadata(r *request, tenant *capsule.Tenant) error {
	if tenant != nil {
		tenant, _ = validation.ReadTenant(tenant)
	}
	wanted, err := tenantspec.NamespaceMetadata(tenant, &r.after, g.RulesOnlyWarn)
	if err != nil && !g.RulesOnlyWarn {
		// Otherwise a long name would be a way around a label.
		return refuse("%v: choose another name", err)
	}
	overruled := slices.Concat(differing(r.after.Labels, wanted.Labels), differing(r.after.Annotations, wanted.Annotations))
	if len(overruled) > 0 && r.Operation == admissionv1.Create {
		r.warnings = append(r.warnings, fmt.Sprintf("the Tenant %s sets %s, so its values replace yours", tenant.Name, text.Join(overruled, maxNamed)))
	}
	r.after.Labels, r.after.Annotations = wanted.Labels, wanted.Annotations
	return nil
}

// differing returns the sorted keys, other than marks, that have another value in wanted.
func differing(sent, wanted map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(sent)), func(key string) bool {
		value, found := wanted[key]
		return !found || value == sent[key] || tenantspec.IsMark(key)
	})
}

func (r *request) putBack(onlyWarn bool) {
	restored := slices.Concat(
		fillIn(&r.after.Labels, r.before.Labels, tenantspec.IsMark), fillIn(&r.after.Annotations, r.before.Annotations, tenantspec.IsMark))
	if !onlyWarn {
		kept, every := tenantspec.Kept(&r.before), func(string) bool { return true }
		restored = slices.Concat(fillIn(&r.after.Labels, kept.Labels, every), fillIn(&r.after.Annotations, kept.Annotations, every), restored)
	}
	if len(restored) > 0 {
		r.warnings = append(r.warnings, fmt.Sprintf("the Tenant %s keeps these keys on the namespace, so they were not removed: %s",
			r.before.Labels[capsule.TenantLabel], text.Join(restored, maxNamed)))
	}
}

// fillIn copies the chosen entries that into lacks, and returns their sorted keys.
func fillIn(into *map[string]string, from map[string]string, chosen func(key string) bool) (added []string) {
	for key, value := range from {
		if _, found := (*into)[key]; found || !chosen(key) {
			continue
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[key], added = value, append(added, key)
	}
	slices.Sort(added)
	return added
}

// metadataWebhooks call update. The policies trust the marks of a namespace that changes Tenants, so the first
// must fail closed. What the second cannot put back during an outage, the policies refuse.
func (g *gate) metadataWebhooks() []registrationv1.MutatingWebhook {
	webhook := func(name, expression string) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name:            name + ".namespaces." + review.GroupVersion.Group,
			MatchConditions: []registrationv1.MatchCondition{g.notServer(), {Name: name, Expression: expression}},
			Rules:           namespaceRules(registrationv1.Update),
		}
	}
	var drops []string
	for _, h := range halves {
		drops = append(drops, fmt.Sprintf(`%s.exists(k, !(k in %s) && (k.startsWith(%q) || k in %s[?%q].orValue("").split(",")))`,
			celMetadata("oldObject", h.noun+"s"), celMetadata("object", h.noun+"s"), tenantspec.MarkPrefix, celMetadata("oldObject", "annotations"), h.marks.Kept))
	}
	keeps := webhook("drops-metadata", strings.Join(drops, " || "))
	keeps.FailurePolicy, keeps.TimeoutSeconds = new(registrationv1.Ignore), new(optionalCallSeconds)
	return []registrationv1.MutatingWebhook{webhook("changes-tenant", celChanges(capsule.TenantLabel)), keeps}
}
