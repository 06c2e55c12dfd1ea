// Package tenant keeps each Tenant's status, and the executor that its
// TenantResources run as when they name no account.
package tenant

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/tenure-k8s/tenure/internal/account"
	"github.com/tenure-k8s/tenure/internal/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/tenancy"
	capsuleclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/capsule/v1beta2"
)

const workers = 4

// Config holds what the Reconciler works with.
type Config struct {
	Applier   *apply.Applier
	Directory *tenancy.Directory
	Accounts  account.Defaults
	Tenants   capsuleclient.TenantInterface
	Reviews   authorizationclient.SubjectAccessReviewInterface
}

// Reconciler is keyed by Tenant name, so it also cleans up after one that has gone.
type Reconciler struct {
	Config
	queue     *loop.Queue[string]
	executors executors
}

// New registers the Reconciler's handlers.
func New(config Config) (*Reconciler, error) {
	r := &Reconciler{Config: config, queue: loop.NewQueue[string]("tenants", config.Applier.Clock)}
	config.Applier.OnDrift(marks.Tenants, func(parent ledger.Parent, slot ledger.Slot) {
		r.executors.get(parent.Name).ready.Delete(slot)
		r.queue.AddRateLimited(parent.Name)
	})
	return r, errors.Join(
		loop.OnChange(config.Directory.TenantInformer, func(before, after *capsule.Tenant) {
			r.queue.Add(cmp.Or(after, before).Name)
		}),
		loop.OnChange(config.Directory.NamespaceInformer, r.namespaceChanged),
	)
}

func (r *Reconciler) namespaceChanged(before, after *corev1.Namespace) {
	for _, namespace := range []*corev1.Namespace{before, after} {
		if name := tenancy.TenantName(namespace); name != "" {
			r.queue.Add(name)
		}
	}
}

// Run reconciles until ctx ends. The informers must have synced.
func (r *Reconciler) Run(ctx context.Context) {
	for _, parent := range r.Applier.Ledger.Parents() {
		if parent.Family == marks.Tenants {
			r.queue.Add(parent.Name)
		}
	}
	r.queue.Run(ctx, workers, r.sync)
}

func (r *Reconciler) sync(ctx context.Context, name string) error {
	executorErr := r.maintainExecutor(ctx, name)
	tenant := r.Directory.Tenant(name)
	if tenant == nil {
		return executorErr
	}
	status := r.status(tenant, executorErr)
	if equality.Semantic.DeepEqual(status, tenant.Status) {
		return executorErr
	}
	tenant = tenant.DeepCopy()
	tenant.Status = status
	_, err := r.Tenants.UpdateStatus(ctx, tenant, metav1.UpdateOptions{})
	return cmp.Or(executorErr, err)
}

func (r *Reconciler) status(tenant *capsule.Tenant, failure error) capsule.TenantStatus {
	status := *tenant.Status.DeepCopy()
	status.ObservedGeneration = tenant.Generation
	status.Owners = r.Directory.Owners(tenant)
	status.Namespaces = r.Directory.Members(tenant.Name)
	status.Size = int32(len(status.Namespaces))
	switch {
	case tenant.DeletionTimestamp != nil:
		status.State = capsule.TenantTerminating
	case tenant.Spec.Cordoned:
		status.State = capsule.TenantCordoned
	default:
		status.State = capsule.TenantActive
	}
	var message string
	if failure != nil {
		message = failure.Error()
	}
	tenancy.SetConditions(&status.Conditions, tenant.Generation, r.Applier.Clock.Now(),
		tenancy.Ready(message), tenancy.CordonedCondition(tenant.Spec.Cordoned))
	return status
}
