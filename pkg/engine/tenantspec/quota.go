package tenantspec

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// totalPrefix starts the annotations that show the Tenant's totals on each shared quota.
const totalPrefix = "quota.capsule.clastix.io/hard-"

// Usage holds, for each of a Tenant's quotas, what its namespaces used at one moment. It is empty unless the
// quotas have the scope Tenant.
type Usage []sharedQuota

type sharedQuota struct {
	spec corev1.ResourceQuotaSpec
	// reports has a key for each namespace. Its value is nil if the namespace lacks this quota.
	reports map[string]*corev1.ResourceQuota
	// used sums the usage that is known, and known counts the namespaces in each sum.
	used  corev1.ResourceList
	known map[corev1.ResourceName]int
}

// SharesQuotas reports whether the Tenant has quotas of the scope Tenant.
func SharesQuotas(tenant *capsule.Tenant) bool {
	return len(ResourceQuotas.Items(tenant)) > 0 && tenant.Spec.ResourceQuotas.Scope != capsule.QuotaPerNamespace
}

// Tally sums the usage of a Tenant's shared quotas. live has a key for each of its namespaces, with the
// ResourceQuotas that Tenure keeps there.
func Tally(tenant *capsule.Tenant, live map[string][]*corev1.ResourceQuota) Usage {
	if !SharesQuotas(tenant) {
		return nil
	}
	usage := make(Usage, len(tenant.Spec.ResourceQuotas.Items))
	for i, item := range tenant.Spec.ResourceQuotas.Items {
		q := &usage[i]
		q.reports, q.used, q.known = map[string]*corev1.ResourceQuota{}, corev1.ResourceList{}, map[corev1.ResourceName]int{}
		_ = utiljson.Unmarshal(item.Raw, &q.spec) // ReadTenant has decoded it in the same way.
		for namespace, quotas := range live {
			q.add(namespace, q.find(quotas, tenant.Name, i))
		}
	}
	return usage
}

// find returns the quota that counts this item. One with other scopes still counts what an earlier item asked for.
func (q *sharedQuota) find(quotas []*corev1.ResourceQuota, tenant string, index int) (oldest *corev1.ResourceQuota) {
	for _, quota := range quotas {
		if quota.Labels[capsule.MemberLabel] == tenant && quota.Labels[ResourceQuotas.IndexLabel] == strconv.Itoa(index) &&
			equality.Semantic.DeepEqual(quota.Spec.Scopes, q.spec.Scopes) && equality.Semantic.DeepEqual(quota.Spec.ScopeSelector, q.spec.ScopeSelector) &&
			(oldest == nil || quota.CreationTimestamp.Before(&oldest.CreationTimestamp)) {
			oldest = quota
		}
	}
	return oldest
}

func (q *sharedQuota) add(namespace string, report *corev1.ResourceQuota) {
	if q.reports[namespace] = report; report == nil {
		return
	}
	for name, amount := range report.Status.Used {
		sum := q.used[name]
		sum.Add(amount)
		q.used[name] = sum
		q.known[name]++
	}
}

// Covers reports whether the namespace was one of the Tenant's when the usage was summed.
func (u Usage) Covers(namespace string) bool {
	if len(u) == 0 {
		return false
	}
	_, found := u[0].reports[namespace]
	return found
}

// hardIn returns a namespace's spec.hard: each total, less what the other namespaces use. While the usage of
// one of those is unknown, a limit may fall but does not rise.
func (q *sharedQuota) hardIn(namespace string) map[string]any {
	own, counted := q.reports[namespace]
	others := len(q.reports)
	if counted {
		others--
	}
	if own == nil {
		own = &corev1.ResourceQuota{}
	}
	hard := map[string]any{}
	for name, total := range q.spec.Hard {
		taken, known := q.used[name].DeepCopy(), q.known[name]
		if used, found := own.Status.Used[name]; found {
			taken.Sub(used)
			known--
		}
		left := total.DeepCopy()
		left.Sub(taken)
		if present, found := own.Spec.Hard[name]; found && known < others && present.Cmp(left) < 0 {
			left = present
		}
		if left.Sign() < 0 {
			left = resource.Quantity{}
		}
		hard[string(name)] = left.String()
	}
	return hard
}

// totals leaves out a resource whose name is too long for an annotation.
func (q *sharedQuota) totals() map[string]string {
	annotations := map[string]string{}
	for name, total := range q.spec.Hard {
		if key := totalPrefix + strings.ReplaceAll(string(name), "/", "_"); len(content.IsLabelKey(key)) == 0 {
			annotations[key] = total.String()
		}
	}
	return annotations
}
