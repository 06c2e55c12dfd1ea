package tenant

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/conditions"
)

// syncRoster creates the default configuration, and keeps the status of
// configurations and TenantOwners.
func (r *Reconciler) syncRoster(ctx context.Context, _ struct{}) error {
	errs := []error{r.ensureConfiguration(ctx)}
	for _, configuration := range directory.List[capsule.CapsuleConfiguration](r.Directory.ConfigurationInformer) {
		errs = append(errs, r.reportConfiguration(ctx, configuration))
	}
	owners := directory.List[capsule.TenantOwner](r.Directory.OwnerInformer)
	owned := r.tenantsByOwner(owners)
	for _, owner := range owners {
		errs = append(errs, r.reportOwner(ctx, owner, owned[owner]))
	}
	return errors.Join(errs...)
}

func (r *Reconciler) ensureConfiguration(ctx context.Context) error {
	if r.Directory.Configuration() != nil {
		return nil
	}
	_, err := r.Client.CapsuleConfigurations().Create(ctx, persona.DefaultConfiguration(), metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the default CapsuleConfiguration: %w", err)
	}
	return nil
}

func (r *Reconciler) reportConfiguration(ctx context.Context, configuration *capsule.CapsuleConfiguration) error {
	updated := configuration.DeepCopy()
	status := &updated.Status
	var failure string
	if configuration.Name == capsule.DefaultConfigurationName {
		roster := persona.NewRoster(configuration, directory.List[capsule.TenantOwner](r.Directory.OwnerInformer))
		status.Users, status.Tenants = roster.Users(), r.Directory.TenantNames()
		if _, err := validation.ReadImpersonation(configuration); err != nil {
			failure = err.Error()
		}
	} else {
		failure = "only the CapsuleConfiguration named " + capsule.DefaultConfigurationName + " has any effect"
	}
	status.ObservedGeneration = configuration.Generation
	conditions.SetReady(&status.Conditions, configuration.Generation, r.Clock.Now(), conditions.Ready(failure))
	if equality.Semantic.DeepEqual(*status, configuration.Status) {
		return nil
	}
	_, err := r.Client.CapsuleConfigurations().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func (r *Reconciler) tenantsByOwner(owners []*capsule.TenantOwner) map[*capsule.TenantOwner][]string {
	owned := map[*capsule.TenantOwner][]string{}
	for _, name := range r.Directory.TenantNames() {
		tenant := r.Directory.Tenant(name)
		if tenant == nil {
			continue
		}
		selects := persona.Selects(tenant)
		for _, owner := range owners {
			if owner.DeletionTimestamp == nil && selects(owner) {
				owned[owner] = append(owned[owner], name)
			}
		}
	}
	return owned
}

func (r *Reconciler) reportOwner(ctx context.Context, owner *capsule.TenantOwner, tenants []string) error {
	updated := owner.DeepCopy()
	status := &updated.Status
	status.ObservedGeneration, status.Tenants = owner.Generation, tenants
	conditions.Set(&status.Conditions, owner.Generation, r.Clock.Now(), conditions.Ready(""))
	if equality.Semantic.DeepEqual(*status, owner.Status) {
		return nil
	}
	_, err := r.Client.TenantOwners().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}
