package migrate

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	dynamicfake "k8s.io/client-go/dynamic/fake"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func TestCRDThatCameBackReplacesNoSavedTenant(t *testing.T) {
	crd := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": map[string]any{"name": "tenants.capsule.clastix.io", "uid": "second"},
		"spec":     map[string]any{"names": map[string]any{"kind": tenantKind}, "versions": []any{map[string]any{"name": "v1beta2", "served": true}}},
	}}
	over := takeoverOf(t, exportOf(t, shop), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "here"}},
		&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: crd.GetAPIVersion(), Kind: crd.GetKind()}, ObjectMeta: metav1.ObjectMeta{Name: crd.GetName()}})
	over.Dynamic = dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), crd, exportOf(t, `kind: Tenant, metadata: {name: shop, uid: again}`).Objects[0])
	over.env = cli.NewEnv(genericiooptions.NewTestIOStreamsDiscard())
	_, err := over.refresh(t.Context())
	wantError(t, err, "installed again")

	over.sealed = true
	for range 2 {
		left, err := over.refresh(t.Context())
		if e := over.export; err != nil || len(left) != 1 || len(e.Objects) != 1 || e.Objects[0].GetUID() != "old" || len(e.Deleted) != 1 {
			t.Fatalf("want the CRD to remove, the first Tenant kept and the second set aside, got %v, %v, %v, %v", left, e.Objects, e.Deleted, err)
		}
	}
	wantError(t, over.awaitName(t.Context()), "installed the CRD tenants.capsule.clastix.io again")
}

func TestObjectThatWasAppliedBeforeItsImportIsKept(t *testing.T) {
	for kind, mark := range map[string]string{tenantKind: account.FormerUID, capsule.GlobalTenantResourceKind: marks.FromCapsule} {
		e := exportOf(t, `kind: `+kind+`, metadata: {name: a, uid: old}`, `kind: `+kind+`, metadata: {name: a, uid: applied}`)
		over := takeoverOf(t, e)
		over.Dynamic, over.env = dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), e.Objects[1]), cli.NewEnv(genericiooptions.NewTestIOStreamsDiscard())
		wantError(t, over.importOne(t.Context(), e.Objects[0]), "")
		live, err := over.sideOf(e.Objects[0], capsule.SchemeGroupVersion).find(t.Context(), "a")
		if err != nil || live.GetUID() != "applied" || live.GetAnnotations()[mark] == "" {
			t.Errorf("want the %s kept and annotated with %s, got %v, %v", kind, mark, live, err)
		}
	}
}

func TestReplicationWorksUnlessItFailsOrIsCordoned(t *testing.T) {
	for text, want := range map[string]bool{
		`status: {conditions: [{type: Ready, status: "True"}]}`:  true,
		`status: {conditions: [{type: Ready, status: Unknown}]}`: true,
		`status: {conditions: [{type: Ready, status: "False"}]}`: false,
		`spec: {cordoned: true}`:                                 false,
	} {
		if got := works(exportOf(t, `kind: TenantResource, `+text).Objects[0]); got != want {
			t.Errorf("%s: got %t, want %t", text, got, want)
		}
	}
}

func TestCopiesUnderACordonAreNotMissed(t *testing.T) {
	theirs := exportOf(t, `kind: TenantResource, status: {processedItems: [{kind: Secret, name: a, namespace: cold}, {kind: Secret, name: a, namespace: web}]}`).Objects[0]
	if diff := cmp.Diff([]string{"Secret web/a"}, sets.List(copyNames(withoutCopiesIn(theirs, sets.New("cold"))))); diff != "" || len(copyNames(theirs)) != 2 {
		t.Errorf("want the original whole, got %v, and %s", theirs, diff)
	}
}

func TestForbiddenMetadataIsMarkedBeforeTheTenantIsImported(t *testing.T) {
	tenant := decode(&verdict{}, exportOf(t, shop+`, spec: {namespaceOptions: {forbiddenLabels: {denied: [a]}, forbiddenAnnotations: {deniedRegex: b}}}`).Objects[0], validation.Tenant)
	got := namespaceClaim(capsule.Space{Name: "web"}, tenant).Annotations
	if diff := cmp.Diff([]*string{new("a"), new("b")}, []*string{got[tenantspec.LabelMarks.Forbidden], got[tenantspec.AnnotationMarks.ForbiddenRegex]}); diff != "" {
		t.Error(diff)
	}
}

func TestCheckWarnsOfLostRightsAndOfHelm(t *testing.T) {
	const released = `kind: CapsuleConfiguration, metadata: {name: default, annotations: {meta.helm.sh/release-name: capsule`
	for _, c := range []struct {
		object, text string
		want         bool
	}{
		{shop + `, spec: {owners: [{kind: User, name: ann, clusterRoles: [edit]}]}`, "User ann", true},
		{shop + `, spec: {owners: [{kind: User, name: ann}]}`, "User ann", false},
		{released + `}}`, "helm uninstall", true},
		{released + `, helm.sh/resource-policy: keep}}`, "helm uninstall", false},
	} {
		if notes := strings.Join(exportOf(t, c.object).judge().notes, "\n"); strings.Contains(notes, c.text) != c.want {
			t.Errorf("%s: want %q named: %t, got %s", c.object, c.text, c.want, notes)
		}
	}
}

func TestWorkersReportTheFirstFailure(t *testing.T) {
	wantError(t, each(t.Context(), make([]int, 3*workers), func(context.Context, int) error { return errors.New("refused") }), "refused")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, each(ended, []int{1}, func(context.Context, int) error { return nil }), "canceled")
}
