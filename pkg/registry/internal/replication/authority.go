package replication

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

// author is what recording an author's authority needs to know about one replication.
type author struct {
	*Admission
	object metav1.Object
	status *v1beta2.ReplicationStatus
	// named is set if the spec names an account.
	named bool
	// admit is the check of the author's rights.
	admit func() error
}

// record notes what the author's rights are checked for. For a new spec, admit runs
// afterwards and may refuse the write. An unchanged one is only renewed if it has to
// be: when an entitled user applies it again after its Tenant or account has changed.
func (a author) record(ctx context.Context, old metav1.Object, newSpec bool) {
	if !newSpec && !store.IsReapplied(ctx, a.object, old) {
		return
	}
	needed, err := a.needed(ctx)
	if err != nil {
		// The record stays as it is, which never allows more than was checked.
		return
	}
	if !newSpec {
		checked := a.Accounts.Checked(a.status, needed)
		why := cmp.Or(account.TenantChanged(checked, needed), account.DefaultChanged(checked, needed))
		if why == "" {
			return
		}
		if a.admit() != nil {
			warning.AddWarning(ctx, "", why)
			inviteApply(a.object)
			return
		}
	}
	if needed.DefaultAccount != "" {
		// If the question fails, the author is recorded with less.
		if all, _ := access.Impersonate(ctx, a.Authorizer, account.Account{}); all {
			needed.DefaultAccount = account.AnyAccount
		}
	}
	a.status.Authority = &needed
}

func (a author) needed(ctx context.Context) (v1beta2.ReplicationAuthority, error) {
	accounts, err := a.accounts(ctx, a.named)
	if err != nil {
		return v1beta2.ReplicationAuthority{}, err
	}
	namespace := a.object.GetNamespace()
	if namespace == "" {
		return accounts.Needed("", a.named, "", ""), nil
	}
	name, tenant, err := a.tenantOf(ctx, namespace)
	return accounts.Needed(namespace, a.named, name, account.TenantUID(cmp.Or(tenant, &v1beta2.Tenant{}))), err
}

// requireRecorded refuses a new spec if the default account changed between the record of its authority and
// the check of its author. The record would then name an account that nobody was checked for.
func (a *Admission) requireRecorded(ctx context.Context, resource schema.GroupResource, object metav1.Object, recorded *v1beta2.ReplicationAuthority) error {
	if recorded == nil || recorded.DefaultAccount == "" || recorded.DefaultAccount == account.AnyAccount {
		return nil
	}
	accounts, err := a.Defaults(ctx)
	if err == nil && account.DefaultChanged(*recorded, accounts.Needed(object.GetNamespace(), false, "", "")) != "" {
		return apierrors.NewConflict(resource, object.GetName(), errors.New("the default account has just changed; try again"))
	}
	return err
}

// inviteApply makes the next kubectl apply of the same file reach the server. kubectl
// sends nothing if its annotation is as it would write it, with a final newline.
func inviteApply(object metav1.Object) {
	if annotations := maps.Clone(object.GetAnnotations()); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		annotations[corev1.LastAppliedConfigAnnotation] = strings.TrimSpace(annotations[corev1.LastAppliedConfigAnnotation])
		object.SetAnnotations(annotations)
	}
}

// keepAuthority lets the engine fill in what a record leaves open, and nothing more.
func keepAuthority(object metav1.Object, updated, stored *v1beta2.ReplicationStatus) {
	if stored.Authority != nil {
		updated.Authority = new(account.Complete(*stored.Authority, ptr.Deref(updated.Authority, *stored.Authority)))
	}
	if ready := meta.FindStatusCondition(updated.Conditions, managed.ConditionReady); ready != nil && ready.Reason == account.ReasonAuthorityChanged {
		inviteApply(object)
	}
}
