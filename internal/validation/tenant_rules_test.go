package validation

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

var ruleCases = []struct{ spec, invalidAt string }{
	{"nodeSelector: {pool: a}", ""},
	{"nodeSelector: {}", ""},
	{"nodeSelector: 5", "nodeSelector"},
	{"nodeSelector: {pool: 'a b'}", "nodeSelector"},
	{"containerRegistries: {allowed: [], allowedRegex: '', permitted: [a]}", ""},
	{"containerRegistries: {allowed: docker.io}", "containerRegistries.allowed"},
	{"containerRegistries: {allowed: ['a.io, b.io']}", "containerRegistries.allowed[0]"},
	{"containerRegistries: {allowedRegex: '('}", "containerRegistries.allowedRegex"},
	{"imagePullPolicies: [always]", "imagePullPolicies[0]"},
	{"storageClasses: {matchExpressions: [{key: a, operator: Near}], default: 'A'}", "storageClasses.matchExpressions[0].operator storageClasses.default"},
	{"resourceQuotas: {items: [{hard: {pods: 2, cpu: 1000m}}]}", ""},
	{"resourceQuotas: {scope: Cluster, items: [{hard: {pods: -1}}, {hard: {cpu: much}}]}", "resourceQuotas.scope resourceQuotas.items[0].hard[pods] resourceQuotas.items[1]"},
	{"limitRanges: {items: [{limits: [{type: pod}]}, null]}", "limitRanges.items[0].limits[0].type limitRanges.items[1]"},
	{"networkPolicies: {items: [{podSelector: {}, egress: [], policyTypes: [Egress]}]}", ""},
	{"networkPolicies: [{podSelector: {}}]", "networkPolicies"},
	{"serviceOptions: {allowedServices: {nodePort: 'no'}}", "serviceOptions.allowedServices.nodePort"},
	{"serviceOptions: {externalIPs: {allowed: [192.0.2.1, 192.0.2.0/33]}}", "serviceOptions.externalIPs.allowed[1]"},
	{"ingressOptions: {allowWildcardHostnames: false, hostnameCollisionScope: All}", "ingressOptions.hostnameCollisionScope"},
	{"namespaceOptions: {managedMetadataOnly: false, additionalMetadata: {labels: {}}}", ""},
	{"namespaceOptions: {requiredMetadata: {labels: {team: '['}}}", "namespaceOptions.requiredMetadata.labels[team]"},
	{"owners: [{kind: User, name: a, clusterRoles: [], labels: [a]}]", "owners[0].labels"},
}

func TestInvalidRulesAreFound(t *testing.T) {
	for _, c := range ruleCases {
		t.Run(c.spec, func(t *testing.T) {
			_, findings := ReadTenant(object[v1beta2.Tenant](t, c.spec))
			wantPaths(t, findings.Invalid, "spec.", c.invalidAt)
		})
	}
}

func TestRulesAreKeptAsTheyWereWritten(t *testing.T) {
	for _, c := range ruleCases {
		var want, got map[string]any
		stored, err := json.Marshal(object[v1beta2.Tenant](t, c.spec).Spec)
		if err != nil || json.Unmarshal(stored, &got) != nil || yaml.Unmarshal([]byte("{cordoned: false, preventDeletion: false, "+c.spec+"}"), &want) != nil {
			t.Fatalf("%s: cannot be encoded: %v", c.spec, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", c.spec, diff)
		}
	}
}

func TestOneBadRuleLeavesTheOthersInForce(t *testing.T) {
	stored := object[v1beta2.Tenant](t, "nodeSelector: {pool: 'a b'}, imagePullPolicies: [Always], containerRegistries: {allowed: [a.io], regex: b}")
	read, _ := ReadTenant(stored)
	if s := read.Spec; s.NodeSelector != nil || len(s.ImagePullPolicies) != 1 || s.ContainerRegistries == nil || s.ContainerRegistries.Allowed[0] != "a.io" {
		t.Errorf("the rules in force are %+v", s)
	}
	if stored.Spec.NodeSelector == nil || stored.Spec.ContainerRegistries != nil {
		t.Errorf("reading changed the stored Tenant to %+v", stored.Spec)
	}
}

func TestOnlyNewFaultsRefuseAnUpdate(t *testing.T) {
	old := object[v1beta2.Tenant](t, "nodeSelector: 5, imagePullPolicies: [always]")
	for spec, want := range map[string]string{
		"nodeSelector: 5, imagePullPolicies: [always], cordoned: true": "",
		"nodeSelector: 5, imagePullPolicies: [never]":                  "imagePullPolicies[0]",
		"nodeSelector: {a: b}, limitRanges: 1":                         "limitRanges",
	} {
		wantPaths(t, NewlyInvalid(ReadTenant, object[v1beta2.Tenant](t, spec), old), "spec.", want)
	}
}

func TestIgnoredAndUnknownFieldsAreToldApart(t *testing.T) {
	tenant := object[v1beta2.Tenant](t, `rules: [{}], rule: 1, zebra: 1, data: {anything: 1},
		permissions: {matchOwner: [], allowOwnerPromotion: false}, storageClasses: {Allowed: [a]},
		owners: [{kind: User, name: a, proxySettings: [{}]}], networkPolicies: {items: [{ingres: []}]}`)
	tenant.Annotations = map[string]string{"quota.resources.capsule.clastix.io/casks.example.org_v1": "2", "other": "3"}
	want := []string{
		"these fields are stored, but not enforced: metadata.annotations[quota.resources.capsule.clastix.io/casks.example.org_v1], spec.owners[0].proxySettings, spec.rules",
		"these fields are unknown, and have no effect: " + strings.Join([]string{
			"spec.permissions.matchOwner (did you mean matchOwners?)",
			"spec.rule (did you mean rules?)", "spec.storageClasses.Allowed (did you mean allowed?)", "spec.zebra",
		}, ", "),
		"these fields are unknown, so the cluster may refuse their whole items: spec.networkPolicies.items[0].ingres (did you mean ingress?)",
	}
	if diff := cmp.Diff(want, TenantWarnings(tenant)); diff != "" {
		t.Error(diff)
	}
}

func TestARegistryWithAPathGetsAWarning(t *testing.T) {
	got := TenantWarnings(object[v1beta2.Tenant](t, "containerRegistries: {allowed: ['a.io:5000', b.io/team, 'https://c.io']}"))
	if len(got) != 1 || !strings.HasSuffix(got[0], "allow no image: b.io/team, https://c.io") {
		t.Errorf("got the warnings %q", got)
	}
}

func TestHalfADefaultAccountIsInvalid(t *testing.T) {
	_, findings := ReadConfiguration(object[v1beta2.CapsuleConfiguration](t, "impersonation: {globalDefaultServiceAccount: a}"))
	wantPaths(t, findings.Invalid, "spec.impersonation.", "globalDefaultServiceAccountNamespace")
}
