package kinds

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	recordedKind = schema.GroupVersionKind{Group: "capsule.clastix.io", Version: "v1beta2", Kind: "TenantResource"}
	servedKind   = schema.GroupVersionKind{Group: "tenure.dev", Version: "v1", Kind: "TenantResource"}
)

const replications = `{"resources":[{"name":"tenantresources","kind":"TenantResource","namespaced":true,"verbs":["list"]}]}`

func TestEitherNameOfAnOwnKindLeadsToTheServersObjects(t *testing.T) {
	mapper, _ := serve(t, map[string]string{
		"/apis":                            `{"groups":[{"name":"capsule.clastix.io","versions":[{"version":"v1beta2"}]},{"name":"tenure.dev","versions":[{"version":"v1"}]}]}`,
		"/apis/capsule.clastix.io/v1beta2": replications, "/apis/tenure.dev/v1": replications,
	})
	mapper.Own = map[schema.GroupVersionKind]schema.GroupVersionKind{recordedKind: servedKind}
	for _, kind := range []schema.GroupVersionKind{recordedKind, servedKind} {
		resource, err := mapper.Resolve(t.Context(), kind)
		if got := outcome(resource, err); got != "/apis/tenure.dev/v1/tenantresources" || resource.Recorded() != recordedKind {
			t.Errorf("%s resolves to %s, and is recorded as %s", kind, got, resource.Recorded())
		}
	}
	if listable, err := mapper.Listable(t.Context()); len(listable) != 1 || listable[0].Group != servedKind.Group {
		t.Errorf("got %v and %v, want the server's resource without Capsule's", listable, err)
	}
	content := map[string]any{"apiVersion": "capsule.clastix.io/v1beta2", "kind": "TenantResource"}
	if sent := mapper.AsServed(content); sent["apiVersion"] != "tenure.dev/v1" || content["apiVersion"] != "capsule.clastix.io/v1beta2" {
		t.Errorf("%v is sent as %v", content, sent)
	}
}

func TestOwnKindThatCannotBeReachedIsNotUnserved(t *testing.T) {
	mapper, _ := serve(t, map[string]string{"/apis": `{}`})
	if got := outcome(mapper.ResolveAnyVersion(t.Context(), recordedKind)); got != "not served" {
		t.Errorf("with its API switched off: %s", got)
	}
	mapper.Own = map[schema.GroupVersionKind]schema.GroupVersionKind{recordedKind: recordedKind}
	if got := outcome(mapper.ResolveAnyVersion(t.Context(), recordedKind)); got != "failed" {
		t.Errorf("in a clash: %s", got)
	}
}
