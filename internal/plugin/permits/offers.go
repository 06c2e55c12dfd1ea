package permits

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
)

// catalogue is the templates that permits in one namespace may use.
type catalogue struct {
	offers  []blueprint.Offer
	objects []runtime.Object
	served  schema.GroupVersion
	// hidden is set if the user may list neither the global templates nor their offers.
	hidden bool
}

func (c *catalogue) add(offer blueprint.Offer, object runtime.Object) {
	object.GetObjectKind().SetGroupVersionKind(c.served.WithKind(offer.Kind))
	offer.Meta.ManagedFields = nil
	c.offers, c.objects = append(c.offers, offer), append(c.objects, object)
}

// addOffers adds the global templates as the namespace shows them, which takes no cluster-wide right.
func (c *catalogue) addOffers(ctx context.Context, cluster *cli.Cluster) error {
	list, err := cluster.Tenure.AddonsV1beta2().ResourcePermitOffers(cluster.Namespace).List(ctx, metav1.ListOptions{})
	// An earlier server does not have the resource, and an earlier role does not allow it.
	if c.hidden = apierrors.IsNotFound(err) || apierrors.IsForbidden(err); c.hidden {
		return nil
	} else if err != nil {
		return explain(err)
	}
	for i := range list.Items {
		shown := &list.Items[i]
		shown.SetGroupVersionKind(c.served.WithKind("ResourcePermitOffer"))
		offer := blueprint.Offer{Kind: addons.GlobalResourcePermitTemplateKind, Meta: &shown.ObjectMeta, Spec: &addons.TemplateSpec{
			ParamSchema: shown.Spec.ParamSchema, DefaultDuration: shown.Spec.DefaultDuration, MaxDuration: shown.Spec.MaxDuration,
			Approvals: addons.Approvals{Auto: shown.Spec.AutoApprove, Required: shown.Spec.RequiredApprovals},
		}}
		c.offers, c.objects = append(c.offers, offer), append(c.objects, shown)
	}
	return nil
}

func readCatalogue(ctx context.Context, cluster *cli.Cluster) (*catalogue, error) {
	client, c := cluster.Tenure.AddonsV1beta2(), &catalogue{served: cluster.Served(addons.SchemeGroupVersion)}
	locals, err := client.ResourcePermitTemplates(cluster.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, explain(err)
	}
	for i := range locals.Items {
		c.add(blueprint.Local(&locals.Items[i]), &locals.Items[i])
	}
	globals, err := client.GlobalResourcePermitTemplates().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return c, c.addOffers(ctx, cluster)
	} else if err != nil {
		return nil, explain(err)
	}
	for i := range globals.Items {
		// The status stands in for the namespace's labels, which a requester cannot read.
		if t := &globals.Items[i]; len(t.Spec.NamespaceSelectors) == 0 || slices.Contains(t.Status.Namespaces, cluster.Namespace) {
			c.add(blueprint.Global(t), t)
		}
	}
	return c, nil
}

func listOffers(ctx context.Context, env *cli.Env, cluster *cli.Cluster, format cli.Format) error {
	c, err := readCatalogue(ctx, cluster)
	if err != nil {
		return err
	}
	if c.hidden {
		defer env.Err.Printf("You may not list global templates, but can request one by name.\n")
	}
	if format != "" {
		return format.Print(env.Out, listOf(c.objects))
	}
	if len(c.offers) == 0 {
		env.Err.Printf("Found no template on offer in namespace %s.\n", cli.Text(cluster.Namespace))
		return nil
	}
	rows := [][]string{{"NAME", "SCOPE", "MAX", "APPROVALS", "DESCRIPTION"}}
	for _, offer := range c.offers {
		scope, approvals := "local", fmt.Sprint(ptr.Deref(offer.Spec.Approvals.Required, 1))
		if offer.Kind == addons.GlobalResourcePermitTemplateKind {
			scope = "global"
		}
		if offer.Spec.Approvals.Auto {
			approvals = "auto"
		}
		description := cmp.Or(offer.Meta.Annotations[addons.DescriptionAnnotation], "<none>")
		rows = append(rows, []string{offer.Meta.Name, scope, lengthOf(offer.Spec.MaxDuration), approvals, description})
	}
	printTable(env.Out, rows)
	return nil
}

// findOffer prefers the namespace's own template to a global one.
func (r *request) findOffer(ctx context.Context, cluster *cli.Cluster, name string) (blueprint.Offer, error) {
	client := cluster.Tenure.AddonsV1beta2()
	if !r.global {
		local, err := client.ResourcePermitTemplates(cluster.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			return blueprint.Local(local), nil
		} else if err = explain(err); !apierrors.IsNotFound(err) {
			return blueprint.Offer{}, err
		}
	}
	global, err := client.GlobalResourcePermitTemplates().Get(ctx, name, metav1.GetOptions{})
	switch err = explain(err); {
	case apierrors.IsForbidden(err):
		return r.findShownOffer(ctx, cluster, name)
	case apierrors.IsNotFound(err):
		return blueprint.Offer{}, notOnOffer(name, cluster.Namespace)
	case err != nil:
		return blueprint.Offer{}, err
	}
	return blueprint.Global(global), nil
}

// findShownOffer finds a global template among the namespace's offers. A user who cannot
// read those may still request one, and then gets an offer with no schema and no limits.
func (r *request) findShownOffer(ctx context.Context, cluster *cli.Cluster, name string) (blueprint.Offer, error) {
	c := &catalogue{served: cluster.Served(addons.SchemeGroupVersion)}
	if err := c.addOffers(ctx, cluster); err != nil {
		return blueprint.Offer{}, err
	}
	if c.hidden {
		r.env.Err.Printf("Taking %s for a global template, which you may not read.\nGive its parameters as --param NAME=TEXT or --param NAME:=JSON.\n", cli.Text(name))
		return blueprint.Global(&addons.GlobalResourcePermitTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}), nil
	}
	if i := slices.IndexFunc(c.offers, func(offer blueprint.Offer) bool { return offer.Meta.Name == name }); i >= 0 {
		return c.offers[i], nil
	}
	return blueprint.Offer{}, notOnOffer(name, cluster.Namespace)
}

func notOnOffer(name, namespace string) error {
	return fmt.Errorf("no template %q is on offer in namespace %s; leave out the name to list those that are", name, namespace)
}
