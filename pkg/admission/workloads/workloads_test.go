package workloads

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/server/store"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// member is a namespace with the marks of a Tenant.
func member(t *testing.T, name, tenantName, spec string) *corev1.Namespace {
	tenant := &capsule.Tenant{}
	must(t, yaml.Unmarshal([]byte("{"+spec+"}"), &tenant.Spec))
	marks := tenantspec.Marks(tenant)
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Annotations: marks.Annotations,
		Labels: labels.Merge(marks.Labels, labels.Set{capsule.TenantLabel: tenantName, corev1.LabelMetadataName: name}),
	}}
}

// newTestGate fills the cache by hand.
func newTestGate(t *testing.T, store *clientv3.Client, namespaces ...*corev1.Namespace) *gate {
	cluster := fake.NewSimpleClientset()
	g, err := newGate(review.Environment{
		Cluster: cluster, ClusterInformers: informers.NewSharedInformerFactory(cluster, 0), Store: store, ServerNamespace: "tenure-system", Resync: func() {},
	})
	must(t, err)
	g.patience = wait.Backoff{Steps: 1}
	for _, namespace := range namespaces {
		must(t, cluster.Tracker().Add(namespace))
		must(t, g.namespaces.GetStore().Add(namespace))
	}
	return g
}

func TestDefaultsAreFilledIn(t *testing.T) {
	web := member(t, "web", "oil", `priorityClasses: {default: p}, runtimeClasses: {default: r}, storageClasses: {default: s}, nodeSelector: {pool: oil},
ingressOptions: {allowedClasses: {default: i}}, gatewayOptions: {allowedClasses: {default: g}}, serviceOptions: {additionalMetadata: {labels: {a: b, c: d}}}`)
	g := newTestGate(t, nil, web)
	must(t, g.namespaces.GetStore().Delete(web)) // The cache has yet to see a new namespace.
	must(t, g.priorities.informer.GetStore().Add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "global"}, GlobalDefault: true}))
	must(t, g.storage.informer.GetStore().Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
		Name: "global", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
	}}))
	for _, c := range []struct {
		name         string
		resource     schema.GroupResource
		object, want string
	}{
		{"a Pod with the cluster's default", pods, "spec: {priorityClassName: global}",
			"/spec/nodeSelector=map[pool:oil] /spec/runtimeClassName=r /spec/priorityClassName=p /spec/priority=<nil> /spec/preemptionPolicy=<nil>"},
		{"a Pod that has chosen", pods, "spec: {priorityClassName: x, runtimeClassName: x, nodeSelector: {pool: gas}}", ""},
		{"a Service keeps its own values", services, "{metadata: {labels: {a: own}}, spec: {}}", "/metadata/labels=map[a:own c:d]"},
		{"a claim with the cluster's default", claims, "spec: {storageClassName: global}", "/spec/storageClassName=s"},
		{"a claim that asks for no class", claims, `spec: {storageClassName: ""}`, ""},
		{"an Ingress", ingresses, "spec: {}", "/spec/ingressClassName=i"},
		{"an Ingress with the annotation", ingresses, "{metadata: {annotations: {kubernetes.io/ingress.class: x}}, spec: {}}", ""},
		{"a Gateway", gateways, "spec: {}", "/spec/gatewayClassName=g"},
		{"a Gateway without a spec", gateways, "{}", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := &admissionv1.AdmissionRequest{
				Operation: admissionv1.Create, Namespace: "web", Resource: metav1.GroupVersionResource(c.resource.WithVersion("v1")),
			}
			var err error
			r.Object.Raw, err = yaml.YAMLToJSON([]byte(c.object))
			must(t, err)
			response := g.fillDefaults(t.Context(), r)
			var operations []review.PatchOperation
			must(t, yaml.Unmarshal(response.Patch, &operations))
			var got []string
			for _, operation := range operations {
				got = append(got, fmt.Sprint(operation.Path, "=", operation.Value))
			}
			if !response.Allowed || strings.Join(got, " ") != c.want {
				t.Errorf("got %t with %q, want %q", response.Allowed, got, c.want)
			}
		})
	}
}

func TestPodMeetsOneWebhookForAllItsDefaults(t *testing.T) {
	var namespaces []*corev1.Namespace
	for i := range 2 * maxPodWebhooks {
		namespaces = append(namespaces, member(t, fmt.Sprint("n", i), "oil", fmt.Sprintf("nodeSelector: {key%d: a}, runtimeClasses: {default: r}", i)))
	}
	webhooks := newTestGate(t, nil, namespaces...).defaultWebhooks().Mutating
	calls := func(namespace *corev1.Namespace) (n int) {
		for _, webhook := range webhooks {
			selector, err := metav1.LabelSelectorAsSelector(webhook.NamespaceSelector)
			must(t, err)
			if selector.Matches(labels.Set(namespace.Labels)) {
				n++
			}
		}
		return n
	}
	for _, namespace := range append(namespaces, member(t, "later", "oil", "priorityClasses: {default: p}")) {
		if got := calls(namespace); got != 1 {
			t.Errorf("%d webhooks select the namespace %s", got, namespace.Name)
		}
	}
	if got := calls(member(t, "tenure-system", "oil", "nodeSelector: {key0: a}, priorityClasses: {default: p}")); got != 0 {
		t.Errorf("%d webhooks select the server's namespace", got)
	}
}

func ingressFor(namespace, name, host string) *networkingv1.Ingress {
	paths := networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/"}}}}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host, IngressRuleValue: paths}}},
	}
}

func TestHostnameCollisions(t *testing.T) {
	embedded, err := store.StartEmbedded(t.Context(), t.TempDir())
	must(t, err)
	defer embedded.Close()
	client, err := store.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{embedded.Endpoint()}}, "/tenure")
	must(t, err)
	defer func() { must(t, client.Close()) }()
	replica := func(scope string) *gate {
		spec := "ingressOptions: {hostnameCollisionScope: " + scope + "}"
		return newTestGate(t, client, member(t, "web", "oil", spec), member(t, "shop", "oil", spec), member(t, "secret", "gas", ""))
	}
	create := func(g *gate, ingress *networkingv1.Ingress, dryRun bool) *admissionv1.AdmissionResponse {
		r := &admissionv1.AdmissionRequest{Operation: admissionv1.Create, Namespace: ingress.Namespace, DryRun: &dryRun}
		r.Object.Raw, _ = json.Marshal(ingress) // An Ingress always encodes.
		return g.checkHostnames(t.Context(), r)
	}
	for _, c := range []struct{ scope, holder, refusal string }{
		{"Namespace", "web", "the Ingress web/first"}, {"Namespace", "shop", ""},
		{"Tenant", "shop", "the Ingress shop/first"}, {"Tenant", "secret", ""},
		{"Cluster", "secret", "taken by an Ingress of another Tenant:"}, {"Cluster", "outside", ""},
	} {
		g := replica(c.scope)
		must(t, g.ingresses.GetStore().Add(ingressFor(c.holder, "first", "a.org")))
		got := create(g, ingressFor("web", "second", "a.org"), true)
		if got.Allowed != (c.refusal == "") || !got.Allowed && !strings.Contains(got.Result.Message, c.refusal) {
			t.Errorf("scope %s, held in %s: got %v, want %q", c.scope, c.holder, got.Result, c.refusal)
		}
		g.RulesOnlyWarn = true
		if warned := create(g, ingressFor("web", "second", "a.org"), true); !warned.Allowed || (len(warned.Warnings) == 0) != got.Allowed {
			t.Errorf("scope %s, held in %s: got %v when rules only warn", c.scope, c.holder, warned)
		}
	}

	replicas := []*gate{replica("Tenant"), replica("Tenant")}
	var winner atomic.Pointer[networkingv1.Ingress]
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if ingress := ingressFor("web", fmt.Sprint("i", i), "a.org"); create(replicas[i%2], ingress, false).Allowed && winner.Swap(ingress) != nil {
				t.Error("two Ingresses that were created at once both got the host")
			}
		})
	}
	group.Wait()
	if winner.Load() == nil {
		t.Fatal("no Ingress got the host")
	}
	replicas[0].release(winner.Load(), &networkingv1.Ingress{})
	if got := create(replicas[1], ingressFor("shop", "heir", "a.org"), false); !got.Allowed {
		t.Errorf("the host of a deleted Ingress is not free: %v", got.Result)
	}
}
