package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const shop = `kind: Tenant, metadata: {name: shop, uid: old}`

func exportOf(t *testing.T, objects ...string) *export {
	t.Helper()
	e := &export{Format: exportFormat, Cluster: "here", Definitions: map[string]types.UID{tenantKind: "crd"}}
	for _, text := range objects {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{apiVersion: capsule.clastix.io/v1beta2, "+text+"}"), object); err != nil {
			t.Fatal(err)
		}
		e.Objects = append(e.Objects, object)
	}
	return e
}

// takeoverOf puts partial objects where the metadata client finds them, and the others where the typed one does.
func takeoverOf(t *testing.T, e *export, objects ...runtime.Object) *takeover {
	t.Helper()
	var typed, partial []runtime.Object
	for _, object := range objects {
		if _, ok := object.(*metav1.PartialObjectMetadata); ok {
			partial = append(partial, object)
		} else {
			typed = append(typed, object)
		}
	}
	scheme := metadatafake.NewTestScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	return &takeover{export: e, Cluster: &cli.Cluster{Kube: kubefake.NewSimpleClientset(typed...), Metadata: metadatafake.NewSimpleMetadataClient(scheme, partial...)}}
}

// wantError requires an error with the given text, or none if the text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func namespaceOf(name, tenant string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{capsule.TenantLabel: tenant}}}
}

func TestCheckNamesWhatWouldBeLostOrRefused(t *testing.T) {
	const configuration = `kind: CapsuleConfiguration, metadata: {name: default}, `
	for name, c := range map[string]struct{ object, loss, fault string }{
		"Capsule's defaults":       {object: shop + `, spec: {owners: [{kind: User, name: ann}], permissions: {allowOwnerPromotion: true}}`},
		"Capsule's own settings":   {object: configuration + `spec: {enableTLSReconciler: true, admission: {serviceName: s}, nodeMetadata: {forbiddenLabels: {}}}`},
		"what Capsule worked out":  {object: `kind: RuleStatus, metadata: {name: r}`},
		"rules":                    {object: shop + `, spec: {rules: [{enforce: {}}]}`, loss: "spec.rules"},
		"a pool":                   {object: `kind: ResourcePool, metadata: {name: p}`, loss: "ResourcePool p"},
		"a custom quota":           {object: `kind: CustomQuota, metadata: {name: q, namespace: web}`, loss: "CustomQuota web/q"},
		"a quota by annotation":    {object: `kind: Tenant, metadata: {name: a, annotations: {quota.resources.capsule.clastix.io/x.y_v1: "1"}}`, loss: "x.y_v1"},
		"promotion":                {object: configuration + `spec: {allowServiceAccountPromotion: true}`, loss: "promote"},
		"a promoted owner":         {object: shop + `, status: {owners: [{kind: ServiceAccount, name: "system:serviceaccount:web:ci"}]}`, loss: "web:ci"},
		"an invalid rule":          {object: shop + `, spec: {containerRegistries: {allowedRegex: "("}}`, fault: "allowedRegex"},
		"a Tenant that is leaving": {object: `kind: Tenant, metadata: {name: a, deletionTimestamp: "2030-01-01T00:00:00Z"}`, fault: "being deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			v := exportOf(t, c.object).judge()
			wantError(t, (&verdict{losses: v.losses}).refusal(), c.loss)
			wantError(t, (&verdict{faults: v.faults}).refusal(), c.fault)
		})
	}
}

func TestNoNamespaceChangesItsTenant(t *testing.T) {
	for refusal, namespace := range map[string]*corev1.Namespace{
		"":                            namespaceOf("web", "shop"),
		"namespace web lacks":         namespaceOf("web", "lab"),
		"namespace spy has its label": namespaceOf("spy", "shop"),
	} {
		v := &verdict{}
		wantError(t, takeoverOf(t, exportOf(t, shop+`, status: {namespaces: [web]}`), namespace).checkMembers(t.Context(), v), "")
		wantError(t, v.refusal(), refusal)
	}
}

func TestNamespaceThatTheStatusLacksIsAMemberByItsOwner(t *testing.T) {
	newest, v := namespaceOf("newest", "shop"), &verdict{}
	owned := newest.DeepCopy()
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: capsule.SchemeGroupVersion.String(), Kind: tenantKind, UID: "old"}}
	before := takeoverOf(t, exportOf(t, shop), owned)
	wantError(t, before.noteMembers(t.Context()), "")
	wantError(t, takeoverOf(t, before.export, newest).checkMembers(t.Context(), v), "")
	wantError(t, v.refusal(), "")
}

func TestAnySignOfCapsuleStopsTheRemoval(t *testing.T) {
	named := func(namespace string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: "capsule", Labels: map[string]string{nameLabel: "capsule"}}
	}
	lease := func(holder string) runtime.Object {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: capsuleLease}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	}
	for name, c := range map[string]struct {
		object  runtime.Object
		refusal string
	}{
		"our own lease":         {object: lease(leaseHolder)},
		"an owner's look-alike": {object: &appsv1.Deployment{ObjectMeta: named("web")}},
		"a Deployment":          {&appsv1.Deployment{ObjectMeta: named("system")}, "scaled up"},
		"a DaemonSet":           {&appsv1.DaemonSet{ObjectMeta: named("system")}, "DaemonSet"},
		"a Pod":                 {&corev1.Pod{ObjectMeta: named("system")}, "has not ended"},
		"a leader":              {lease("pod-1"), "pod-1"},
		"a webhook": {&metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: "admissionregistration.k8s.io/v1", Kind: "MutatingWebhookConfiguration"}, ObjectMeta: named(""),
		}, "mutatingwebhookconfigurations/capsule"},
		"a finalizer": {&metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: capsule.SchemeGroupVersion.String(), Kind: tenantKind}, ObjectMeta: metav1.ObjectMeta{Name: "shop", Finalizers: []string{"f"}},
		}, "back on Tenant shop"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				over := takeoverOf(t, exportOf(t), c.object, namespaceOf("web", "shop"))
				err := over.requireStopped(t.Context())
				if err == nil {
					err = over.awaitQuiet(t.Context())
				}
				wantError(t, err, c.refusal)
			})
		})
	}
}

func TestWebhooksStayWhileUsersMayPatchEveryNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		role := capsule.NamespaceProvisionerRole
		over := takeoverOf(t, exportOf(t), &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: role}, RoleRef: rbacv1.RoleRef{Name: role}},
			&metav1.PartialObjectMetadata{
				TypeMeta:   metav1.TypeMeta{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration"},
				ObjectMeta: metav1.ObjectMeta{Name: "capsule", Labels: map[string]string{nameLabel: "capsule"}},
			})
		comesBack := true
		over.Kube.(*kubefake.Clientset).PrependReactor("delete", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return comesBack, nil, nil })
		wantError(t, over.removeAdmission(t.Context()), "binding again")
		wantError(t, over.requireStopped(t.Context()), "validatingwebhookconfigurations/capsule")
		comesBack = false
		wantError(t, over.removeAdmission(t.Context()), "")
		wantError(t, over.requireStopped(t.Context()), "")
	})
}

func TestOnlyCapsulesBindingsAreNoted(t *testing.T) {
	binding := func(name string, owners ...metav1.OwnerReference) runtime.Object {
		return &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{capsuleBindingLabel: "h"}, OwnerReferences: owners}}
	}
	over := takeoverOf(t, exportOf(t), binding("capsule-shop-0-admin", metav1.OwnerReference{APIVersion: "capsule.clastix.io/v1beta1", Kind: tenantKind}),
		binding("capsule:managed:h"), binding("mine", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: tenantKind}))
	for range 2 {
		wantError(t, over.noteBindings(t.Context()), "")
	}
	if diff := cmp.Diff([]bindingReference{{Name: "capsule-shop-0-admin"}, {Name: "capsule:managed:h"}}, over.export.Bindings); diff != "" {
		t.Error(diff)
	}
}

func TestExportKeepsWhatWasDeletedAndIsPrivate(t *testing.T) {
	path, e := filepath.Join(t.TempDir(), "export.json"), exportOf(t, shop)
	e.update(tenantKind, []unstructured.Unstructured{*exportOf(t, `kind: Tenant, metadata: {name: lab, uid: new}, spec: {data: {id: 9007199254740993}}`).Objects[0]})
	wantError(t, e.write(path), "")
	loaded, err := loadExport(path)
	if diff := cmp.Diff(e, loaded); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if len(loaded.Objects) != 1 || len(loaded.Deleted) != 1 || loaded.Deleted[0].GetName() != "shop" {
		t.Errorf("want lab present and shop deleted, got %v and %v", loaded.Objects, loaded.Deleted)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("want a file that only its owner can read, got %v, %v", info, err)
	}
}

func TestAnotherFileIsNotTakenForAnExport(t *testing.T) {
	for _, text := range []string{"", "kind: List", `{"kind":"List"}`, `{"format":1,"cluster":"c","def`, `{"format":2,"cluster":"c","definitions":{}}`,
		`{"format":1,"definitions":{}}`, `{"format":1,"cluster":"c","definitions":{},"objects":[null]}`} {
		path := filepath.Join(t.TempDir(), "export.json")
		wantError(t, os.WriteFile(path, []byte(text), 0o600), "")
		_, err := loadExport(path)
		wantError(t, err, "is not an export")
	}
}
