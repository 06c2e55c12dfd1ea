package registration

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdfake "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1/fake"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	aggregatorfake "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/fake"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/testing/policytest"
)

var (
	sharedAPI = API{GroupVersion: schema.GroupVersion{Group: "shared.example", Version: "v1"}, Room: "make room"}
	otherAPI  = API{GroupVersion: schema.GroupVersion{Group: "other.example", Version: "v1"}}
)

type fixedCertificate struct{}

func (fixedCertificate) Refresh(context.Context) ([]byte, error) { return []byte("ca"), nil }

// aggregation is a cluster that has at most one CRD.
type aggregation struct {
	*APIServices
	t   *testing.T
	crd *apiextensionsv1.CustomResourceDefinition
}

func newAggregation(t *testing.T, services ...runtime.Object) *aggregation {
	a := &aggregation{t: t}
	crds := &crdfake.FakeApiextensionsV1{Fake: &clienttesting.Fake{}}
	crds.AddReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, a.crd, nil })
	metadata := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme())
	metadata.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		list := &metav1.List{}
		if a.crd != nil {
			list.Items = []runtime.RawExtension{{Object: &metav1.PartialObjectMetadata{ObjectMeta: a.crd.ObjectMeta}}}
		}
		return true, list, nil
	})
	a.APIServices = &APIServices{
		config: APIServiceConfig{
			Service: apiregistrationv1.ServiceReference{Namespace: "tenure-system", Name: "tenure"}, Certificate: fixedCertificate{}, Clock: clock.RealClock{},
		},
		wanted:   Wanted{APIs: []API{sharedAPI, otherAPI}},
		cluster:  fake.NewSimpleClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: ownerName}}),
		metadata: metadata, crds: crds, services: aggregatorfake.NewSimpleClientset(services...).ApiregistrationV1().APIServices(),
	}
	return a
}

// expect syncs, and checks which of the two APIs lead to the server.
func (a *aggregation) expect(when string, shared, other bool) {
	a.t.Helper()
	if err := a.Sync(a.t.Context()); err != nil {
		a.t.Fatalf("%s: %v", when, err)
	}
	for name, want := range map[string]bool{sharedAPI.Name(): shared, otherAPI.Name(): other} {
		live, err := a.services.Get(a.t.Context(), name, metav1.GetOptions{})
		if got := err == nil && Owned(live); got != want || err != nil && !apierrors.IsNotFound(err) {
			a.t.Errorf("%s: %s is registered: %t, want %t (%v)", when, name, got, want, err)
		}
	}
}

func definition(group, version string, served bool) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: version, Served: served}},
		},
	}
}

func TestNameStaysWithWhoeverHadItFirst(t *testing.T) {
	a, changes := newAggregation(t), 0
	a.OnClash = func() { changes++ }
	a.crd = definition(sharedAPI.Group, "v1", true)
	a.expect("a CRD came first", false, true)
	a.expect("nothing changed", false, true)
	a.crd = definition(sharedAPI.Group, "v2", true)
	a.expect("the CRD has left the version", true, true)
	if changes != 2 {
		t.Errorf("got %d changes, want the start of the clash and its end", changes)
	}
	a.crd = definition(sharedAPI.Group, "v1", true)
	a.expect("a CRD came later", true, true)
	if got := a.Clash(sharedAPI.GroupVersion).String(); !strings.Contains(got, a.crd.Name) {
		t.Errorf("the hidden CRD is reported as %q", got)
	}
}

func TestClashIsPublishedWhileItLasts(t *testing.T) {
	a := newAggregation(t)
	crd, other := definition(sharedAPI.Group, "v1", true), "the CustomResourceDefinitions widgets.shared.example"
	for _, step := range []struct {
		when   string
		crd    *apiextensionsv1.CustomResourceDefinition
		served bool
		want   names.Clashes
	}{
		{"a CRD came first", crd, false, names.Clashes{sharedAPI.String(): {Other: other, Remedy: sharedAPI.Room}}},
		{"the CRD has gone", nil, true, names.Clashes{}},
		{"a CRD came later", crd, true, names.Clashes{sharedAPI.String(): {Other: other, Remedy: sharedAPI.Room, Served: true}}},
	} {
		a.crd = step.crd
		a.expect(step.when, step.served, true)
		live, err := a.services.Get(t.Context(), otherAPI.Name(), metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		got, err := names.ParseClashes(live.Annotations[names.ClashAnnotation])
		if diff := cmp.Diff(step.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", step.when, err, diff)
		}
	}
}

func TestAnotherServersAPIServiceIsLeftAlone(t *testing.T) {
	a := newAggregation(t, &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: sharedAPI.Name()},
		Spec:       apiregistrationv1.APIServiceSpec{Service: &apiregistrationv1.ServiceReference{Namespace: "theirs", Name: "tenure"}},
	})
	a.expect("it is wanted", false, true)
	a.wanted = Wanted{Unserved: []API{sharedAPI}}
	a.expect("it is not wanted", false, true)
	if _, err := a.services.Get(t.Context(), sharedAPI.Name(), metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
}

func TestFormerNameGoesOnceItsSuccessorIsAvailable(t *testing.T) {
	a := newAggregation(t)
	a.expect("at first", true, true)
	a.wanted = Wanted{APIs: []API{otherAPI}, Unserved: []API{{GroupVersion: sharedAPI.GroupVersion, Successor: otherAPI.GroupVersion}}}
	a.expect("the successor is not available", true, true)
	successor, err := a.services.Get(t.Context(), otherAPI.Name(), metav1.GetOptions{})
	if err == nil {
		successor.Status.Conditions = []apiregistrationv1.APIServiceCondition{{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionTrue}}
		_, err = a.services.UpdateStatus(t.Context(), successor, metav1.UpdateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	a.expect("the successor is available", false, true)
}

func TestOnlyADefinitionThatWouldBecomeHiddenIsRefused(t *testing.T) {
	hidden := definition(sharedAPI.Group, "v1", true)
	for name, c := range map[string]struct {
		before, after runtime.Object
		refused       bool
	}{
		"a new one":                  {nil, hidden, true},
		"one that starts to serve":   {definition(sharedAPI.Group, "v1", false), hidden, true},
		"one that is hidden already": {hidden, hidden, false},
		"another version":            {nil, definition(sharedAPI.Group, "v2", true), false},
		"a version that is off":      {nil, definition(sharedAPI.Group, "v1", false), false},
		"another group":              {nil, definition("third.example", "v1", true), false},
	} {
		kind := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
		refusals := policytest.Refusals(t, guardPolicy([]API{sharedAPI, otherAPI}), &admission.VersionedAttributes{
			Attributes: admission.NewAttributesRecord(c.after, c.before, kind, "", "widgets", kind.GroupVersion().WithResource("customresourcedefinitions"),
				"", admission.Update, nil, false, &user.DefaultInfo{Name: "admin"}),
			VersionedKind: kind, VersionedObject: admission.NewLazyObject(c.after), VersionedOldObject: admission.NewLazyObject(c.before),
		}, nil, nil)
		if got := strings.Join(refusals, "\n"); (got != "") != c.refused || c.refused && !strings.Contains(got, sharedAPI.Room) {
			t.Errorf("%s: refusals are %q", name, refusals)
		}
	}
}
