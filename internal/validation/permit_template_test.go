package validation

import (
	"strings"
	"testing"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

func TestPermitTemplateSpec(t *testing.T) {
	const group = "resources: [{template: x}], "
	tests := []struct{ name, spec, want string }{
		{"least", group, ""},
		{"no groups", "resources: []", "resources"},
		{"empty groups", "resources: [{}, {targets: [], template: x}, {template: ' '}]", "resources[0] resources[1].targets resources[2].template"},
		{"too many groups are not compiled", "resources: [" + strings.Repeat("{template: '{{'},", 257) + "]", "resources"},
		{"target that is no object", "resources: [{targets: [3]}]", "resources[0].targets[0]"},
		{"target without a name", "resources: [{targets: [{apiVersion: v1, kind: '{{ .kind }}'}]}]", "resources[0].targets[0].metadata.name"},
		{"policy and template", "resources: [{policy: {creation: Take, condition: '1'}, template: '{{'}]",
			"resources[0].policy.creation resources[0].policy.condition resources[0].template"},
		{"overlong condition", "resources: [{template: x, policy: {condition: 'true" + strings.Repeat(" ", 4093) + "'}}]", "resources[0].policy.condition"},
		{"schema that is no object", group + "paramSchema: true", "paramSchema"},
		{"wildcards", group + "context: {resources: [{kind: '*'}, {apiVersion: apps, kind: A}, {apiVersion: a.io/*, kind: A}, {apiVersion: '*', kind: A}]}", ""},
		{"partial wildcards", group + "context: {resources: [{apiVersion: 'ap*', kind: 'A*'}, {apiVersion: a/b/c}]}",
			"context.resources[0].apiVersion context.resources[0].kind context.resources[1].apiVersion context.resources[1].kind"},
		{"tag in a selector", group + "context: {resources: [{kind: A, selector: {matchLabels: {a: '{{ .a }}'}}}]}", ""},
		{"bad selector", group + "context: {resources: [{kind: A, selector: {matchLabels: {a: 'b c'}}}]}", "context.resources[0].selector.matchLabels"},
		{"durations", group + "defaultDuration: 60m, maxDuration: 1h, keepFor: 1w2d, approvals: {timeout: 0s}", ""},
		{"default without a limit", group + "defaultDuration: 1h, maxDuration: 0s", ""},
		{"default above the limit", group + "defaultDuration: 61m, maxDuration: 1h", "defaultDuration"},
		{"bad durations", group + "defaultDuration: -1s, maxDuration: 1d, keepFor: 5ms, approvals: {timeout: -1h}", "defaultDuration maxDuration keepFor approvals.timeout"},
		{"bad approvers", group + "approvals: {approvers: [{kind: System, name: a}, {kind: User}]}", "approvals.approvers[0].kind approvals.approvers[1].name"},
		{"empty condition", group + "approvals: {conditions: ['']}", "approvals.conditions[0]"},
		{"too many conditions", group + "approvals: {conditions: [" + strings.Repeat("'',", 65) + "]}", "approvals.conditions"},
		{"least counts", group + "maxOpenPerUser: 1, approvals: {auto: true, required: 1}", ""},
		{"zero counts", group + "maxOpenPerUser: 0, approvals: {required: 0}", "approvals.required maxOpenPerUser"},
		{"quorum under auto", group + "approvals: {auto: true, required: 2}", "approvals.required"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			local := object[addons.ResourcePermitTemplate](t, "impersonation: {name: a}, "+test.spec)
			wantPaths(t, ResourcePermitTemplate(local), "spec.", test.want)
			global := object[addons.GlobalResourcePermitTemplate](t, "impersonation: {name: a, namespace: b}, "+test.spec)
			wantPaths(t, GlobalResourcePermitTemplate(global), "spec.", test.want)
		})
	}
}

func TestPermitTemplateAccountAndSelectors(t *testing.T) {
	wantPaths(t, ResourcePermitTemplate(object[addons.ResourcePermitTemplate](t, "resources: [{template: x}]")), "spec.", "impersonation.name")
	global := object[addons.GlobalResourcePermitTemplate](t, "resources: [{template: x}], impersonation: {name: a.b}, namespaceSelectors: [{}, {matchLabels: {a: '{{ .a }}'}}]")
	wantPaths(t, GlobalResourcePermitTemplate(global), "spec.", "impersonation.name impersonation.namespace namespaceSelectors[1].matchLabels")
}

func TestPermitTemplateWarnings(t *testing.T) {
	for approvals, want := range map[string]string{
		"required: 2": "",
		"required: 2, approvers: [{kind: Group, name: a}]": "",
		"required: 2, approvers: [{kind: User, name: a}]":  "spec.approvals.required",
		"auto: true, approvers: [{kind: User, name: a}]":   "spec.approvals.approvers",
		"approvers: [{kind: ServiceAccount, name: a}]":     "spec.approvals.approvers[0].name",
	} {
		warnings := PermitTemplateWarnings(&object[addons.ResourcePermitTemplate](t, "approvals: {"+approvals+"}").Spec.TemplateSpec)
		if got, _, _ := strings.Cut(strings.Join(warnings, ""), ":"); got != want {
			t.Errorf("%s gives %q, want a warning at %q", approvals, warnings, want)
		}
	}
}
