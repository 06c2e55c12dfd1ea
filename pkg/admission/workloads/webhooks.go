package workloads

import (
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	// defaultTimeoutSeconds is how long a server that hangs may delay an object, for each default that it lacks.
	defaultTimeoutSeconds int32 = 2
	// maxPodWebhooks bounds the webhooks that kube-apiserver matches against every request.
	maxPodWebhooks = 8

	byPodDefaults = "workloads-pod-defaults"

	celMetadataIsNew = `oldObject == null || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations`
)

var (
	pods      = corev1.Resource("pods")
	services  = corev1.Resource("services")
	claims    = corev1.Resource("persistentvolumeclaims")
	ingresses = networkingv1.Resource("ingresses")
	gateways  = schema.GroupResource{Group: "gateway.networking.k8s.io", Resource: "gateways"}
)

// defaultWebhooks has one webhook for each sort of default, since a match condition cannot read the namespace. The
// first call fills in all defaults, and the later conditions then find nothing missing.
func (g *gate) defaultWebhooks() review.Webhooks {
	wanted := review.Webhooks{Policies: g.policies()}
	if g.RulesOnlyWarn {
		return wanted
	}
	wanted.Mutating = append([]registrationv1.MutatingWebhook{
		g.metadataWebhook(pods, tenantspec.PodMetadataLabel),
		g.metadataWebhook(services, tenantspec.ServiceMetadataLabel),
		g.classWebhook(claims, tenantspec.DefaultStorageLabel, "storageClassName", g.storage.names()),
		g.classWebhook(ingresses, tenantspec.DefaultIngressLabel, "ingressClassName", g.ingressClasses.names()),
		g.classWebhook(gateways, tenantspec.DefaultGatewayLabel, "gatewayClassName", nil),
	}, g.podWebhooks()...)
	return wanted
}

func defaulting(name string, resource schema.GroupResource, namespaces *metav1.LabelSelector, needed string) registrationv1.MutatingWebhook {
	if resource == pods {
		needed = fmt.Sprintf("(%s) && !(%s)", needed, tenantspec.CELMirrorPod)
	}
	return registrationv1.MutatingWebhook{
		Name:              name + "." + resource.Resource + "." + review.GroupVersion.Group,
		Rules:             []registrationv1.RuleWithOperations{rule(resource, registrationv1.Create)},
		NamespaceSelector: namespaces,
		MatchConditions:   []registrationv1.MatchCondition{{Name: "needed", Expression: needed}},
		FailurePolicy:     new(registrationv1.Ignore),
		TimeoutSeconds:    new(defaultTimeoutSeconds),
	}
}

func celUnchosen(field string, clusterDefaults []string) string {
	return fmt.Sprintf(`object.?spec.?%s.orValue("") in %s`, field, tenantspec.CELList(append(clusterDefaults, "")))
}

// classWebhook also serves an update that would undo the default, as applying the same manifest again does.
func (g *gate) classWebhook(resource schema.GroupResource, label, field string, clusterDefaults []string) registrationv1.MutatingWebhook {
	webhook := defaulting("class", resource, g.markedWith(label),
		fmt.Sprintf("%s && (oldObject == null || object.?spec.?%[2]s != oldObject.?spec.?%[2]s)", celUnchosen(field, clusterDefaults), field))
	webhook.Rules = []registrationv1.RuleWithOperations{rule(resource, registrationv1.Create, registrationv1.Update)}
	return webhook
}

// metadataWebhook also puts back what an update removes.
func (g *gate) metadataWebhook(resource schema.GroupResource, label string) registrationv1.MutatingWebhook {
	webhook := defaulting("metadata", resource, g.markedWith(label), celMetadataIsNew)
	webhook.Rules = []registrationv1.RuleWithOperations{
		rule(resource, registrationv1.Create, registrationv1.Update),
		rule(corev1.Resource(resource.Resource+"/status"), registrationv1.Update),
	}
	return webhook
}

// podWebhooks has one webhook for each set of fields that Tenants fill in, which is called for a Pod that lacks
// one of them. A Pod thus meets one match condition, and kube-apiserver converts it once for that. A last webhook
// is called for every Pod in the other namespaces, so a new set is never missed.
func (g *gate) podWebhooks() (webhooks []registrationv1.MutatingWebhook) {
	const label = tenantspec.PodDefaultsLabel
	var covered []string
	index := g.namespaces.GetIndexer()
	for _, digest := range slices.Sorted(slices.Values(index.ListIndexFuncValues(byPodDefaults))) {
		members, _ := index.ByIndex(byPodDefaults, digest) // The index exists.
		if len(members) == 0 || len(covered) == maxPodWebhooks {
			continue
		}
		webhooks = append(webhooks, defaulting(fmt.Sprint("spec-", len(covered)), pods,
			g.markedWith(label, metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpIn, Values: []string{digest}}),
			g.celLacks(tenantspec.ReadDefaults(members[0].(*corev1.Namespace).Annotations))))
		covered = append(covered, digest)
	}
	others := g.markedWith(label)
	if len(covered) > 0 {
		others = g.markedWith(label, metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpNotIn, Values: covered})
	}
	return append(webhooks, defaulting("spec", pods, others, "true"))
}

// celLacks is true for a Pod that lacks a field which the defaults fill.
func (g *gate) celLacks(defaults tenantspec.Defaults) string {
	lacks := tenantspec.CELList(slices.Sorted(maps.Keys(defaults.NodeSelector))) + ".exists(k, !object.spec.?nodeSelector[?string(k)].hasValue())"
	if defaults.PriorityClass != "" {
		lacks += " || " + celUnchosen("priorityClassName", g.priorities.names())
	}
	if defaults.RuntimeClass != "" {
		lacks += " || " + celUnchosen("runtimeClassName", nil)
	}
	return lacks
}

func (g *gate) watchPodDefaults() error {
	digests := func(namespace any) ([]string, error) {
		if digest := namespace.(*corev1.Namespace).Labels[tenantspec.PodDefaultsLabel]; digest != "" {
			return []string{digest}, nil
		}
		return nil, nil
	}
	note := func(namespace any) {
		if digest, _ := digests(namespace); digest != nil {
			if _, seen := g.seenPodDefaults.LoadOrStore(digest[0], true); !seen {
				g.Resync()
			}
		}
	}
	if err := g.namespaces.AddIndexers(cache.Indexers{byPodDefaults: digests}); err != nil {
		return err
	}
	_, err := g.namespaces.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, after any) { note(after) }})
	return err
}

// hostnameWebhooks fails closed: an Ingress that took another's host during an outage would keep it.
func (g *gate) hostnameWebhooks() review.Webhooks {
	webhook := registrationv1.ValidatingWebhook{
		Name:              "hostnames.ingresses." + review.GroupVersion.Group,
		Rules:             []registrationv1.RuleWithOperations{rule(ingresses, registrationv1.Create, registrationv1.Update)},
		NamespaceSelector: g.markedWith(tenantspec.CollisionScopeLabel),
		MatchConditions: []registrationv1.MatchCondition{{
			Name: "changes-rules", Expression: "has(object.spec.rules) && (oldObject == null || object.spec.?rules != oldObject.spec.?rules)",
		}},
	}
	if g.RulesOnlyWarn {
		webhook.FailurePolicy, webhook.TimeoutSeconds = new(registrationv1.Ignore), new(defaultTimeoutSeconds)
	}
	return review.Webhooks{Validating: []registrationv1.ValidatingWebhook{webhook}}
}
