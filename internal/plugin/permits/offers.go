package permits

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
)

// catalogue is the templates that permits in one namespace may use.
type catalogue struct {
	offers  []blueprint.Offer
	objects []runtime.Object
	// hidden is set if the user may not list the global templates.
	hidden bool
}

func (c *catalogue) add(offer blueprint.Offer, object runtime.Object) {
	object.GetObjectKind().SetGroupVersionKind(addons.SchemeGroupVersion.WithKind(offer.Kind))
	offer.Meta.ManagedFields = nil
	c.offers, c.objects = append(c.offers, offer), append(c.objects, object)
}

func readCatalogue(ctx context.Context, cluster *cli.Cluster) (*catalogue, error) {
	client, c := cluster.Tenure.AddonsV1beta2(), &catalogue{}
	locals, err := client.ResourcePermitTemplates(cluster.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, explain(err)
	}
	for i := range locals.Items {
		c.add(blueprint.Local(&locals.Items[i]), &locals.Items[i])
	}
	globals, err := client.GlobalResourcePermitTemplates().List(ctx, metav1.ListOptions{})
	if c.hidden = apierrors.IsForbidden(err); c.hidden {
		return c, nil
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

// findOffer prefers the namespace's own template to a global one. A user may
// request a global template without the right to read it, and then gets an
// offer with no schema and no limits.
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
		r.env.Err.Printf("Taking %s for a global template, which you may not read.\nGive its parameters as --param NAME=TEXT or --param NAME:=JSON.\n", cli.Text(name))
		global = &addons.GlobalResourcePermitTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
	case apierrors.IsNotFound(err):
		return blueprint.Offer{}, fmt.Errorf("no template %q is on offer in namespace %s; leave out the name to list those that are", name, cluster.Namespace)
	case err != nil:
		return blueprint.Offer{}, err
	}
	return blueprint.Global(global), nil
}
