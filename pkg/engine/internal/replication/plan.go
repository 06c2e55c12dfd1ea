package replication

import (
	"github.com/tenure-k8s/tenure/internal/account"
	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/tenancy"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// plan is all that a pass works from, apart from what it finds in the cluster.
type plan struct {
	*replica.Plan
	object    *replication
	directory *tenancy.Directory
	// account is zero if it would be the executor of a Tenant, and there is none.
	account       account.Account
	managerPrefix string
}

// newPlan takes no program for a deletion, which renders nothing.
func (r *Reconciler) newPlan(object *replication, program *replica.Program) *plan {
	p := &plan{
		Plan: replica.NewPlan(object.Replication, program, r.Directory), object: object, directory: r.Directory,
		managerPrefix: marks.ReplicationPrefix(object.Namespace, object.Name),
	}
	if object.global() {
		p.account = r.Accounts.ForGlobal(object.named)
	} else {
		p.account, _ = r.Accounts.ForNamespaced(object.Namespace, object.named.Name, p.Tenant)
	}
	return p
}

func (p *plan) deleting() bool { return p.Program == nil }

func (p *plan) fits(slot ledger.Slot) bool { return p.Fits(replica.Slot(slot)) }

func (p *plan) iterate(slot ledger.Slot) *replica.Iteration { return p.Iterate(replica.Slot(slot)) }

func (p *plan) cordoned(slot ledger.Slot) bool { return p.Cordoned(replica.Slot(slot)) }

func (p *plan) slots() []ledger.Slot {
	var slots []ledger.Slot
	for _, slot := range p.Slots() {
		slots = append(slots, ledger.Slot(slot))
	}
	return slots
}

func destinationOf(it *replica.Iteration) ledger.Destination {
	return ledger.Destination{Tenant: it.Tenant, Namespace: it.Namespace}
}
