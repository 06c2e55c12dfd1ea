package replication

import (
	"cmp"
	"slices"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/health"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// plan is one version of a replication, compiled and with its account. Passes and previews both work from it.
type plan struct {
	*replica.Plan
	object     *replication
	parent     ledger.Parent
	reconciler *Reconciler
	// account is zero for a TenantResource that names no account and is in no Tenant. It is also zero if
	// accountsErr is set, so that only the account that made a claim ends it.
	account       account.Account
	accounts      account.Defaults
	accountsErr   error
	managerPrefix string
	// authority is what the author's rights were checked for. If the namespace's Tenant is
	// not that one, lapse says so, and the plan selects nothing.
	authority capsule.ReplicationAuthority
	lapse     string
	// resumed is set if an earlier leader ran this spec. A context object that is missing at the first read may then have been deleted just now.
	resumed bool
	// health is nil unless objects are judged, and staging is nil unless the spec has a rollout.
	health  health.Rules
	staging *staging
}

// newPlan takes a nil program for a replication that is being deleted. Such a plan selects nothing.
func (r *Reconciler) newPlan(object *replication, program *replica.Program) *plan {
	p := &plan{
		Plan: replica.NewPlan(object.Replication, program, r.Directory), object: object, parent: object.parent(), reconciler: r,
		managerPrefix: marks.ReplicationPrefix(object.Namespace, object.Name),
	}
	p.accounts, p.accountsErr = r.accountsFor(object)
	needed := r.neededBy(object, p.accounts)
	p.authority = p.accounts.Checked(object.status, needed)
	if p.lapse = account.TenantChanged(p.authority, needed); p.lapse != "" || p.Tenant != needed.Tenant {
		p.Tenant = ""
	}
	switch {
	case p.accountsErr != nil:
	case object.global():
		p.account = p.accounts.ForGlobal(object.named)
	default:
		p.account, _ = p.accounts.ForNamespaced(object.Namespace, object.named.Name, p.Tenant)
	}
	return p
}

// neededBy returns the authority that a replication would run with now.
func (r *Reconciler) neededBy(object *replication, accounts account.Defaults) capsule.ReplicationAuthority {
	tenant := cmp.Or(r.Directory.TenantOf(object.Namespace), &capsule.Tenant{})
	return accounts.Needed(object.Namespace, object.named.Name != "", tenant.Name, account.TenantUID(tenant))
}

func (p *plan) deleting() bool { return p.Program == nil }

// handsBack reports whether the replication's objects go to Capsule, and are not pruned.
func (p *plan) handsBack() bool {
	return p.deleting() && p.object.Annotations[marks.ToCapsule] == "true"
}

func destinationOf(it *replica.Iteration) ledger.Destination {
	return ledger.Destination{Tenant: it.Tenant, Namespace: it.Namespace}
}

// retired reports whether a slot's claims must end because its revision does not select it.
func (p *plan) retired(slot ledger.Slot) bool {
	own := p.at(slot)
	return own != nil && own.Iterate(slot) == nil && !p.Cordoned(slot)
}

// batch is the work for a selected destination.
func (p *plan) batch(w *renderer) apply.Batch {
	parent := apply.Parent{Parent: p.parent, Identity: p.account.Username()}
	if p.object.Annotations[marks.FromCapsule] == "true" {
		parent.FromCapsule = p.object.CreationTimestamp.Time
	}
	return apply.Batch{
		Parent:         parent,
		Destination:    destinationOf(w.it),
		Render:         w.render,
		Retired:        p.retired,
		Frozen:         p.reconciler.Directory.Cordoned,
		NamespacedOnly: !p.parent.Global,
	}
}

// retiring returns what a retired destination drops: all but its claims in cordoned namespaces.
func (p *plan) retiring(slot ledger.Slot) []*ledger.Entry {
	return slices.DeleteFunc(p.reconciler.Ledger.InSlot(p.parent.UID, slot), func(entry *ledger.Entry) bool {
		return entry.Claims() && !p.deleting() && p.reconciler.Directory.Cordoned(entry.Target.Namespace)
	})
}

// executorOf returns the Tenant whose executor the plan makes for a username, if any.
// A GlobalTenantResource may name an executor as its account, but none is made for it.
func (p *plan) executorOf(username string) (tenant string, ok bool) {
	tenant, ok = p.reconciler.Accounts.ExecutorsTenant(username)
	return tenant, ok && !p.parent.Global
}

// byPruner groups entries by the identity that ends them. That is the plan's account.
// A Tenant's executor has no rights outside its Tenant, so there it is the account that made the claim.
func (p *plan) byPruner(entries []*ledger.Entry) map[string][]*ledger.Entry {
	grouped := map[string][]*ledger.Entry{}
	for _, entry := range entries {
		username := p.account.Username()
		if _, executor := p.executorOf(username); p.account.Name == "" || executor && !p.InTenant(entry.Destination.Namespace) {
			username = entry.Identity
		}
		grouped[username] = append(grouped[username], entry)
	}
	return grouped
}
