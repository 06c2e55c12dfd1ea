package validation

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// object reads and defaults an object named "self" from the inside of its spec.
func object[T any, P interface {
	*T
	Default()
}](t *testing.T, spec string) P {
	t.Helper()
	var obj P = new(T)
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: self}, spec: {"+spec+"}}"), obj); err != nil {
		t.Fatal(err)
	}
	obj.Default()
	return obj
}

// wantPaths checks the paths of errs, given without prefix and separated by blanks.
func wantPaths(t *testing.T, errs field.ErrorList, prefix, want string) {
	t.Helper()
	var paths []string
	for _, err := range errs {
		paths = append(paths, strings.TrimPrefix(err.Field, prefix))
	}
	if got := strings.Join(paths, " "); got != want {
		t.Errorf("errors are at %q, want %q: %v", got, want, errs)
	}
}

func TestBlock(t *testing.T) {
	source := func(fields string) string { return "namespacedItems: [{kind: Secret, " + fields + "}]" }
	tests := []struct{ name, block, want string }{
		{"empty", "", ""},
		{"unknown enums", "policy: {creation: Take, deletion: Keep}", "policy.creation policy.deletion"},
		{"condition", "policy: {condition: 'object == null'}", ""},
		{"empty condition", "policy: {condition: ''}", "policy.condition"},
		{"blank condition", "policy: {condition: '  '}", "policy.condition"},
		{"malformed condition", "policy: {condition: 'self.a =='}", "policy.condition"},
		{"condition that is no boolean", "policy: {condition: '1 + 1'}", "policy.condition"},
		{"longest condition", `policy: {condition: '"` + strings.Repeat("é", 4088) + `" != ""'}`, ""},
		{"overlong condition", "policy: {condition: 'true" + strings.Repeat(" ", 4093) + "'}", "policy.condition"},
		{"bad selector", "namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}", "namespaceSelector.matchExpressions[0].operator"},
		{"tag in the namespace selector", "namespaceSelector: {matchLabels: {a: '{{namespace}}'}}", "namespaceSelector.matchLabels"},
		{"raw item", "rawItems: [{apiVersion: v1, kind: A, metadata: {name: '{{ $other }}'}, extra: 1}]", ""},
		{"raw item without identity", "rawItems: [{kind: 3}]", "rawItems[0].apiVersion rawItems[0].kind rawItems[0].metadata.name"},
		{"raw items that are no objects", "rawItems: [text, null, []]", "rawItems[0] rawItems[1] rawItems[2]"},
		{"too many raw items", "rawItems: [" + strings.Repeat("{},", 1025) + "]", "rawItems"},
		{"malformed template", "generators: [{}, {template: '{{ if }}'}]", "generators[1].template"},
		{"unknown function", `generators: [{template: '{{ env "HOME" }}'}]`, "generators[0].template"},
		{"unknown missingKey", "generators: [{missingKey: default}]", "generators[0].missingKey"},
		{"no kind", "namespacedItems: [{}]", "namespacedItems[0].kind"},
		{"wildcards", "namespacedItems: [{apiVersion: 'apps/*', kind: '*'}]", "namespacedItems[0].apiVersion namespacedItems[0].kind"},
		{"tags", source("name: '{{ .tenant.name }}:x', namespace: '{{tenant.name}}-ops', selector: {matchLabels: {'{{namespace}}': '{{.namespace}}'}}"), ""},
		{"unknown tags", source("name: '{{a}}', namespace: '{{b}}', selector: {matchExpressions: [{key: a, operator: In, values: ['{{c}}']}]}"),
			"namespacedItems[0].name namespacedItems[0].namespace namespacedItems[0].selector.matchExpressions[0].values[0]"},
		{"selector that is invalid once expanded", source("selector: {matchLabels: {a: '{{namespace}}!'}}"), "namespacedItems[0].selector.matchLabels"},
		{"name that is a path", source("name: a/b"), "namespacedItems[0].name"},
		{"longest name", source("name: " + strings.Repeat("a", 253)), ""},
		{"overlong name", source("name: " + strings.Repeat("a", 254)), "namespacedItems[0].name"},
		{"built-in index", "context: {resources: [{kind: A, index: tenant}, {kind: A, index: namespace}, {kind: A, index: replications}, {kind: A, index: own}]}",
			"context.resources[0].index context.resources[1].index context.resources[2].index"},
		{"reshaped", source("as: {name: ca, kind: ConfigMap, keys: {tls.crt: ca.crt}}"), ""},
		{"ConfigMap to Secret", "namespacedItems: [{kind: ConfigMap, as: {kind: Secret}}]", ""},
		{"whole Secret to ConfigMap", source("as: {kind: ConfigMap}"), "namespacedItems[0].as.keys"},
		{"Secret to another kind", source("as: {kind: Role}"), "namespacedItems[0].as.kind"},
		{"reshaping a kind without keys", "namespacedItems: [{kind: Service, as: {kind: Secret, keys: {a: b}}}]", "namespacedItems[0].as.kind namespacedItems[0].as.keys"},
		{"two keys to one", source("as: {keys: {a: c, b: c}}"), "namespacedItems[0].as.keys[b]"},
		{"bad key", source("as: {keys: {a: 'b/c'}}"), "namespacedItems[0].as.keys[a]"},
		{"tag in the new name", source("as: {name: '{{namespace}}'}"), "namespacedItems[0].as.name"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			spec := "resources: [{}, {" + tt.block + "}]"
			wantPaths(t, TenantResource(object[v1beta2.TenantResource](t, spec)), "spec.resources[1].", tt.want)
			wantPaths(t, GlobalTenantResource(object[v1beta2.GlobalTenantResource](t, spec)), "spec.resources[1].", tt.want)
		})
	}
}

func TestReplicationSpec(t *testing.T) {
	tests := []struct{ name, spec, want string }{
		{"no resources", "", "resources"},
		{"too many blocks", "scope: AnyNamespace, resources: [" + strings.Repeat("{},", 257) + "]", "resources"},
		{"resync turned off", "resources: [], resyncPeriod: 0s", ""},
		{"negative resync", "resources: [], resyncPeriod: -1s", "resyncPeriod"},
		{"malformed resync", "resources: [], resyncPeriod: 1d", "resyncPeriod"},
		{"dependencies", "resources: [], dependsOn: [{name: other}, {name: self}, {}]", "dependsOn[1].name dependsOn[2].name"},
		{"empty account", "resources: [], serviceAccount: {}", "serviceAccount.name serviceAccount.namespace"},
		{"unknown scope", "resources: [], scope: Cluster", "scope"},
		{"bad tenant selector", "resources: [], tenantSelector: {matchExpressions: [{key: a, operator: In}]}", "tenantSelector.matchExpressions[0].values"},
		{"any namespace needs a selector", "scope: AnyNamespace, resources: [{namespaceSelector: {}}, {}]", "resources[1].namespaceSelector"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			wantPaths(t, GlobalTenantResource(object[v1beta2.GlobalTenantResource](t, tt.spec)), "spec.", tt.want)
		})
	}
	wantPaths(t, TenantResource(object[v1beta2.TenantResource](t, "resources: [], serviceAccount: {}")), "spec.", "serviceAccount.name")
}

func TestErrorsAreBoundedAndQuoteNoContent(t *testing.T) {
	errs := TenantResource(object[v1beta2.TenantResource](t,
		"resources: [{generators: [{template: 'hunter2 {{ end }}'}]}, {rawItems: ["+strings.Repeat("hunter2,", 500)+"]}]"))
	if message := errs.ToAggregate().Error(); len(errs) != maxErrors || strings.Contains(message, "hunter2") {
		t.Errorf("got %d errors: %s", len(errs), message)
	}
}

func TestTenant(t *testing.T) {
	tenant := object[v1beta2.Tenant](t, `
		owners: [{kind: Team, name: a}, {kind: User}, {kind: ServiceAccount, name: ci}, {kind: Group, name: a, clusterRoles: ['']},
		         {kind: ServiceAccount, name: 'system:serviceaccount:ci:bot'}],
		additionalRoleBindings: [{subjects: [{}]}]`)
	tenant.Name = "not.a.label"
	wantPaths(t, Tenant(tenant), "spec.", "metadata.name owners[0].kind owners[1].name owners[2].name owners[3].clusterRoles[0] "+
		"additionalRoleBindings[0].clusterRoleName additionalRoleBindings[0].subjects[0].kind additionalRoleBindings[0].subjects[0].name")
}

func TestWarnings(t *testing.T) {
	global := func(spec string) []string {
		return GlobalTenantResourceWarnings(object[v1beta2.GlobalTenantResource](t, spec))
	}
	const copies = "resources: [{namespaceSelector: {}, namespacedItems: [{kind: Secret, name: a}]}]"
	tests := map[string]struct{ got, want []string }{
		"scope None": {global("scope: None, " + copies), []string{
			"spec.resources[0].namespaceSelector: ignored under scope None", "spec.resources[0].namespacedItems: ignored under scope None"}},
		"named source without a namespace": {global(copies), []string{
			"spec.resources[0].namespacedItems[0].namespace: a named source cannot be read without its namespace"}},
		"label with a tag": {global("resources: [{additionalMetadata: {labels: {a: '{{namespace}}'}}}]"), nil},
		"invalid label": {TenantResourceWarnings(object[v1beta2.TenantResource](t, "resources: [{additionalMetadata: {labels: {a: 'b c'}}}]")), []string{
			`spec.resources[0].additionalMetadata.labels: label "a" is not valid, so the block's objects will be refused`}},
		"plain Tenant": {TenantWarnings(object[v1beta2.Tenant](t, "owners: [{kind: User, name: a}], data: {a: b}")), nil},
		"control characters in a field name": {TenantWarnings(object[v1beta2.Tenant](t, `"a\e[2J": 1`)), []string{
			`these fields are unknown, and have no effect: spec.a\x1b[2J`}},
	}
	for name, tt := range tests {
		if diff := cmp.Diff(tt.want, tt.got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
