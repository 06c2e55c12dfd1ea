package replication

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/account"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/health"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// reasonTenantsUnknown is the reason of Ready while a replication waits for its Tenants.
const reasonTenantsUnknown = "TenantsUnknown"

// hold is the reason why nothing may be applied or pruned. failure is empty for a cordon.
type hold struct {
	failure, reason string
	// passing is set if the replication only waits for a dependency.
	passing bool
}

func (h *hold) Error() string { return h.failure }

func (r *Reconciler) holdOn(run *run, object *replication) *hold {
	if object.Spec.Cordoned {
		return &hold{}
	}
	if why := r.unknownTenants(object); why != "" {
		return &hold{failure: why, reason: reasonTenantsUnknown}
	}
	accounts, err := r.accountsFor(object)
	if err != nil {
		return &hold{failure: err.Error()}
	}
	needed := r.neededBy(object, accounts)
	if checked := accounts.Checked(object.status, needed); account.TenantChanged(checked, needed) == "" {
		if why := account.DefaultChanged(checked, needed); why != "" {
			return &hold{failure: why, reason: account.ReasonAuthorityChanged}
		}
	}
	if compiled := run.progress.program; compiled == nil || compiled.Generation != object.Generation {
		if run.progress.health, err = health.Compile(object.Spec); err == nil {
			run.progress.program, err = replica.Compile(object.Replication)
		}
		if err != nil {
			return &hold{failure: err.Error()}
		}
	}
	for _, name := range dependencies(object) {
		switch dependency := r.cached(name); {
		case dependency == nil:
			return &hold{failure: fmt.Sprintf("dependency %s not found", name.Name), passing: true}
		case rollsOut(dependency) && run.progress.begun == object.Generation:
			// A rollout can take days, and what already runs must go on being repaired meanwhile.
		case !isReady(dependency):
			return &hold{failure: fmt.Sprintf("dependency %s not ready", name.Name), passing: true}
		}
	}
	return nil
}

// unknownTenants says why the Tenants that a replication depends on are unknown, or returns nothing.
func (r *Reconciler) unknownTenants(object *replication) string {
	if why := r.Directory.Unknown(); why != "" {
		return "nothing is applied or pruned until Capsule's Tenants can be read: " + why
	}
	awaited := r.Directory.Awaited()
	if awaited.Len() == 0 {
		return ""
	}
	needed := sets.New(replica.TenantName(r.Directory.Namespace(object.Namespace)))
	for _, entry := range r.Ledger.OfParent(object.UID) {
		needed.Insert(entry.Destination.Tenant)
	}
	if missing := sets.List(needed.Intersection(awaited)); len(missing) > 0 {
		return "nothing is applied or pruned until these Tenants are imported or created again: " + strings.Join(bounded(missing, maxUnhealthy), ", ")
	}
	return ""
}

func dependencies(object *replication) []key {
	var names []key
	for _, dependency := range object.Spec.DependsOn {
		names = append(names, key{Namespace: object.Namespace, Name: dependency.Name})
	}
	return names
}

func isReady(object *replication) bool {
	return object.DeletionTimestamp == nil && object.status.ObservedGeneration == object.Generation &&
		meta.IsStatusConditionTrue(object.status.Conditions, managed.ConditionReady)
}

// rollsOut reports whether a replication has had a complete revision, and only an unfinished rollout keeps it from being Ready.
func rollsOut(object *replication) bool {
	ready, rollout := meta.FindStatusCondition(object.status.Conditions, managed.ConditionReady), object.status.Rollout
	return object.DeletionTimestamp == nil && ready != nil && rollout != nil && rollout.CompleteRevision > 0 &&
		(ready.Reason == capsule.ReasonRollingOut || ready.Reason == stopReason(rollout))
}
