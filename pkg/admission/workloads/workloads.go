// Package workloads enforces the rules of Tenants for workloads and the network. It registers the policies that
// refuse, a webhook that fills in defaults, and one that finds hostname collisions. All of them read the marks
// on a namespace and no Tenant, so they agree with each other and outlast a loss of the store.
package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// policyPrefix starts the name of each policy. The shipped ClusterRole must list them.
const policyPrefix = "rules-"

// gate answers the calls about the objects in Tenants' namespaces.
type gate struct {
	review.Environment
	namespaces, ingresses cache.SharedIndexInformer

	priorities, storage, ingressClasses clusterDefaults
	// seenPodDefaults is the set of the values of PodDefaultsLabel for which the webhooks have been renewed.
	seenPodDefaults sync.Map
	patience        wait.Backoff
}

// New returns two hooks: one fills in defaults and brings the policies, and the other refuses hostname collisions.
func New(env review.Environment) ([]review.Hook, error) {
	g, err := newGate(env)
	if err != nil {
		return nil, fmt.Errorf("watch what the rules of Tenants need: %w", err)
	}
	return []review.Hook{{
		Resource: "tenantdefaultreviews", Review: g.fillDefaults, Webhooks: g.defaultWebhooks,
		Synced: allSynced(g.namespaces, g.priorities.informer, g.storage.informer, g.ingressClasses.informer),
	}, {
		Resource: "hostnamereviews", Review: g.checkHostnames, Webhooks: g.hostnameWebhooks,
		Synced: allSynced(g.namespaces, g.ingresses), SideEffects: true,
	}}, nil
}

func newGate(env review.Environment) (*gate, error) {
	informers := env.ClusterInformers
	g := &gate{
		Environment:    env,
		namespaces:     informers.Core().V1().Namespaces().Informer(),
		ingresses:      informers.Networking().V1().Ingresses().Informer(),
		priorities:     clusterDefaults{informers.Scheduling().V1().PriorityClasses().Informer(), isDefaultPriority},
		storage:        clusterDefaults{informers.Storage().V1().StorageClasses().Informer(), isDefaultStorage},
		ingressClasses: clusterDefaults{informers.Networking().V1().IngressClasses().Informer(), isDefaultIngress},
		patience:       review.CacheLag,
	}
	return g, errors.Join(g.watchPodDefaults(), g.watchIngresses(),
		g.priorities.onChange(env.Resync), g.storage.onChange(env.Resync), g.ingressClasses.onChange(env.Resync))
}

func allSynced(informers ...cache.SharedIndexInformer) func() bool {
	return func() bool {
		return !slices.ContainsFunc(informers, func(i cache.SharedIndexInformer) bool { return !i.HasSynced() })
	}
}

func (g *gate) policies() (policies []review.Policy) {
	specs := tenantspec.WorkloadPolicies(g.notServerNamespace(), g.priorities.names())
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		policies = append(policies, review.Policy{Name: policyPrefix + name, Spec: specs[name], OnlyWarn: g.RulesOnlyWarn})
	}
	return policies
}

// notServerNamespace keeps every rule away from the server's own pod. Only the server can lift a rule, so it must be able to start.
func (g *gate) notServerNamespace() metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{g.ServerNamespace}}
}

// markedWith selects the namespaces that have a label and meet the further requirements.
func (g *gate) markedWith(label string, further ...metav1.LabelSelectorRequirement) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: append([]metav1.LabelSelectorRequirement{
		{Key: label, Operator: metav1.LabelSelectorOpExists}, g.notServerNamespace(),
	}, further...)}
}

func rule(resource schema.GroupResource, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{Operations: operations, Rule: registrationv1.Rule{
		APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource},
	}}
}

// cachedNamespace is empty for a namespace that the cache lacks.
func (g *gate) cachedNamespace(name string) *corev1.Namespace {
	if object, found, _ := g.namespaces.GetStore().GetByKey(name); found { // A store cannot fail.
		return object.(*corev1.Namespace)
	}
	return &corev1.Namespace{}
}

// liveNamespace is for a call that the cached marks do not explain: kube-apiserver may have seen newer ones.
func (g *gate) liveNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := g.Cluster.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Namespace %s: %w", name, err)
	}
	return namespace, nil
}
