package tenant

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply/applytest"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/fake"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

var (
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	errRefused = errors.New("refused")
)

// fixture is a cluster in memory with the Tenant "oil" and its namespace "web". Alice holds the
// role admin there, and Bob the role view. No informer or worker runs, so a test calls each sync itself.
type fixture struct {
	*Reconciler
	t        *testing.T
	clock    *clocktesting.FakeClock
	applier  *applier
	reviews  *reviews
	own      *fake.Clientset
	metadata *metadatafake.FakeMetadataClient
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		t: t, clock: clocktesting.NewFakeClock(time.Date(2027, 1, 15, 18, 0, 0, 0, time.UTC)), own: fake.NewSimpleClientset(),
		applier: &applier{Applier: applytest.Applier{Ledger: ledger.New()}}, reviews: &reviews{},
		metadata: metadatafake.NewSimpleMetadataClient(runtime.NewScheme()),
	}
	namespaces, err := directory.NewNamespaces(cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Namespace{}, 0, cache.Indexers{}))
	must(t, err)
	caches, err := directory.New(namespaces,
		externalversions.NewSharedInformerFactory(f.own, 0).Capsule().V1beta2())
	must(t, err)
	f.Reconciler, err = New(Config{
		Applier: f.applier, Ledger: f.applier.Ledger, Clock: f.clock, Concurrency: 1, Metadata: f.metadata, Directory: caches,
		Accounts: account.Defaults{ServerNamespace: "tenure-system"}, Client: f.own.CapsuleV1beta2(), Reviews: f.reviews,
		Quotas: NewQuotaInformer(nil, 0), Classes: catalog{},
	})
	must(t, err)
	for _, stop := range []func(){f.queue.ShutDown, f.changed.ShutDown, f.backlog.ShutDown, f.roster.ShutDown, f.views.ShutDown, f.shares.ShutDown, f.objects.queue.ShutDown} {
		t.Cleanup(stop)
	}
	f.addTenant("oil", user("alice", "admin"), user("bob", "view"))
	f.putNamespace("web", map[string]string{capsule.TenantLabel: "oil"})
	return f
}

func user(name string, roles ...string) capsule.Owner {
	return capsule.Owner{Kind: "User", Name: name, ClusterRoles: roles}
}

func (f *fixture) addTenant(name string, owners ...capsule.Owner) {
	tenant := &capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1}, Spec: capsule.TenantSpec{Owners: owners}}
	must(f.t, f.own.Tracker().Add(tenant))
	must(f.t, f.Directory.TenantInformer.GetStore().Add(tenant))
}

// editTenant changes "oil" in the cache.
func (f *fixture) editTenant(change func(*capsule.Tenant)) {
	tenant := f.Directory.Tenant("oil").DeepCopy()
	change(tenant)
	tenant.Generation++
	must(f.t, f.Directory.TenantInformer.GetStore().Update(tenant))
}

// loseTenant drops "oil" from the cache without a deletion event, as after the loss of etcd.
func (f *fixture) loseTenant() {
	must(f.t, f.Directory.TenantInformer.GetStore().Delete(f.Directory.Tenant("oil")))
}

func (f *fixture) deleteTenant() {
	tenant := f.Directory.Tenant("oil")
	f.loseTenant()
	f.tenantChanged(tenant, nil)
}

// putNamespace creates or replaces a namespace, in the cluster and in the cache.
func (f *fixture) putNamespace(name string, labels map[string]string, managers ...metav1.ManagedFieldsEntry) {
	object := metav1.ObjectMeta{Name: name, Labels: labels}
	must(f.t, f.Directory.NamespaceInformer.GetStore().Add(&corev1.Namespace{ObjectMeta: object}))
	object.ManagedFields = managers
	_ = f.metadata.Tracker().Delete(namespaces, "", name) // It may not exist yet.
	must(f.t, f.metadata.Tracker().Create(namespaces, &metav1.PartialObjectMetadata{ObjectMeta: object}, ""))
}

// labels returns the labels that "web" has in the cluster.
func (f *fixture) labels() map[string]string {
	object, err := f.metadata.Tracker().Get(namespaces, "", "web")
	must(f.t, err)
	return object.(*metav1.PartialObjectMetadata).Labels
}

func (f *fixture) syncWeb() error { return f.syncNamespace(f.t.Context(), "web") }

// syncTenant syncs "oil", copies it from the cluster to the cache, and returns its status.
func (f *fixture) syncTenant() capsule.TenantStatus {
	must(f.t, f.sync(f.t.Context(), "oil"))
	tenant, err := f.own.Tracker().Get(capsule.SchemeGroupVersion.WithResource("tenants"), "", "oil")
	must(f.t, err)
	must(f.t, f.Directory.TenantInformer.GetStore().Update(tenant))
	return tenant.(*capsule.Tenant).Status
}

// refuse fails the actions that start with prefix, such as "prune".
func (f *fixture) refuse(prefix string) {
	f.applier.Before = func(verb string, target ledger.Target, _ string) error {
		if strings.HasPrefix(verb+" "+target.String(), prefix) {
			return errRefused
		}
		return nil
	}
}

// expectActions compares the applies and prunes since the last call, in any order.
func (f *fixture) expectActions(what string, want ...string) {
	f.t.Helper()
	expect(f.t, what, slices.Sorted(slices.Values(f.applier.Take())), slices.Sorted(slices.Values(want)))
}

func bindingTarget(name string) ledger.Target {
	return ledger.Target{Group: roleBindingKind.Group, Kind: roleBindingKind.Kind, Namespace: "web", Name: name}
}

// applier adds the methods that recover bindings after the loss of etcd.
type applier struct {
	applytest.Applier
	unclaimed map[ledger.Target]*watch.Object
}

func (a *applier) Unclaimed(_ context.Context, kind schema.GroupVersionKind, _ marks.Family) (map[ledger.Target]*watch.Object, error) {
	found := maps.Clone(a.unclaimed)
	maps.DeleteFunc(found, func(target ledger.Target, _ *watch.Object) bool { return target.Kind != kind.Kind })
	return found, nil
}

func (a *applier) Reclaim(entry ledger.Entry, _ *watch.Object) {
	entry.State = ledger.Held
	a.Ledger.Put(entry)
}

// reviews allows everything, and records the namespaces that it was asked about.
type reviews struct {
	mu         sync.Mutex
	namespaces []string
}

func (r *reviews) Create(_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.namespaces = append(r.namespaces, review.Spec.ResourceAttributes.Namespace)
	return &authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
