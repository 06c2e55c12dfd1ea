package registry_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

const (
	ownGlobals = "/apis/tenure.dev/v1/globaltenantresources"
	oneNote    = "resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}]}]"
)

func named(own names.Own) func(*registry.Dependencies) {
	return func(d *registry.Dependencies) { d.Names = own }
}

func ownManifest(kind, name, rest string) string {
	return strings.Replace(manifest(kind, name, rest), "capsule.clastix.io/v1beta2", "tenure.dev/v1", 1)
}

func (r response) lacks(fragments ...string) {
	r.t.Helper()
	for _, fragment := range fragments {
		if i := strings.Index(r.body, fragment); i >= 0 {
			r.t.Errorf("the response has %s: %.300s", fragment, r.body[max(0, i-100):])
		}
	}
}

func (s *server) resources(groupVersions ...string) (found []string) {
	s.t.Helper()
	for _, gv := range groupVersions {
		for _, r := range decode[metav1.APIResourceList](s.do(call{verb: "GET", path: "/apis/" + gv}).want(http.StatusOK)).APIResources {
			found = append(found, r.Name+" "+r.Kind+" "+strings.Join(slices.Concat(r.Verbs, r.ShortNames), ","))
		}
	}
	slices.Sort(found)
	return found
}

func TestOurNameHasEveryResourceButThoseOfTenancy(t *testing.T) {
	capsules := newServer(t, account.Defaults{})
	want := slices.DeleteFunc(
		capsules.resources("capsule.clastix.io/v1beta2", "addons.projectcapsule.dev/v1beta2", "addons.projectcapsule.dev/v1alpha1", "tenure.dev/v1"),
		func(resource string) bool {
			return slices.Contains([]string{"Tenant", "TenantOwner", "CapsuleConfiguration", "SelfTenantReview"}, strings.Fields(resource)[1])
		})
	ours := newServer(t, account.Defaults{}, named(names.Own{Replications: true, Permits: true, Windows: true}))
	if diff := cmp.Diff(want, ours.resources("tenure.dev/v1")); diff != "" {
		t.Errorf("resources (-want +got):\n%s", diff)
	}
	capsules.do(call{verb: "GET", path: "/openapi/v2"}).want(http.StatusOK).lacks(`{"group":"tenure.dev","kind":"ChangeWindow"`)
	ours.do(call{verb: "GET", path: "/openapi/v2"}).want(http.StatusOK, `{"group":"tenure.dev","kind":"ChangeWindow","version":"v1"}`).
		lacks("/apis/capsule.clastix.io", "/apis/addons.projectcapsule.dev", `"group":"capsule.clastix.io"`, `"group":"addons.projectcapsule.dev"`)
}

func TestSchemasUnderOurNameAreNotNamedAsThoseOfCapsulesCRDs(t *testing.T) {
	s := newServer(t, account.Defaults{}, named(names.Own{Replications: true}))
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/tenure.dev/v1"} {
		s.do(call{verb: "GET", path: path}).want(http.StatusOK, `"dev.tenure.v1.TenantResource":{`, `/dev.tenure.v1.TenantResource"`).
			lacks(`io.clastix.capsule.v1beta2.TenantResource"`, `io.clastix.capsule.v1beta2.GlobalTenantResourceList"`)
	}
}

func TestFormerNameIsLeftToTheEngine(t *testing.T) {
	s := newServer(t, account.Defaults{}, named(names.Own{Replications: true, Windows: true}))
	s.do(call{verb: "GET", path: globals}).want(http.StatusServiceUnavailable, "tenure.dev/v1")
	s.do(call{verb: "GET", path: tenants}).want(http.StatusServiceUnavailable)
	s.do(call{verb: "GET", path: globals, user: "engine"}).want(http.StatusOK)
	s.do(call{verb: "GET", path: "/apis/addons.projectcapsule.dev/v1beta2/resourcepermits"}).want(http.StatusOK)
	s.do(call{verb: "GET", path: "/apis/tenure.dev/v1/resourcepermits"}).want(http.StatusNotFound)
	for _, path := range []string{"/apis", "/apis/addons.projectcapsule.dev", "/openapi/v3"} {
		s.do(call{verb: "GET", path: path}).want(http.StatusOK, "addons.projectcapsule.dev/v1beta2").lacks("capsule.clastix.io", "v1alpha1")
	}
	aggregated := "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	s.do(call{verb: "GET", path: "/apis", accept: aggregated}).want(http.StatusOK, "changewindows").lacks("capsule.clastix.io", "v1alpha1")
}

func TestAnswersUnderOurNameDoNotShowCapsules(t *testing.T) {
	s := newServer(t, account.Defaults{}, named(names.Own{Replications: true}))
	body := ownManifest("GlobalTenantResource", "notes", "spec: {"+oneNote+"}")
	for _, c := range []struct {
		call
		code int
	}{
		{call{verb: "POST", path: ownGlobals, body: body}, http.StatusCreated},
		{call{verb: "POST", path: ownGlobals, body: body}, http.StatusConflict},
		{call{verb: "POST", path: ownGlobals, body: ownManifest("GlobalTenantResource", "No_Name", "spec: {"+oneNote+"}")}, http.StatusUnprocessableEntity},
		{call{verb: "GET", path: ownGlobals}, http.StatusOK},
		{call{verb: "GET", path: ownGlobals + "?includeObject=Object", accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}, http.StatusOK},
		{call{verb: "GET", path: ownGlobals + "/absent"}, http.StatusNotFound},
		{call{verb: "GET", path: ownGlobals + "/notes/status"}, http.StatusOK},
		{call{verb: "GET", path: ownGlobals + "/notes/items?limit=1"}, http.StatusOK},
		{call{verb: "MERGE", path: ownGlobals + "/notes", body: "metadata: {labels: {a: b}}"}, http.StatusOK},
		{call{verb: "DELETE", path: ownGlobals + "/notes"}, http.StatusOK},
	} {
		s.do(c.call).want(c.code, "tenure.dev").lacks("capsule.clastix.io")
	}
	s.do(call{verb: "POST", path: ownGlobals, body: manifest("GlobalTenantResource", "other", "spec: {"+oneNote+"}")}).want(http.StatusBadRequest)
}

func TestWatchUnderOurNameSeesWhatTheEngineWrites(t *testing.T) {
	s := newServer(t, account.Defaults{}, named(names.Own{Replications: true}))
	s.do(call{verb: "POST", path: ownGlobals, body: ownManifest("GlobalTenantResource", "notes", "spec: {"+oneNote+"}")}).want(http.StatusCreated)
	listener := httptest.NewServer(s.handler)
	defer listener.Close()
	watch, err := listener.Client().Get(listener.URL + ownGlobals + "?watch=true&timeoutSeconds=30")
	must(t, err)
	defer func() { must(t, watch.Body.Close()) }()
	events := json.NewDecoder(watch.Body)
	for _, want := range []string{"ADDED", "MODIFIED"} {
		var event struct {
			Type   string
			Object metav1.TypeMeta
		}
		must(t, events.Decode(&event))
		if event.Type != want || event.Object.APIVersion != "tenure.dev/v1" {
			t.Errorf("got %+v, want %s under our name", event, want)
		}
		s.do(call{verb: "MERGE", path: globals + "/notes/status", body: "status: {size: 1}", user: "engine"}).want(http.StatusOK)
	}
}

func TestAppliedFieldsKeepTheirOwnerAcrossChangesOfName(t *testing.T) {
	capsules, ours := newServer(t, account.Defaults{}), newServer(t, account.Defaults{}, named(names.Own{Replications: true}))
	apply := func(s *server, path, body string, code int) *v1beta2.GlobalTenantResource {
		return decode[v1beta2.GlobalTenantResource](s.do(call{verb: "APPLY", path: path + "/notes", body: body}).want(code))
	}
	first := apply(capsules, globals, manifest("GlobalTenantResource", "notes, labels: {a: b}", "spec: {"+oneNote+"}"), http.StatusCreated)
	second := apply(ours, ownGlobals, ownManifest("GlobalTenantResource", "notes, labels: {c: d}", "spec: {"+oneNote+"}\nstatus: {size: 3}"), http.StatusOK)
	third := apply(capsules, globals, manifest("GlobalTenantResource", "notes, labels: {e: f}", "spec: {"+oneNote+"}"), http.StatusOK)
	for label, got := range map[string]*v1beta2.GlobalTenantResource{"c": second, "e": third} {
		if got.UID != first.UID || got.Generation != first.Generation || len(got.Labels) != 1 || got.Labels[label] == "" {
			t.Errorf("want the first object with only the label %s, got %+v", label, got.ObjectMeta)
		}
		if len(got.ManagedFields) != 1 || strings.Contains(got.ManagedFields[0].FieldsV1.String(), "status") {
			t.Errorf("want one manager, which owns no status, got %v", got.ManagedFields)
		}
	}
}
