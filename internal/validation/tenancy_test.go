package validation

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestTenancyFieldsOfATenant(t *testing.T) {
	subject := func(fields string) string {
		return "additionalRoleBindings: [{clusterRoleName: view, subjects: [{" + fields + "}]}]"
	}
	const at = "additionalRoleBindings[0].subjects[0]."
	for _, tt := range []struct{ name, spec, want string }{
		{"smallest quota", "namespaceOptions: {quota: 1}", ""},
		{"quota of none", "namespaceOptions: {quota: 0}", "namespaceOptions.quota"},
		{"bad selector", "permissions: {matchOwners: [{}, {matchExpressions: [{key: a, operator: Near}]}]}", "permissions.matchOwners[1].matchExpressions[0].operator"},
		{"too many selectors", "permissions: {matchOwners: [" + strings.Repeat("{},", 1025) + "]}", "permissions.matchOwners"},
		{"group", subject("kind: Group, name: 'a:b', apiGroup: rbac.authorization.k8s.io"), ""},
		{"user of another API", subject("kind: User, name: a, apiGroup: v1"), at + "apiGroup"},
		{"account of each namespace", subject("kind: ServiceAccount, name: default"), ""},
		{"account with a group", subject("kind: ServiceAccount, name: a, apiGroup: rbac.authorization.k8s.io"), at + "apiGroup"},
		{"account by username", subject("kind: ServiceAccount, name: 'system:serviceaccount:a:b'"), at + "name"},
	} {
		t.Run(tt.name, func(t *testing.T) { wantPaths(t, Tenant(object[v1beta2.Tenant](t, tt.spec)), "spec.", tt.want) })
	}
}

func TestTenantOwner(t *testing.T) {
	for spec, want := range map[string]string{
		"kind: Group, name: ops": "",
		"":                       "kind name",
		"kind: ServiceAccount, name: bot, clusterRoles: [a/b]": "name clusterRoles[0]",
	} {
		wantPaths(t, TenantOwner(object[v1beta2.TenantOwner](t, spec)), "spec.", want)
	}
}

func TestConfiguration(t *testing.T) {
	for _, tt := range []struct{ name, spec, want string }{
		{"empty", "", ""},
		{"subjects", "users: [{kind: Team, name: a}], administrators: [{kind: ServiceAccount, name: a}]", "users[0].kind administrators[0].name"},
		{"empty names", "ignoreUserWithGroups: [''], userNames: [''], userGroups: ['']", "ignoreUserWithGroups[0] userNames[0] userGroups[0]"},
		{"too many users", "users: [" + strings.Repeat("{},", 1025) + "]", "users"},
		{"role that is a path", "rbac: {administrationClusterRoles: [a/b]}", "rbac.administrationClusterRoles[0]"},
		{"longest expression", "protectedNamespaceRegex: " + strings.Repeat("a", 4096), ""},
		{"overlong expression", "protectedNamespaceRegex: " + strings.Repeat("a", 4097), "protectedNamespaceRegex"},
		{"lookahead", "protectedNamespaceRegex: '(?!a)'", "protectedNamespaceRegex"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			wantPaths(t, Configuration(object[v1beta2.CapsuleConfiguration](t, tt.spec)), "spec.", tt.want)
		})
	}
}

func TestUnknownTenantFieldsAreFoundAtEveryDepth(t *testing.T) {
	got := TenantWarnings(object[v1beta2.Tenant](t, `forceTenantPrefix: true, namespaceOptions: {quota: 1, a: 1}, permissions: {matchOwners: [{}], b: 1},
		additionalRoleBindings: [{clusterRoleName: view, c: 1, subjects: [{kind: User, name: a, d: 1}]}]`))
	want := []string{"these fields are unknown, and have no effect: " +
		"spec.additionalRoleBindings[0].c, spec.additionalRoleBindings[0].subjects[0].d, spec.namespaceOptions.a, spec.permissions.b"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
