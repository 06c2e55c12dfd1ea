package registry_test

import (
	"strings"
	"testing"

	"github.com/tenure-k8s/tenure/internal/model/account"
)

func TestConfigurationChoosesTheDefaultAccounts(t *testing.T) {
	s := newServer(t, account.Defaults{Global: account.Account{Namespace: "ops", Name: "wide"}})
	const path = configurations + "/default"
	set := func(user, fields string) response {
		return s.do(call{verb: "MERGE", path: path, user: user, body: "spec: {impersonation: {" + fields + "}}"})
	}
	create := func(user, kind, path string) response {
		return s.do(call{verb: "POST", path: path + "?dryRun=All", user: user, body: manifest(kind, "x", "spec: {resources: []}")})
	}
	s.do(call{verb: "POST", path: configurations, user: "ada", body: manifest("CapsuleConfiguration", "default", "")}).want(201)

	const narrow = "globalDefaultServiceAccount: narrow, globalDefaultServiceAccountNamespace: ops"
	set("may:ops/wide", narrow).want(403, "ops/narrow")
	set("may:ops/narrow", narrow).want(200)
	create("may:ops/wide", "GlobalTenantResource", globals).want(403, "ops/narrow")
	create("may:ops/narrow", "GlobalTenantResource", globals).want(201, "system:serviceaccount:ops:narrow")

	set("may:oak-dev/local", "tenantDefaultServiceAccount: local").want(403, "local of any namespace")
	set("may:/local", "tenantDefaultServiceAccount: local").want(200)
	create("may:oak-dev/local", "TenantResource", localsIn("oak-dev")).want(201)
	s.do(call{verb: "MERGE", path: path, user: "ada", body: "spec: {forceTenantPrefix: true}"}).want(200)
	set("may:/local", "tenantDefaultServiceAccount: null").want(403, "executors in namespace tenure-system")
	set("may:tenure-system/", "tenantDefaultServiceAccount: null").want(200)

	s.do(call{verb: "DELETE", path: path, user: "may:ops/narrow"}).want(403, "ops/wide")
	s.do(call{verb: "DELETE", path: path, user: "may:ops/wide"}).want(200)
}

func TestDeletingATenantSaysWhatStays(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "")}).want(201)
	s.do(call{verb: "MERGE", path: tenants + "/oak/status", user: "engine", body: "status: {size: 1}"}).want(200)
	for _, query := range []string{"?dryRun=All", ""} {
		got := s.do(call{verb: "DELETE", path: tenants + "/oak" + query}).want(200).warnings
		if !strings.Contains(got, "default-deny") || !strings.Contains(got, "workloads stay") {
			t.Errorf("the warnings of DELETE%s are %q", query, got)
		}
	}
}
