package server

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	"github.com/tenure-k8s/tenure/internal/server/store"
)

// holders says who has each group version in a cluster.
type holders map[string]registration.Holder

func (h holders) of(_ context.Context, gv schema.GroupVersion) (registration.Holder, error) {
	return h[gv.String()], nil
}

var (
	addOn       = registration.Holder{CRDs: []string{"sopssecrets.addons.projectcapsule.dev"}}
	withAddOn   = holders{"addons.projectcapsule.dev/v1alpha1": addOn}
	allCapsules = choices{"replications": capsuleName, "permits": capsuleName, "windows": capsuleName}
	ownWindows  = choices{"replications": capsuleName, "permits": capsuleName, "windows": tenureName}
)

func registeredAs(serves string) *apiregistrationv1.APIService {
	return &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.Annotation: serves}}}
}

func TestChoiceOfNames(t *testing.T) {
	for name, c := range map[string]struct {
		flags   []string
		stored  storedNames
		cluster holders
		want    choices
	}{
		"a first start takes Capsule's names":     {want: allCapsules},
		"CRDs move only their own group version":  {cluster: withAddOn, want: ownWindows},
		"so does another server":                  {cluster: holders{"addons.projectcapsule.dev/v1alpha1": {Service: "a/b"}}, want: ownWindows},
		"a stored name outlasts new CRDs":         {stored: storedNames{choices: allCapsules}, cluster: withAddOn, want: allCapsules},
		"a stored name outlasts the CRDs":         {stored: storedNames{choices: ownWindows}, want: ownWindows},
		"a flag changes a stored name":            {flags: []string{"--windows-name=capsule"}, stored: storedNames{choices: ownWindows}, want: allCapsules},
		"an empty flag changes nothing":           {flags: []string{"--windows-name="}, stored: storedNames{choices: ownWindows}, want: ownWindows},
		"an earlier release's store is not first": {stored: storedNames{predatesNames: true}, cluster: withAddOn, want: allCapsules},
		"a lost store keeps our name":             {cluster: holders{"tenure.dev/v1": {Ours: registeredAs("windows")}}, want: ownWindows},
		"a lost store keeps Capsule's name": {
			cluster: holders{"addons.projectcapsule.dev/v1alpha1": {Ours: registeredAs(""), CRDs: addOn.CRDs}}, want: allCapsules,
		},
		"an API that is off gets no name yet": {
			flags: []string{"--enable-windows=false"}, cluster: withAddOn, want: choices{"replications": capsuleName, "permits": capsuleName},
		},
		"an API that is off keeps its name": {flags: []string{"--enable-windows=false"}, stored: storedNames{choices: ownWindows}, want: ownWindows},
	} {
		o := parse(t, c.flags...)
		got, err := o.served().choose(t.Context(), o.named, c.stored, c.cluster.of)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestNoNameIsChosenWithoutReadingTheCluster(t *testing.T) {
	down := errors.New("down")
	_, err := apis.choose(t.Context(), nil, storedNames{}, func(context.Context, schema.GroupVersion) (registration.Holder, error) {
		return registration.Holder{}, down
	})
	if !errors.Is(err, down) {
		t.Errorf("got %v", err)
	}
}

func TestUnknownNameIsRefused(t *testing.T) {
	flags := pflag.NewFlagSet("tenure", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	NewOptions().addEngineFlags(flags)
	if err := flags.Parse([]string{"--permits-name=tenure.dev"}); err == nil || !strings.Contains(err.Error(), "must be capsule or tenure") {
		t.Errorf("got %v", err)
	}
}

func newStore(t *testing.T) *clientv3.Client {
	t.Helper()
	embedded, err := store.StartEmbedded(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(embedded.Close)
	client, err := store.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{embedded.Endpoint()}}, "/tenure")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestStoredNames(t *testing.T) {
	kv := newStore(t)
	expect := func(t *testing.T, prefix string, flags choices, cluster holderFunc, want choices) {
		t.Helper()
		got, err := apis.storeNames(t.Context(), kv, prefix, flags, cluster)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatalf("%v (-want +got):\n%s", err, diff)
		}
	}
	t.Run("objects without names are of an earlier release", func(t *testing.T) {
		if _, err := kv.Put(t.Context(), "/old/capsule.clastix.io/tenants/oak", "{}"); err != nil {
			t.Fatal(err)
		}
		expect(t, "/old", nil, withAddOn.of, allCapsules)
	})
	t.Run("the replica that stores first decides", func(t *testing.T) {
		slow := func(context.Context, schema.GroupVersion) (registration.Holder, error) {
			expect(t, "/race", nil, withAddOn.of, ownWindows)
			return registration.Holder{}, nil
		}
		expect(t, "/race", nil, slow, ownWindows)
	})
	t.Run("a replica with former names registers nothing", func(t *testing.T) {
		expect(t, "/tenure", nil, holders{}.of, allCapsules)
		expect(t, "/tenure", choices{"windows": tenureName}, holders{}.of, ownWindows)
		for _, c := range []struct {
			flag        string
			chosen      choices
			syncs, ends bool
		}{
			{"--windows-name=tenure", ownWindows, true, false},
			{"--windows-name=", allCapsules, false, true},
			{"--windows-name=capsule", allCapsules, false, false},
		} {
			s := &server{options: parse(t, c.flag), store: kv, chosen: c.chosen, renamed: make(chan struct{}, 1)}
			synced := false
			err := s.whileNamesHold(func(context.Context) error { synced = true; return nil })(t.Context())
			if ends := len(s.renamed) > 0; synced != c.syncs || (err == nil) != c.syncs || ends != c.ends {
				t.Errorf("%s: synced is %t, ends is %t, and the error is %v", c.flag, synced, ends, err)
			}
		}
	})
}

func TestEachAPIIsRegisteredUnderOneName(t *testing.T) {
	for flags, want := range map[string]string{
		"":                       "v1beta2.capsule.clastix.io v1beta2.addons.projectcapsule.dev v1.tenure.dev v1.admission.tenure.dev",
		"--enable-permits=false": "v1beta2.capsule.clastix.io v1.tenure.dev v1.admission.tenure.dev",
		"--enable-permits=false --enable-windows=false": "v1beta2.capsule.clastix.io v1.admission.tenure.dev",
	} {
		served := parse(t, strings.Fields(flags)...).served()
		var got []string
		for _, api := range served.registrations(served.own(ownWindows)).APIs {
			got = append(got, api.Name())
		}
		if diff := cmp.Diff(strings.Fields(want), got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", flags, diff)
		}
	}
}
