package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

func TestInvalidObjectGets422WithItsPathAndIsNotStored(t *testing.T) {
	invalid := map[string]struct{ from, to, path string }{
		"Tenant":               {"kind: User", "kind: Robot", "spec.owners[0].kind"},
		"TenantResource":       {"cordoned: false", "resyncPeriod: -1s", "spec.resyncPeriod"},
		"GlobalTenantResource": {"[{rawItems", "[{policy: {deletion: Shred}, rawItems", "spec.resources[0].policy.deletion"},
	}
	forEachServedKind(t, func(f *fixture, s sample) {
		tc := invalid[s.kind]
		manifest := strings.Replace(s.manifest, tc.from, tc.to, 1)

		var refusal *apierrors.StatusError
		if err := f.TryApply(manifest); !errors.As(err, &refusal) || refusal.Status().Code != http.StatusUnprocessableEntity {
			f.t.Fatalf("want 422, got %v", err)
		}
		causes := refusal.Status().Details.Causes
		if !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool { return c.Field == tc.path }) {
			f.t.Errorf("no cause names %s: %+v", tc.path, causes)
		}
		f.Contains(f.Stdin(manifest).KubectlFails("apply", "-f", "-"), "is invalid", tc.path)
		f.Must(f.Absent(s.ref))

		before := f.Get(f.Apply(s.manifest))
		f.Refused(f.TryApply(manifest), apierrors.IsInvalid, tc.path)
		f.Equal("spec after a refused update", f.Get(s.ref).Field("spec"), before.Field("spec"))
	})
}

func TestOpenAPIDescribesEveryKind(t *testing.T) {
	t.Parallel()
	type schemas map[string]struct {
		Description string
		Kinds       []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	}
	for name, path := range map[string]string{"v2": "/openapi/v2", "v3": "/openapi/v3/apis/capsule.clastix.io/v1beta2"} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			f.Eventually(func() error {
				body, err := f.Client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(f.Ctx())
				if err != nil {
					return err
				}
				var document struct {
					Definitions schemas
					Components  struct{ Schemas schemas }
				}
				f.Must(json.Unmarshal(body, &document))
				described := map[metav1.GroupVersionKind]bool{}
				for _, schema := range map[string]schemas{"v2": document.Definitions, "v3": document.Components.Schemas}[name] {
					for _, kind := range schema.Kinds {
						described[kind] = schema.Description != ""
					}
				}
				for _, k := range servedKinds {
					if !described[metav1.GroupVersionKind{Group: "capsule.clastix.io", Version: "v1beta2", Kind: k.kind}] {
						return fmt.Errorf("%s does not describe %s", path, k.kind)
					}
				}
				return nil
			})
		})
	}
}

func TestGeneratedInformerFollowsChanges(t *testing.T) {
	f := parallel(t)
	before := f.Tenant("before")
	client, err := versioned.NewForConfig(f.Config)
	f.Must(err)
	factory := externalversions.NewSharedInformerFactoryWithOptions(client, 0,
		externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "test=" + f.ID }))
	lister := factory.Capsule().V1beta2().Tenants().Lister()
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	sees := func(tenant ref, want string) {
		t.Helper()
		f.Eventually(func() error {
			got := "absent"
			if cached, err := lister.Get(tenant.Name); err == nil {
				got = string(cached.Status.State)
			}
			return differs("cached "+tenant.String(), got, want)
		})
	}

	sees(before, "Active")
	after := f.Tenant("after")
	sees(after, "Active")
	f.Patch(after, `{spec: {cordoned: true}}`)
	sees(after, "Cordoned")
	f.Delete(before)
	sees(before, "absent")
}

func TestNamespaceDeletionRemovesItsReplications(t *testing.T) {
	f := parallel(t)
	s := newSample(f, servedKinds[1])
	f.Namespace("other", tenantLabel+"=${id}-home")
	f.Apply(s.manifest)
	copied := refTo("ConfigMap", "${id}-other", "${id}")
	f.WaitFor(copied)

	namespace := refTo("Namespace", "", s.ref.Namespace)
	f.Delete(namespace)
	f.WaitGone(namespace, s.ref, copied)
}

// ownedBy is a patch that gives an object an owner.
func ownedBy(owner object) string {
	return fmt.Sprintf(`{metadata: {ownerReferences: [{apiVersion: %q, kind: %q, name: %q, uid: %q}]}}`,
		owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func TestGarbageCollection(t *testing.T) {
	t.Parallel()
	const configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: "${id}-kin", namespace: "${namespace}"}}`
	const clusterRole = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "${id}"}}`

	for _, cascade := range []metav1.DeletionPropagation{
		metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan,
	} {
		t.Run("as owner with "+string(cascade), func(t *testing.T) {
			forEachServedKind(t, func(f *fixture, s sample) {
				namespace := s.ref.Namespace
				if !s.namespaced {
					namespace = metav1.NamespaceDefault
				}
				dependent := f.Apply(configMap, "namespace", namespace)
				f.Patch(dependent, ownedBy(f.Get(f.Apply(s.manifest))))
				awaitCollector(f, namespace, configMap)

				f.Must(f.Resource(s.kind, s.ref.Namespace).Delete(f.Ctx(), f.ID, metav1.DeleteOptions{PropagationPolicy: &cascade}))
				f.WaitGone(s.ref)
				if cascade == metav1.DeletePropagationOrphan {
					f.WaitText(dependent, "", "metadata", "ownerReferences")
				} else {
					f.WaitGone(dependent)
				}
			})
		})
	}
	t.Run("as dependent", func(t *testing.T) {
		forEachServedKind(t, func(f *fixture, s sample) {
			owner := f.Apply(clusterRole)
			f.Patch(f.Apply(s.manifest), ownedBy(f.Get(owner)))
			f.Delete(owner)
			f.WaitGone(s.ref)
		})
	})
}

// awaitCollector returns once the garbage collector has seen every earlier
// change to a ConfigMap, by having it collect a later one. Until then it would
// not know whom to orphan.
func awaitCollector(f *fixture, namespace, configMap string) {
	f.t.Helper()
	litter := f.Apply(strings.Replace(configMap, "-kin", "-litter", 1), "namespace", namespace)
	f.Patch(litter, `{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: "${id}"}]}}`)
	f.WaitGone(litter)
}

func TestObjectsSurviveDownAndUp(t *testing.T) {
	f := alone(t)
	s := newSample(f, servedKinds[2])
	parent := f.WaitReady(f.Apply(s.manifest))
	copied := f.Get(refTo("ConfigMap", "${id}-apps", "${id}"))
	tenant := f.Get(refTo("Tenant", "", "${id}-home"))

	f.Must(cluster.Down())
	f.Must(cluster.Up(f.Ctx()))

	for _, before := range []object{parent, tenant} {
		after := f.Get(before.Ref())
		f.Equal("uid", after.GetUID(), before.GetUID())
		f.Equal("spec", after.Field("spec"), before.Field("spec"))
	}
	f.Resync(s.ref)
	f.Equal("the copy's resourceVersion", f.Get(copied.Ref()).GetResourceVersion(), copied.GetResourceVersion())
	f.Delete(s.ref)
	f.WaitGone(s.ref, copied.Ref())
}
