package registry_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
)

const (
	tenantOwners   = "/apis/capsule.clastix.io/v1beta2/tenantowners"
	configurations = "/apis/capsule.clastix.io/v1beta2/capsuleconfigurations"
)

func TestTenancyKindsAreServed(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "GET", path: "/apis/capsule.clastix.io/v1beta2"}).want(200, `"shortNames":["to"]`, `"tenantowners/status"`, `"capsuleconfigurations/status"`)
	s.do(call{verb: "GET", path: "/openapi/v3/apis/capsule.clastix.io/v1beta2", accept: "application/json"}).want(200, "administrationClusterRoles", "TenantOwnerSpec")
	for _, k := range []struct{ kind, path, spec, defaults, invalid, row string }{
		{"TenantOwner", tenantOwners, "spec: {kind: Group, name: ops}", `"clusterRoles":["admin","capsule-namespace-deleter"],"aggregate":true`,
			"spec: {kind: Team}", "Name=default Subject=Group/ops Tenants=2 Ready=True Status=reconciled Age Roles*=admin,capsule-namespace-deleter"},
		{"CapsuleConfiguration", configurations, "spec: {nodeMetadata: {a: b}}", `"administrationClusterRoles":["capsule-namespace-deleter"]`,
			"spec: {protectedNamespaceRegex: '('}", "Name=default Users=1 Tenants=2 Ready=True Status=reconciled Age"},
	} {
		path := k.path + "/default"
		apply := call{verb: "APPLY", path: path, body: manifest(k.kind, "default", k.spec+"\nstatus: {tenants: [forged]}")}
		created := decode[metav1.PartialObjectMetadata](s.do(apply).want(201, k.defaults, `"status":{"observedGeneration":0}`))
		s.do(apply).want(200, `"resourceVersion":"`+created.ResourceVersion+`"`)
		s.do(call{verb: "MERGE", path: path, body: k.invalid}).want(422)

		s.do(call{verb: "MERGE", path: path + "/status", user: "engine",
			body: "status: {observedGeneration: 1, tenants: [elm, oak], users: [{kind: User, name: ada}]}"}).want(200)
		forged := s.do(call{verb: "MERGE", path: path + "/status", body: `{metadata: {labels: {a: forged}}, spec: {name: forged},
  status: {observedGeneration: 9, tenants: [forged], users: [{kind: User, name: forged}], ` + readyStatus + "}}"}).want(200, `"observedGeneration":1`)
		if strings.Contains(forged.body, "forged") {
			t.Errorf("a client wrote more than conditions: %s", forged.body)
		}
		if got := firstRow(decode[metav1.Table](s.do(call{verb: "GET", path: k.path, accept: asTable}).want(200))); got != k.row {
			t.Errorf("%s prints %q, want %q", k.kind, got, k.row)
		}
	}
}

func TestConfigurationKeepsAndNamesUnenforcedFields(t *testing.T) {
	s := newServer(t, account.Defaults{})
	const spec = "spec: {userGroups: [a], overrides: {a: b}, rbac: {deleter: other}}"
	for _, name := range []string{"default", "spare"} {
		got := s.do(call{verb: "APPLY", path: configurations + "/" + name, body: manifest("CapsuleConfiguration", name, spec)}).
			want(201, `"overrides":{"a":"b"}`, `"deleter":"other"`).warnings
		if !strings.Contains(got, `not enforced: spec.overrides, spec.rbac.deleter"`) || strings.Contains(got, "no effect") != (name == "spare") {
			t.Errorf("%s: warnings are %q", name, got)
		}
	}
}

func TestWarnsAboutOwnersWhoAreNotUsersByName(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: configurations, body: manifest("CapsuleConfiguration", "default",
		"spec: {users: [{kind: User, name: a}, {kind: Group, name: d}], userNames: [b]}")}).want(201)
	s.do(call{verb: "POST", path: configurations, body: manifest("CapsuleConfiguration", "spare", "spec: {userNames: [d]}")}).want(201)
	s.do(call{verb: "POST", path: tenantOwners, body: manifest("TenantOwner", "c", "spec: {kind: User, name: c}")}).want(201)
	s.do(call{verb: "POST", path: tenantOwners, body: manifest("TenantOwner", "e", "spec: {kind: User, name: e, aggregate: false}")}).want(201)

	const listed = "spec: {owners: [{kind: User, name: a}, {kind: User, name: b}, {kind: User, name: c}, {kind: Group, name: d}"
	if got := s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", listed+"]}")}).want(201).warnings; got != "" {
		t.Errorf("listed owners drew the warning %q", got)
	}
	got := s.do(call{verb: "MERGE", path: tenants + "/oak", body: listed + ", {kind: User, name: e}, {kind: User, name: d}]}"}).want(200).warnings
	if !strings.Contains(got, "needs a group") || !strings.HasSuffix(got, `: \"d\", \"e\""`) {
		t.Errorf("warnings are %q", got)
	}
	got = s.do(call{verb: "MERGE", path: tenants + "/oak", body: listed + ", {kind: Group, name: a}]}"}).want(200).warnings
	if !strings.Contains(got, "their members need") || !strings.HasSuffix(got, `: \"a\""`) {
		t.Errorf("for a group that is no user, warnings are %q", got)
	}
}
