package tenant

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/keymutex"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// memberLocks is the number of hashed locks. It is large enough that two concurrent syncs seldom share one.
const memberLocks = 1024

// members is the state that is kept between syncs of the Tenants' namespaces.
type members struct {
	// locks keeps the two queues from working on one namespace at once.
	locks keymutex.KeyMutex
	// dismissed is the set of namespaces whose Tenant we saw being deleted, and whose labels have yet to be
	// removed. That a Tenant is absent does not prove a deletion: Tenure's etcd may have been lost, and the
	// Tenant may be about to be restored.
	dismissed sync.Map
	// strays maps a namespace to its objects that the ledger does not know.
	strays sync.Map
	// failing maps a namespace whose last sync failed to its Tenant's key in failures.
	failing sync.Map
	// tried maps a namespace to the specVersion of its Tenant at its last sync.
	tried sync.Map

	mu sync.Mutex
	// failures holds messages by Tenant and namespace.
	failures map[string]map[string]string
}

// specVersion identifies one spec of one Tenant.
type specVersion struct {
	uid        types.UID
	generation int64
}

func versionOf(tenant *capsule.Tenant) specVersion { return specVersion{tenant.UID, tenant.Generation} }

// syncNamespace gives a namespace the bindings and labels of its Tenant, and no others.
func (r *Reconciler) syncNamespace(ctx context.Context, name string) error {
	ctx = fair.NewContext(ctx, fair.Share{Owner: owner, Lane: r.Directory.OwnerOf(name)})
	r.members.locks.LockKey(name)
	defer func() { _ = r.members.locks.UnlockKey(name) }() // A hashed lock never fails.

	namespace := r.Directory.Namespace(name)
	ownerErr := r.disown(ctx, namespace)
	labelled := replica.TenantName(namespace)
	named := r.Directory.Tenant(labelled)
	live := namespace != nil && namespace.DeletionTimestamp == nil
	var tenant *capsule.Tenant
	if live && named != nil && named.DeletionTimestamp == nil {
		tenant = named
	}
	_, dismissed := r.members.dismissed.LoadAndDelete(name)
	known := labelled == "" || named != nil || dismissed || r.boundFor(labelled, name)

	r.reclaimStrays(name, func(owner string) bool { return known || owner != labelled })
	pending, objectErr := r.requestObjects(ctx, name, tenant)
	bindErr := errors.Join(r.syncBindings(ctx, name, tenant), objectErr)
	var labelErr error
	if live && known {
		labelErr = r.syncLabels(ctx, namespace, tenant)
	}
	if labelErr != nil && tenant == nil {
		r.members.dismissed.Store(name, true)
	}
	if apierrors.IsConflict(labelErr) && ownerErr == nil && bindErr == nil {
		return loop.ErrRetry
	}
	err := errors.Join(ownerErr, bindErr, labelErr)
	for _, affected := range r.members.record(name, labelled, err) {
		r.wakeStatus(affected)
	}
	if named == nil || pending {
		r.members.tried.Delete(name)
	} else if before, _ := r.members.tried.Swap(name, versionOf(named)); before != versionOf(named) {
		r.wakeStatus(labelled)
	}
	return err
}

// record stores the result of a namespace's sync, and returns the Tenants whose status may have to change.
func (m *members) record(namespace, tenant string, err error) (affected []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok := m.failing.LoadAndDelete(namespace); ok {
		former := value.(string)
		if delete(m.failures[former], namespace); len(m.failures[former]) == 0 {
			delete(m.failures, former)
		}
		affected = append(affected, former)
	}
	if err == nil {
		return affected
	}
	if m.failures[tenant] == nil {
		m.failures[tenant] = map[string]string{}
	}
	m.failures[tenant][namespace] = err.Error()
	m.failing.Store(namespace, tenant)
	return append(affected, tenant)
}

// failure returns the error message of the Tenant's first failing namespace by name, or "" if none is failing.
func (m *members) failure(tenant string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	failures := m.failures[tenant]
	if len(failures) == 0 {
		return ""
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}
