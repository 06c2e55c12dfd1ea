package tenant

import (
	"cmp"
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	// shareDelay lets several changes of usage share one round of writes.
	shareDelay = 50 * time.Millisecond
	// sharePause is how long the next round waits for each ResourceQuota of the last. It bounds the rate of a
	// Tenant's writes, whatever its size.
	sharePause = 20 * time.Millisecond
)

// NewQuotaInformer returns an informer of the ResourceQuotas that are kept for Tenants, and of no others.
func NewQuotaInformer(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
	return coreinformers.NewFilteredResourceQuotaInformer(client, metav1.NamespaceAll, resync,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, func(options *metav1.ListOptions) {
			options.LabelSelector = marks.CreatedBy + "=" + string(marks.Tenants) + "," + tenantspec.ResourceQuotas.IndexLabel
		})
}

// round is the usage from which all of a Tenant's namespaces get their limits, until the next round.
type round struct {
	usage tenantspec.Usage
	// next is the earliest time for the next one.
	next time.Time
}

// quotaChanged ignores the limits, so that our own writes start no further round.
func (r *Reconciler) quotaChanged(before, after *corev1.ResourceQuota) {
	if before == nil || after == nil || before.UID != after.UID || !maps.Equal(before.Labels, after.Labels) ||
		!equality.Semantic.DeepEqual(before.Status.Used, after.Status.Used) || !equality.Semantic.DeepEqual(before.Spec.ScopeSelector, after.Spec.ScopeSelector) {
		r.shares.AddAfter(cmp.Or(after, before).Labels[capsule.MemberLabel], shareDelay)
	}
}

// sharerChanged starts a round when a namespace leaves, since the others may have been waiting for its usage.
func (r *Reconciler) sharerChanged(before, after *corev1.Namespace) {
	if tenant := replica.TenantName(before); tenant != "" && (tenant != replica.TenantName(after) || after.DeletionTimestamp != nil) {
		r.shares.AddAfter(tenant, shareDelay)
	}
}

// syncShares starts a round: it sums a Tenant's usage, and queues its namespaces to get their new limits.
func (r *Reconciler) syncShares(_ context.Context, name string) error {
	tenant := r.Directory.ActiveTenant(name)
	if tenant == nil || r.RulesOnlyWarn {
		return nil
	}
	spec, now := r.validTenants.spec(tenant), r.Clock.Now()
	if !tenantspec.SharesQuotas(spec.Tenant) {
		return nil
	}
	if last := spec.round.Load(); last != nil && now.Before(last.next) {
		r.shares.AddAfter(name, last.next.Sub(now))
		return nil
	}
	usage, members := r.tally(spec), r.Directory.Members(name)
	spec.round.Store(&round{usage, now.Add(time.Duration(len(members)*len(usage)) * sharePause)})
	for _, namespace := range members {
		r.objects.queue.Add(namespace)
	}
	return nil
}

// usageFor returns the usage of the present round. A namespace that has joined since gets a fresh sum.
func (r *Reconciler) usageFor(spec *validSpec, namespace string) tenantspec.Usage {
	if !tenantspec.SharesQuotas(spec.Tenant) {
		return nil
	}
	if present := spec.round.Load(); present != nil && present.usage.Covers(namespace) {
		return present.usage
	}
	usage := r.tally(spec)
	spec.round.CompareAndSwap(nil, &round{usage: usage})
	return usage
}

func (r *Reconciler) tally(spec *validSpec) tenantspec.Usage {
	live := map[string][]*corev1.ResourceQuota{}
	for _, name := range r.Directory.Members(spec.Name) {
		// A terminating namespace counts for as long as it has its quotas.
		if namespace := r.Directory.Namespace(name); namespace != nil && namespace.DeletionTimestamp == nil {
			live[name] = nil
		}
		quotas, _ := r.Quotas.GetIndexer().ByIndex(cache.NamespaceIndex, name) // NewQuotaInformer has added the index.
		for _, quota := range quotas {
			live[name] = append(live[name], quota.(*corev1.ResourceQuota))
		}
	}
	return tenantspec.Tally(spec.Tenant, live)
}
