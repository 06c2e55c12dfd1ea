package registry_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

func TestInvalidRuleIsRefusedByEveryWrite(t *testing.T) {
	s := newServer(t, account.Defaults{})
	const spec = "spec: {containerRegistries: {allowed: docker.io}}"
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", spec)}).want(422, "spec.containerRegistries.allowed", "must be a list")
	s.do(call{verb: "APPLY", path: tenants + "/oak", body: manifest("Tenant", "oak", spec)}).want(422, "must be a list")
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "")}).want(201)
	s.do(call{verb: "MERGE", path: tenants + "/oak", body: spec}).want(422, "must be a list")
	s.do(call{verb: "GET", path: "/openapi/v3/apis/capsule.clastix.io/v1beta2", accept: "application/json"}).want(200, `"containerRegistries":`, `"allowedRegex":`)
}

func TestWarnOnlyServerSaysWhichRulesDoNotBind(t *testing.T) {
	s := newServer(t, account.Defaults{}, func(d *registry.Dependencies) { d.RulesOnlyWarn = true })
	got := s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "spec: {imagePullPolicies: [Always]}")}).want(201).warnings
	if !strings.Contains(got, "do not bind: spec.imagePullPolicies") {
		t.Errorf("warnings are %q", got)
	}
}

func TestSelfReviewShowsOnlyTheCallersTenants(t *testing.T) {
	s := newServer(t, account.Defaults{})
	for name, spec := range map[string]string{
		"oak": "spec: {owners: [{kind: User, name: ada}], namespaceOptions: {quota: 2}, data: {a: b}}",
		"elm": "spec: {owners: [{kind: Group, name: ada}]}",
		"ash": "",
	} {
		s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", name, spec)}).want(201)
	}
	s.do(call{verb: "POST", path: tenantOwners, body: "{apiVersion: capsule.clastix.io/v1beta2, kind: TenantOwner, " +
		"metadata: {name: ada, labels: {projectcapsule.dev/tenant: ash}}, spec: {kind: User, name: ada}}"}).want(201)
	review := call{verb: "POST", path: "/apis/capsule.clastix.io/v1beta2/selftenantreviews", user: "ada",
		body: manifest("SelfTenantReview", "any", "status: {tenants: [{name: forged}]}")}
	want := []v1beta2.OwnedTenant{{Name: "ash"}, {Name: "oak", NamespaceQuota: new(int32(2))}}
	if diff := cmp.Diff(want, decode[v1beta2.SelfTenantReview](s.do(review).want(201)).Status.Tenants); diff != "" {
		t.Error(diff)
	}
}

func TestStoredTenantWithInvalidRulesOpensAndCanBeCorrected(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.plant("capsule.clastix.io/tenants/oak", `{"kind":"Tenant","apiVersion":"capsule.clastix.io/v1beta2","metadata":{"name":"oak","uid":"1"},
		"spec":{"nodeSelector":5,"containerRegistries":{"allowed":"a.io"},"namespaceOptions":{"quota":2,"forbiddenLabels":["a"]}}}`)
	stored := []string{`"nodeSelector":5`, `"containerRegistries":{"allowed":"a.io"}`, `"forbiddenLabels":["a"]`, `"quota":2`}
	s.do(call{verb: "GET", path: tenants}).want(200, stored...)
	s.do(call{verb: "MERGE", path: tenants + "/oak/status", user: "engine", body: "status: {size: 1}"}).want(200, stored...)
	got := s.do(call{verb: "APPLY", path: tenants + "/oak", body: manifest("Tenant", "oak", "spec: {cordoned: true, nodeSelector: 5}")}).want(200, stored...).warnings
	if !strings.Contains(got, "invalid, so their fields are not enforced: spec.containerRegistries.allowed") {
		t.Errorf("warnings are %q", got)
	}
	s.do(call{verb: "APPLY", path: tenants + "/oak", body: manifest("Tenant", "oak", "spec: {nodeSelector: {a: b}, containerRegistries: {allowed: [a.io]}}")}).
		want(200, `"nodeSelector":{"a":"b"}`, `"containerRegistries":{"allowed":["a.io"]}`)
}
