// Package tenants shows owners their own Tenants, namespaces and quota.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// listing makes the rows of one command from the caller's Tenants.
type listing[R row] func(context.Context, *cli.Cluster, []capsule.OwnedTenant) ([]R, error)

type row interface{ cells() []string }

// Commands returns tenants, namespaces and quota.
func Commands(env *cli.Env) []*cobra.Command {
	return []*cobra.Command{
		command(env, "tenants", "List the Tenants that you own", []string{"NAME", "STATE", "NAMESPACES", "NAMESPACE QUOTA"}, listTenants),
		command(env, "namespaces", "List the namespaces of the Tenants that you own", []string{"NAME", "TENANT"}, listNamespaces),
		command(env, "quota", "Show how much of its quota each of your Tenants uses", []string{"TENANT", "QUOTA", "NAMESPACE", "RESOURCE", "USED", "HARD"}, listQuotas),
	}
}

func command[R row](env *cli.Env, name, short string, header []string, list listing[R]) *cobra.Command {
	var format cli.Format
	c := &cobra.Command{
		Use:               name + " [TENANT...]",
		Short:             short,
		Example:           fmt.Sprintf("  # For all your Tenants\n  kubectl tenure %[1]s\n\n  # For one, as JSON\n  kubectl tenure %[1]s research -o json", name),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, names []string) error {
			cluster, err := env.Connect()
			if err != nil {
				return err
			}
			tenants, err := owned(c.Context(), cluster, names)
			if err != nil {
				return err
			}
			rows, err := list(c.Context(), cluster, tenants)
			switch {
			case err != nil:
				return err
			case format != "":
				return format.Print(env.Out, append([]R{}, rows...))
			case len(tenants) == 0:
				env.Err.Printf("You own no Tenant.\n")
			case len(rows) == 0:
				env.Err.Printf("No %s found.\n", name)
			default:
				table := [][]string{header}
				for _, r := range rows {
					table = append(table, r.cells())
				}
				env.Out.Table(table)
			}
			return nil
		},
	}
	format.AddFlag(c)
	return c
}

// owned returns the caller's Tenants of the given names, or all of them.
func owned(ctx context.Context, cluster *cli.Cluster, names []string) ([]capsule.OwnedTenant, error) {
	var tenants []capsule.OwnedTenant
	switch review, err := cluster.Tenure.CapsuleV1beta2().SelfTenantReviews().Create(ctx, &capsule.SelfTenantReview{}, metav1.CreateOptions{}); {
	case err == nil:
		tenants = review.Status.Tenants
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && lacksReviews(cluster):
		return nil, errors.New("this cluster's Tenants are not served by Tenure, or by an earlier release of it")
	case !apierrors.IsForbidden(err): // Every owner may ask.
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(tenants, func(t capsule.OwnedTenant) bool { return t.Name == name }) {
			return nil, fmt.Errorf("you own no Tenant named %q", name)
		}
	}
	return slices.DeleteFunc(tenants, func(t capsule.OwnedTenant) bool { return len(names) > 0 && !slices.Contains(names, t.Name) }), nil
}

// lacksReviews asks discovery, because kube-apiserver refuses a request before it looks whether the resource exists.
func lacksReviews(cluster *cli.Cluster) bool {
	list, err := cluster.Kube.Discovery().ServerResourcesForGroupVersion(capsule.SchemeGroupVersion.String())
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "selftenantreviews" })
}

type tenantRow struct{ capsule.OwnedTenant }

func (t tenantRow) cells() []string {
	quota := "<none>"
	if t.NamespaceQuota != nil {
		quota = strconv.Itoa(int(*t.NamespaceQuota))
	}
	return []string{t.Name, string(t.State), strconv.Itoa(len(t.Namespaces)), quota}
}

func listTenants(_ context.Context, _ *cli.Cluster, tenants []capsule.OwnedTenant) (rows []tenantRow, _ error) {
	for _, tenant := range tenants {
		rows = append(rows, tenantRow{tenant})
	}
	return rows, nil
}

type namespaceRow struct {
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
}

func (n namespaceRow) cells() []string { return []string{n.Name, n.Tenant} }

func listNamespaces(_ context.Context, _ *cli.Cluster, tenants []capsule.OwnedTenant) (rows []namespaceRow, _ error) {
	for _, tenant := range tenants {
		for _, name := range tenant.Namespaces {
			rows = append(rows, namespaceRow{Name: name, Tenant: tenant.Name})
		}
	}
	return rows, nil
}
