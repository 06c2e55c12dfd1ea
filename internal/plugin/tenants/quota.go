package tenants

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const concurrentReads = 16

type quotaRow struct {
	Tenant string `json:"tenant"`
	// Quota is the field of the Tenant that sets the limit.
	Quota string `json:"quota"`
	// Namespace is empty for a limit on the whole Tenant.
	Namespace string            `json:"namespace,omitempty"`
	Resource  string            `json:"resource"`
	Used      resource.Quantity `json:"used"`
	Hard      resource.Quantity `json:"hard"`
}

func (q quotaRow) cells() []string {
	return []string{q.Tenant, q.Quota, cmp.Or(q.Namespace, "<all>"), q.Resource, q.Used.String(), q.Hard.String()}
}

func listQuotas(ctx context.Context, cluster *cli.Cluster, tenants []capsule.OwnedTenant) (all []quotaRow, _ error) {
	for _, tenant := range tenants {
		live, err := readQuotas(ctx, cluster, tenant)
		if err != nil {
			return nil, err
		}
		rows, err := quotaRows(tenant, live)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// readQuotas returns the ResourceQuotas that the Tenant keeps in its namespaces.
func readQuotas(ctx context.Context, cluster *cli.Cluster, tenant capsule.OwnedTenant) ([]corev1.ResourceQuota, error) {
	if tenant.ResourceQuotas == nil {
		return nil, nil
	}
	options := metav1.ListOptions{LabelSelector: labels.Set{capsule.MemberLabel: tenant.Name}.String() + "," + tenantspec.ResourceQuotas.IndexLabel}
	found := make([][]corev1.ResourceQuota, len(tenant.Namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, namespace := range tenant.Namespaces {
		group.Go(func() error {
			list, err := cluster.Kube.CoreV1().ResourceQuotas(namespace).List(ctx, options)
			if err == nil {
				found[i] = list.Items
				return nil
			}
			// A namespace that is being deleted has lost the owners' bindings.
			if live, getErr := cluster.Kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); getErr == nil && live.DeletionTimestamp != nil {
				return nil
			}
			return fmt.Errorf("read the quotas of the Tenant %s: %w", tenant.Name, err)
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

func quotaRows(tenant capsule.OwnedTenant, live []corev1.ResourceQuota) (rows []quotaRow, _ error) {
	if tenant.NamespaceQuota != nil {
		rows = append(rows, quotaRow{
			Tenant: tenant.Name, Quota: "namespaceOptions", Resource: "namespaces",
			Used: *resource.NewQuantity(int64(len(tenant.Namespaces)), resource.DecimalSI), Hard: *resource.NewQuantity(int64(*tenant.NamespaceQuota), resource.DecimalSI),
		})
	}
	if tenant.ResourceQuotas == nil {
		return rows, nil
	}
	countedOver := []string{metav1.NamespaceAll}
	if tenant.ResourceQuotas.Scope == capsule.QuotaPerNamespace {
		countedOver = tenant.Namespaces
	}
	for i, item := range tenant.ResourceQuotas.Items {
		var spec corev1.ResourceQuotaSpec
		if err := utiljson.Unmarshal(item.Raw, &spec); err != nil {
			return nil, fmt.Errorf("read quota %d of the Tenant %s: %w", i, tenant.Name, err)
		}
		for _, namespace := range countedOver {
			for _, name := range slices.Sorted(maps.Keys(spec.Hard)) {
				row := quotaRow{Tenant: tenant.Name, Quota: fmt.Sprintf("resourceQuotas[%d]", i), Namespace: namespace, Resource: string(name), Hard: spec.Hard[name]}
				for _, quota := range live {
					if quota.Labels[tenantspec.ResourceQuotas.IndexLabel] == strconv.Itoa(i) && (namespace == metav1.NamespaceAll || namespace == quota.Namespace) {
						row.Used.Add(quota.Status.Used[name])
					}
				}
				rows = append(rows, row)
			}
		}
	}
	return rows, nil
}
