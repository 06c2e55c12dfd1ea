package inspect

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

const pageSize = 500

// parentKind is a kind that has the items subresource.
type parentKind struct {
	name, short string
	resource    schema.GroupVersionResource
	scope       cli.Scope
}

var (
	globalKind = parentKind{"GlobalTenantResource", "gtr", capsule.SchemeGroupVersion.WithResource("globaltenantresources"), cli.ClusterWide}
	localKind  = parentKind{"TenantResource", "tr", capsule.SchemeGroupVersion.WithResource("tenantresources"), cli.Namespaced}
	permitKind = parentKind{"ResourcePermit", "rp", addons.SchemeGroupVersion.WithResource("resourcepermits"), cli.Namespaced}
	windowKind = parentKind{v1alpha1.ChangeWindowKind, "cw", v1alpha1.SchemeGroupVersion.WithResource("changewindows"), cli.ClusterWide}

	parentKinds = []parentKind{globalKind, localKind, permitKind, windowKind}
)

func (k parentKind) isReplication() bool { return k == globalKind || k == localKind }

// parentKindOf knows kubectl's spellings without discovery, which is stale or empty while the server is down.
func parentKindOf(spelling string) (parentKind, bool) {
	name, group, _ := strings.Cut(strings.ToLower(spelling), ".")
	for _, k := range parentKinds {
		if slices.Contains([]string{strings.ToLower(k.name), k.short, k.resource.Resource}, name) &&
			slices.Contains([]string{"", k.resource.Group, k.resource.Version + "." + k.resource.Group, tenure.GroupName, "v1." + tenure.GroupName}, group) {
			return k, true
		}
	}
	return parentKind{}, false
}

func completeParents(env *cli.Env, kinds ...parentKind) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		spelling, _, named := strings.Cut(typed, "/")
		if kind, ok := parentKindOf(spelling); ok && named {
			return cli.Completions(prefixed(spelling+"/", env.Names(command.Context(), kind.resource, kind.scope)), typed)
		}
		var candidates []string
		for _, kind := range kinds {
			candidates = append(candidates, kind.short+"/", strings.ToLower(kind.name)+"/")
		}
		candidates, directive := cli.Completions(candidates, typed)
		return candidates, directive | cobra.ShellCompDirectiveNoSpace
	}
}

func prefixed(prefix string, names []string) []string {
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names
}

// parent is a replication, a permit or a window in a cluster.
type parent struct {
	cluster         *cli.Cluster
	kind            parentKind
	namespace, name string
}

func newParent(cluster *cli.Cluster, spelling, namespace, name string) (parent, error) {
	kind, ok := parentKindOf(spelling)
	if !ok {
		return parent{}, fmt.Errorf("%q is not globaltenantresource (gtr), tenantresource (tr), resourcepermit (rp) or changewindow (cw)", spelling)
	}
	if _, group, _ := strings.Cut(strings.ToLower(spelling), "."); group != "" {
		// The other name may be that of Capsule's object.
		if served := cluster.ServedResource(kind.resource); !strings.HasSuffix(group, served.Group) {
			return parent{}, fmt.Errorf("%q is not Tenure's in this cluster, or the server is down: try %s", spelling, served.GroupResource())
		}
	}
	if kind.scope == cli.ClusterWide {
		namespace = ""
	}
	return parent{cluster, kind, namespace, name}, nil
}

// namedReplication returns the replication that a command's arguments name.
func namedReplication(env *cli.Env, args []string) (parent, error) {
	kind, name, err := kindAndName(args...)
	if err != nil {
		return parent{}, err
	}
	if known, ok := parentKindOf(kind); !ok || !known.isReplication() {
		return parent{}, fmt.Errorf("%q is not globaltenantresource (gtr) or tenantresource (tr)", kind)
	}
	cluster, err := env.Connect()
	if err != nil {
		return parent{}, err
	}
	return newParent(cluster, kind, cluster.Namespace, name)
}

func (p parent) String() string { return describe(p.kind.name, p.namespace, p.name) }

// arguments name the parent in a command that is suggested to the user.
func (p parent) arguments() string {
	if p.namespace == "" {
		return p.kind.short + "/" + p.name
	}
	return p.kind.short + "/" + p.name + " -n " + p.namespace
}

func (p parent) endpoint() dynamic.ResourceInterface {
	return p.cluster.Dynamic.Resource(p.cluster.ServedResource(p.kind.resource)).Namespace(p.namespace)
}

// get decodes the parent, or a subresource of it.
func (p parent) get(ctx context.Context, into any, query map[string]string, subresource ...string) error {
	resource := p.cluster.ServedResource(p.kind.resource)
	request := p.cluster.Kube.Discovery().RESTClient().Get().AbsPath("apis", resource.Group, resource.Version).SetHeader("Accept", "application/json").
		NamespaceIfScoped(p.namespace, p.namespace != "").Resource(resource.Resource).Name(p.name).SubResource(subresource...)
	for key, value := range query {
		request.Param(key, value)
	}
	result := request.Do(ctx)
	switch err := result.Error(); {
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		return fmt.Errorf("the cluster does not serve %s: run kubectl tenure doctor", resource.GroupResource())
	case apierrors.IsServiceUnavailable(err):
		return fmt.Errorf("read %s (kubectl tenure doctor may say why): %w", p, err)
	case err != nil:
		return err
	}
	body, _ := result.Raw() // Its error was handled above.
	return json.Unmarshal(body, into)
}

func (p parent) page(ctx context.Context, options managed.ProcessedItemOptions) (*managed.ProcessedItemList, error) {
	list := &managed.ProcessedItemList{}
	return list, p.get(ctx, list, map[string]string{
		"limit": strconv.FormatInt(options.Limit, 10), "continue": options.Continue,
		"targetNamespace": options.TargetNamespace, "failed": strconv.FormatBool(options.Failed),
	}, "items")
}

// items reads every page.
func (p parent) items(ctx context.Context, options managed.ProcessedItemOptions) (*managed.ProcessedItemList, error) {
	all := &managed.ProcessedItemList{Items: []managed.ProcessedItem{}}
	for options.Limit = pageSize; ; {
		page, err := p.page(ctx, options)
		if err != nil {
			return nil, err
		}
		all.TypeMeta, all.Items = page.TypeMeta, append(all.Items, page.Items...)
		if options.Continue = page.Continue; page.Continue == "" {
			return all, nil
		}
	}
}

// count fetches one item, however many there are.
func (p parent) count(ctx context.Context, options managed.ProcessedItemOptions) (int, error) {
	options.Limit = 1
	page, err := p.page(ctx, options)
	if err != nil || page.RemainingItemCount == nil {
		return len(page.Items), err
	}
	return len(page.Items) + int(*page.RemainingItemCount), nil
}

// summary is what is shown of any parent.
type summary struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Cordoned bool             `json:"cordoned"`
		Rollout  *capsule.Rollout `json:"rollout"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64                  `json:"observedGeneration"`
		Phase              addons.Phase           `json:"phase"`
		Active             activity               `json:"active"`
		Size               int                    `json:"size"`
		HeldPrune          *capsule.HeldPrune     `json:"heldPrune"`
		Rollout            *capsule.RolloutStatus `json:"rollout"`
		Conditions         []metav1.Condition     `json:"conditions"`
	} `json:"status"`
}

// activity is a permit's status.active. A window has a boolean of that name, which is passed over.
type activity struct{ *addons.ActivePeriod }

func (a *activity) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil
	}
	return json.Unmarshal(data, &a.ActivePeriod)
}

func (p parent) summary(ctx context.Context) (*summary, error) {
	s := &summary{}
	return s, p.get(ctx, s, nil)
}
