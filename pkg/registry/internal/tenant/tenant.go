package tenant

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

var tenantsName = v1beta2.SchemeGroupVersion.WithResource("tenants")

func (s *Stores) tenantResource() store.Resource[*v1beta2.Tenant] {
	return store.Resource[*v1beta2.Tenant]{
		Name:        tenantsName,
		Singular:    "tenant",
		ShortNames:  []string{"tnt"},
		New:         func() *v1beta2.Tenant { return &v1beta2.Tenant{} },
		NewList:     func() runtime.Object { return &v1beta2.TenantList{} },
		Strategy:    strategy{roster: s.Roster, rulesOnlyWarn: s.rulesOnlyWarn},
		Columns:     columns(),
		AdmitCreate: onCreate(s.admitTenant),
		AdmitUpdate: s.admitTenant,
		AdmitDelete: admitDelete,
	}
}

func admitDelete(ctx context.Context, t *v1beta2.Tenant) error {
	if t.Spec.PreventDeletion {
		return apierrors.NewForbidden(tenantsName.GroupResource(), t.Name, errors.New("spec.preventDeletion is true; set it to false first"))
	}
	if t.Status.Size > 0 {
		warning.AddWarning(ctx, "", "deleting Tenant "+t.Name+" lifts its rules, and removes its network policies (any default-deny too), quotas, limit ranges, RoleBindings and replicated objects")
		warning.AddWarning(ctx, "", "its namespaces and their workloads stay, and so do the RoleBindings and ServiceAccounts that its owners made: list them with kubectl get namespaces -l "+v1beta2.TenantLabel+"="+t.Name)
	}
	return nil
}

type strategy struct {
	roster        func(context.Context) (persona.Roster, error)
	rulesOnlyWarn bool
}

func (strategy) Spec(t *v1beta2.Tenant) any          { return t.Spec }
func (strategy) CopySpec(dst, src *v1beta2.Tenant)   { dst.Spec = src.Spec }
func (strategy) CopyStatus(dst, src *v1beta2.Tenant) { dst.Status = src.Status }

func (strategy) Prepare(_ context.Context, t, old *v1beta2.Tenant) {
	metav1.SetMetaDataLabel(&t.ObjectMeta, v1beta2.NameLabel, t.Name)
	if old == nil {
		return
	}
	// Any change would stop the Tenant's TenantResources, and prune their objects.
	if delete(t.Annotations, account.FormerUID); old.Annotations[account.FormerUID] != "" {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, account.FormerUID, old.Annotations[account.FormerUID])
	}
}

func (strategy) Validate(_ context.Context, t, old *v1beta2.Tenant) field.ErrorList {
	return slices.Concat(validation.Tenant(t), validation.NewlyInvalid(validation.ReadTenant, t, old), validateMarks(t, old))
}

func (s strategy) Warnings(ctx context.Context, t *v1beta2.Tenant) []string {
	valid, findings := validation.ReadTenant(t)
	findings.OnlyWarn = s.rulesOnlyWarn
	warnings := append(findings.Warnings(), validation.RegistryWarnings(valid)...)
	// A warning is a courtesy: it is left out if the users cannot be read.
	if roster, err := s.roster(ctx); err == nil {
		warnings = append(warnings, validation.UnlistedOwnerWarnings(t, roster.Users())...)
	}
	return warnings
}

// PrepareStatus leaves clients the conditions only: templates read the rest,
// and may grant access by it.
func (strategy) PrepareStatus(ctx context.Context, t, old *v1beta2.Tenant) {
	if !caller.IsEngine(ctx) {
		conditions := t.Status.Conditions
		t.Status = old.Status
		t.Status.Conditions = conditions
	}
}

func (strategy) ValidateStatus(t *v1beta2.Tenant) field.ErrorList {
	return validation.Conditions(t.Status.Conditions)
}

func columns() []store.Column[*v1beta2.Tenant] {
	return slices.Concat(
		[]store.Column[*v1beta2.Tenant]{
			{Name: "State", Description: "Active, Cordoned or Terminating.",
				Cell: func(t *v1beta2.Tenant) any { return string(t.Status.State) }},
			{Name: "Namespace count", Type: "integer", Description: "The number of member namespaces.",
				Cell: func(t *v1beta2.Tenant) any { return int64(t.Status.Size) }},
		},
		store.HealthColumns(func(t *v1beta2.Tenant) []metav1.Condition { return t.Status.Conditions }),
		[]store.Column[*v1beta2.Tenant]{
			{Name: "Owners", Wide: true, Description: "The effective owners.", Cell: owners},
			{Name: "Enforced", Wide: true, Description: "Whether every field is in force.", Cell: enforced},
		},
	)
}

func owners(t *v1beta2.Tenant) any {
	names := make([]string, len(t.Status.Owners))
	for i, owner := range t.Status.Owners {
		names[i] = describe(persona.SubjectOf(owner))
	}
	return strings.Join(names, ",")
}

func enforced(t *v1beta2.Tenant) any {
	if condition := meta.FindStatusCondition(t.Status.Conditions, v1beta2.ConditionEnforced); condition != nil {
		return string(condition.Status)
	}
	return ""
}
