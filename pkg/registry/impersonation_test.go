package registry_test

import (
	"testing"

	"github.com/tenure-k8s/tenure/internal/model/account"
)

const oakOwners = `spec:
  owners:
  - {kind: User, name: ada}
  - {kind: Group, name: oak-team}
  - {kind: ServiceAccount, name: "system:serviceaccount:ci:deployer"}
  - {kind: User, name: viewer, clusterRoles: [view]}
  - {kind: User, name: roleless, clusterRoles: []}`

func TestAuthorMustBeAllowedTheAccount(t *testing.T) {
	plain := newServer(t, account.Defaults{})
	plain.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", oakOwners)}).want(201)
	configured := newServer(t, account.Defaults{Tenant: "local", Global: account.Account{Namespace: "ops", Name: "wide"}})

	tests := []struct {
		name                     string
		server                   *server
		namespace, account, user string
		refusal                  string
	}{
		{"global, default executor", plain, "", "", "may:tenure-system/tenure-executor", ""},
		{"global, default executor refused", plain, "", "", "ada", "tenure-system/tenure-executor"},
		{"global, named", plain, "", "{namespace: a, name: b}", "may:a/b", ""},
		{"global, named refused", plain, "", "{namespace: a, name: b}", "may:a/c", "ServiceAccount a/b"},
		{"global, server default", configured, "", "", "may:ops/wide", ""},
		{"global, server default refused", configured, "", "", "may:tenure-system/tenure-executor", "ops/wide"},
		{"user owner", plain, "oak-dev", "", "ada", ""},
		{"group owner", plain, "oak-dev", "", "sam in oak-team", ""},
		{"ServiceAccount owner", plain, "oak-dev", "", "system:serviceaccount:ci:deployer", ""},
		{"user named like an owning group", plain, "oak-dev", "", "oak-team", "tenure-tenant-oak"},
		{"owner without admin", plain, "oak-dev", "", "viewer", "not an owner of Tenant oak"},
		{"owner with no roles", plain, "oak-dev", "", "roleless", "tenure-tenant-oak"},
		{"impersonator of the executor", plain, "oak-dev", "", "may:tenure-system/tenure-tenant-oak", ""},
		{"owner naming an account", plain, "oak-dev", "{name: b}", "ada", "oak-dev/b"},
		{"named", plain, "oak-dev", "{name: b}", "may:oak-dev/b", ""},
		{"owner under a server default", configured, "oak-dev", "", "ada", "oak-dev/local"},
		{"server default", configured, "oak-dev", "", "may:oak-dev/local", ""},
		{"owner in the server's namespace", plain, "tenure-system", "", "ada", "tenure-tenant-oak"},
		{"no Tenant", plain, "loose", "", "may:tenure-system/tenure-tenant-oak", "every ServiceAccount"},
		{"label of a missing Tenant", plain, "stray", "", "ada", "every ServiceAccount"},
		{"no Tenant, every executor allowed", plain, "loose", "", "may:tenure-system/", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			kind, path := "GlobalTenantResource", globals
			if tt.namespace != "" {
				kind, path = "TenantResource", localsIn(tt.namespace)
			}
			body := manifest(kind, "x", "spec:\n  resources: []\n  serviceAccount: "+tt.account)
			got := tt.server.do(call{verb: "POST", path: path + "?dryRun=All", user: tt.user, body: body})
			got.t = t
			if tt.refusal == "" {
				got.want(201)
			} else {
				got.want(403, tt.refusal, "spec.serviceAccount")
			}
		})
	}
}

func TestEverySpecChangeIsChecked(t *testing.T) {
	s := newServer(t, account.Defaults{})
	path, body := globals+"/x", manifest("GlobalTenantResource", "x", "spec: {resources: []}")
	s.do(call{verb: "APPLY", path: path, user: "ada", body: body}).want(403)
	s.do(call{verb: "APPLY", path: path, user: "unlucky", body: body}).want(500)
	s.do(call{verb: "APPLY", path: path, body: body}).want(201)

	s.do(call{verb: "APPLY", path: path, user: "ada", body: body}).want(200)
	s.do(call{verb: "MERGE", path: path, user: "ada", body: "metadata: {labels: {a: b}}"}).want(200)
	s.do(call{verb: "MERGE", path: path, user: "ada", body: "spec: {cordoned: true}"}).want(403)
	s.do(call{verb: "MERGE", path: path + "?dryRun=All", user: "ada", body: "spec: {cordoned: true}"}).want(403)
	s.do(call{verb: "APPLY", path: path, user: "ada", body: manifest("GlobalTenantResource", "x", blocksSpec)}).want(403)
	s.do(call{verb: "MERGE", path: path, user: "may:a/b", body: "spec: {serviceAccount: {namespace: a, name: b}}"}).want(200)
	s.do(call{verb: "MERGE", path: path, user: "may:a/b", body: "spec: {serviceAccount: null}"}).want(403)
}

func TestEffectiveOwnersCountAndStatusDoesNot(t *testing.T) {
	s := newServer(t, account.Defaults{})
	const status = "status: {observedGeneration: 1, owners: [{kind: User, name: sam, clusterRoles: [admin]}]}"
	create := call{verb: "POST", path: localsIn("oak-dev") + "?dryRun=All", user: "sam", body: manifest("TenantResource", "x", "spec: {resources: []}")}
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "spec: {permissions: {matchOwners: [{matchLabels: {team: ops}}]}}")}).want(201)
	s.do(call{verb: "MERGE", path: tenants + "/oak/status", user: "engine", body: status}).want(200)
	s.do(create).want(403)

	for _, label := range []string{"team: ops", "projectcapsule.dev/tenant: oak"} {
		s.do(call{verb: "POST", path: tenantOwners, body: tenancyManifest("TenantOwner", "sam", "", label+"| kind: User, name: sam")}).want(201)
		s.do(create).want(201)
		s.do(call{verb: "DELETE", path: tenantOwners + "/sam"}).want(200)
		s.do(create).want(403)
	}

	s.do(call{verb: "POST", path: configurations, body: manifest("CapsuleConfiguration", "default", "spec: {administrators: [{kind: User, name: sam}]}")}).want(201)
	s.do(create).want(403)
	s.do(call{verb: "MERGE", path: configurations + "/default", body: "spec: {rbac: {administrationClusterRoles: [admin]}}"}).want(200)
	s.do(create).want(201)
}

func TestOnlyTheEngineListsATenantsOwners(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "")}).want(201)
	s.do(call{verb: "MERGE", path: tenants + "/oak/status", body: "status: {owners: [{kind: User, name: sam}]}"}).want(200, `"status":{"observedGeneration":0,"size":0,"classes":{}}`)
}
