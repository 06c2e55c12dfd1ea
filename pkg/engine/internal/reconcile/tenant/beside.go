package tenant

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// watchBesideCapsule follows what the executors depend on. Beside Capsule, the Reconciler keeps nothing else.
func (r *Reconciler) watchBesideCapsule() error {
	return errors.Join(
		loop.OnChange(r.Directory.TenantInformer, func(before, after *capsule.Tenant) {
			r.queue.Add(cmp.Or(after, before).Name)
		}),
		loop.OnChange(r.Directory.NamespaceInformer, func(before, after *corev1.Namespace) {
			for _, name := range []string{replica.TenantName(before), replica.TenantName(after)} {
				if name != "" {
					r.queue.AddAfter(name, statusDelay)
				}
			}
		}),
	)
}

func (r *Reconciler) wakeExecutors() {
	for _, parent := range r.Ledger.Parents() {
		if parent.Family == marks.Tenants {
			r.queue.Add(parent.Name)
		}
	}
}

// knows reports whether the Directory has the truth about a Tenant, so that its executor may lose rights.
func (r *Reconciler) knows(tenant string) bool {
	return r.Directory.Unknown() == "" && !r.Directory.Awaited().Has(tenant)
}
