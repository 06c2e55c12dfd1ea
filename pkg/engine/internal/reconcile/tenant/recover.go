package tenant

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const recoveryRetry = time.Second

// stray is an object that we created for a Tenant but that the ledger does not know, as happens when Tenure's
// etcd is lost.
type stray struct {
	holding
	tenant string
	target ledger.Target
	live   *watch.Object
}

// recoverHoldings runs when this replica becomes the leader. It queues every namespace that has objects in the
// ledger, and finds the strays. If it did not, a Tenant that is restored with fewer roles after the loss of etcd
// would keep its old RoleBindings.
func (r *Reconciler) recoverHoldings(ctx context.Context) {
	byNamespace := map[string][]stray{}
	for _, h := range holdings {
		for _, slot := range r.Ledger.Slots(h.uid) {
			r.backlog.Add(slot.Namespace)
		}
		for target, live := range r.unclaimed(ctx, h) {
			if tenant := h.tenantOf(target, live); tenant != "" {
				byNamespace[target.Namespace] = append(byNamespace[target.Namespace], stray{h, tenant, target, live})
			}
		}
	}
	for namespace, strays := range byNamespace {
		r.members.strays.Store(namespace, strays)
	}
}

func (r *Reconciler) unclaimed(ctx context.Context, h holding) (found map[ledger.Target]*watch.Object) {
	// This fails only when ctx ends.
	_ = wait.PollUntilContextCancel(ctx, recoveryRetry, true, func(ctx context.Context) (done bool, err error) {
		if found, err = r.Applier.Unclaimed(ctx, h.GroupVersionKind, marks.Tenants); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The Tenants' objects could not be listed", "kind", h.Kind)
		}
		return err == nil, nil
	})
	return found
}

// tenantOf names the Tenant that an object was made for. It returns nothing for an executor's RoleBinding.
func (h holding) tenantOf(target ledger.Target, live *watch.Object) string {
	if h != bindings {
		return live.Marks[marks.MarkTenant]
	}
	rest, ok := strings.CutPrefix(target.Name, bindingPrefix)
	if !ok {
		return ""
	}
	tenant, _, _ := strings.Cut(rest, ":")
	return tenant
}

// reclaimStrays adds a namespace's strays to the ledger, so that the next apply updates or prunes them. It
// leaves out those for which known returns false, since their Tenant may yet be restored.
func (r *Reconciler) reclaimStrays(namespace string, known func(tenant string) bool) {
	value, ok := r.members.strays.LoadAndDelete(namespace)
	if !ok {
		return
	}
	left := slices.DeleteFunc(value.([]stray), func(s stray) bool {
		if !known(s.tenant) {
			return false
		}
		r.Applier.Reclaim(ledger.Entry{
			Target: s.target, Version: s.Version, Parent: s.parent(s.tenant).Parent, Manager: marks.TenantManager(s.tenant),
			Destination: ledger.Destination{Tenant: s.tenant, Namespace: namespace}, Policy: ownPolicy,
		}, s.live)
		return true
	})
	if len(left) > 0 {
		r.members.strays.Store(namespace, left)
	}
}
