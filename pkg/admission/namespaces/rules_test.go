package namespaces

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	asOwner     = "alice " + users
	robot       = "system:serviceaccount:x:robot"
	podSecurity = "pod-security.kubernetes.io/enforce"
	pool        = "@scheduler.alpha.kubernetes.io/node-selector"
)

func newRuledCluster(t *testing.T) *cluster {
	ruled := func(name, spec string) *capsule.Tenant {
		made := tenant(name, "alice")
		must(t, yaml.Unmarshal([]byte("owners: [{kind: User, name: alice}]\n"+spec), &made.Spec))
		return made
	}
	configuration := persona.DefaultConfiguration()
	configuration.Spec.Administrators = []capsule.Subject{{Kind: capsule.OwnerUser, Name: "root"}}
	return newCluster(t, configuration, tenant("plain", "alice"), ruled("a", `
nodeSelector: {pool: a}
namespaceOptions:
  additionalMetadata: {labels: {`+podSecurity+`: restricted, home: "{{ tenant.name }}-{{ namespace }}"}}
  requiredMetadata: {labels: {env: "^(dev|prod)$"}}
  forbiddenLabels: {denied: [trusted, vip], deniedRegex: "security|capsule"}
  forbiddenAnnotations: {deniedRegex: "^corp/"}`), ruled("closed", `
namespaceOptions: {managedMetadataOnly: true, requiredMetadata: {annotations: {payer: "^a=b$|\n"}}}`))
}

// edited takes "key=value" to set a label and "key-" to remove one. A key that starts with @ is an annotation.
func edited(namespace *corev1.Namespace, edits string) *corev1.Namespace {
	namespace = namespace.DeepCopy()
	for edit := range strings.FieldsSeq(edits) {
		into, set := namespace.Labels, metav1.SetMetaDataLabel
		if rest, ok := strings.CutPrefix(edit, "@"); ok {
			edit, into, set = rest, namespace.Annotations, metav1.SetMetaDataAnnotation
		}
		if key, value, ok := strings.Cut(edit, "="); ok {
			set(&namespace.ObjectMeta, key, value)
		} else {
			delete(into, strings.TrimSuffix(edit, "-"))
		}
	}
	return namespace
}

func (c *cluster) mustWrite(who string, before, sent *corev1.Namespace) *corev1.Namespace {
	c.Helper()
	stored, refusal := c.write(who, before, sent)
	if refusal != "" {
		c.Fatal(refusal)
	}
	return stored
}

func (c *cluster) expect(what string, got, want any) {
	c.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (c *cluster) expectVerdict(what, got, want string) {
	c.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		c.Errorf("%s: want the refusal %q, got %q", what, want, got)
	}
}

func TestRulesForNewNamespaces(t *testing.T) {
	c := newRuledCluster(t)
	for _, test := range []struct{ name, who, tenant, namespace, edits, refusal string }{
		{"keeps the rules", asOwner, "a", "x", "env=dev colour=red", ""},
		{"lacks a required label", asOwner, "a", "x", "", "the Tenant a requires the label env (requiredMetadata): give it a value that matches '^(dev|prod)$'"},
		{"administrator lacks it too", "root", "a", "x", "env=other", "requiredMetadata"},
		{"forbidden label", asOwner, "a", "x", "env=dev vip=yes", "vip (forbiddenLabels): use keys that are not among trusted, vip and do not match 'security|capsule'"},
		{"forbidden annotation", asOwner, "a", "x", "env=dev @corp/x=y", "corp/x (forbiddenAnnotations): use keys that do not match '^corp/'"},
		{"administrator sets a forbidden label", "root", "a", "x", "env=dev vip=yes", ""},
		{"stranger learns no rule", "bob " + users, "a", "x", "", "not an owner"},
		{"name is too long for a label", asOwner, "a", strings.Repeat("x", 63), "env=dev", "additionalMetadata.labels[home]"},
		{"only required and Kubernetes' keys", asOwner, "closed", "x", "@payer=a=b kubernetes.io/metadata.name=x @" + corev1.LastAppliedConfigAnnotation + "={}", ""},
		{"unmanaged label", asOwner, "closed", "x", "@payer=a=b " + podSecurity + "=privileged", "allows only the labels that it gives or requires (managedMetadataOnly)"},
		{"wrong required annotation", asOwner, "closed", "x", "@payer=a", "requires the annotation payer"},
		{"mark outside a Tenant", "steward", "", "x", "rules.tenure.dev/pods=true", "only Tenure may set or remove the label rules.tenure.dev/pods"},
	} {
		_, refusal := c.write(test.who, nil, edited(member(test.namespace, test.tenant), test.edits))
		c.expectVerdict(test.name, refusal, test.refusal)
	}
}

func TestRulesForUpdates(t *testing.T) {
	c := newRuledCluster(t)
	ruled := c.mustWrite("root", nil, edited(member("x", "a"), "env=dev trusted=no"))
	closed := c.mustWrite("root", nil, edited(member("x", "closed"), "@payer=a=b old=yes"))
	predating, mark := edited(ruled, "env-"), "@"+tenantspec.LabelMarks.Kept
	for _, test := range []struct {
		name, who            string
		before               *corev1.Namespace
		edits, refusal, down string
	}{
		{"free label", robot, ruled, "colour=red env=prod", "", ""},
		{"Pod Security level", asOwner, ruled, podSecurity + "=privileged", "the Tenant a manages the label " + podSecurity, "manages"},
		{"node selector", robot, ruled, pool + "=pool=b", "manages the annotation", "manages"},
		{"managed label, by an administrator", "root", ruled, "home=b", "manages", "manages"},
		{"removal is undone, or refused", robot, ruled, podSecurity + "-", "", "manages"},
		{"mark is changed", "steward", ruled, mark + "=home", "only Tenure", "only Tenure"},
		{"mark is removed", robot, ruled, mark + "-", "", "only Tenure"},
		{"mark is added", "root", member("x", "plain"), mark + "=home", "only Tenure", "only Tenure"},
		{"required label is removed", "steward", ruled, "env-", "requiredMetadata", "requiredMetadata"},
		{"namespace predates a requirement", asOwner, predating, "colour=red", "", ""},
		{"forbidden label, by an owner's account", robot, ruled, "trusted=yes", "forbiddenLabels", "forbiddenLabels"},
		{"forbidden label is removed", asOwner, ruled, "trusted-", "forbiddenLabels", "forbiddenLabels"},
		{"forbidden label, with a cluster-wide right", "steward", ruled, "trusted=yes", "", ""},
		{"forbidden label, by a user with that right", "steward " + users, ruled, "trusted=yes", "forbiddenLabels", "forbiddenLabels"},
		{"unmanaged label is changed", robot, closed, "old=no", "managedMetadataOnly", "managedMetadataOnly"},
		{"unmanaged label is removed", robot, closed, "old-", "", ""},
		{"replication marks a namespace", robot, closed, "projectcapsule.dev/managed-by=resources @tenure.dev/target=x", "", ""},
		{"controller", "system:kube-controller-manager " + users, closed, "new=yes", "", ""},
		{"server", "server", ruled, "home=b " + mark + "-", "", ""},
		{"move", "root", ruled, capsule.TenantLabel + "=closed", "", "failed calling webhook"},
	} {
		for down, want := range map[bool]string{false: test.refusal, true: test.down} {
			c.down = down
			_, refusal := c.write(test.who, test.before, edited(test.before, test.edits))
			c.expectVerdict(test.name, refusal, want)
		}
	}
}

func TestMetadataFollowsTheTenant(t *testing.T) {
	c := newRuledCluster(t)
	manifest := edited(member("x", "a"), "env=dev")
	stored := c.mustWrite(asOwner, nil, edited(manifest, podSecurity+"=privileged"))
	c.expect("kept", tenantspec.Kept(&stored.ObjectMeta), capsule.AdditionalMetadata{
		Labels: map[string]string{podSecurity: "restricted", "home": "a-x"}, Annotations: map[string]string{pool[1:]: "pool=a"},
	})
	c.expect("warnings", c.warnings, []string{"the Tenant a sets " + podSecurity + ", so its values replace yours"})
	c.expect("replaced by a manifest", c.mustWrite(asOwner, stored, manifest), stored)

	backup := edited(stored, "rules.tenure.dev/forged=true gone=yes @"+tenantspec.LabelMarks.Kept+"=gone,"+capsule.TenantLabel)
	c.expect("restored", c.mustWrite("steward", nil, backup), stored)
	early := edited(stored, capsule.TenantLabel+"=unknown")
	c.expect("restored before its Tenant", c.mustWrite("steward", nil, early), early)

	moved := c.mustWrite("root", stored, edited(stored, capsule.TenantLabel+"=plain"))
	c.expect("moved", []map[string]string{moved.Labels, moved.Annotations}, []map[string]string{edited(manifest, capsule.TenantLabel+"=plain").Labels, {}})
	c.expect("moved back", c.mustWrite("root", moved, manifest), stored)
	left := c.mustWrite("root", stored, edited(stored, capsule.TenantLabel+"-"))
	c.expect("level after leaving", left.Labels[podSecurity], "restricted")
	c.expect("annotations after leaving", slices.Collect(maps.Keys(left.Annotations)), []string{pool[1:]})
	c.expect("without rules", c.mustWrite(asOwner, nil, member("x", "plain")), member("x", "plain"))
}

func TestRulesThatOnlyWarn(t *testing.T) {
	c := newRuledCluster(t)
	c.gate.RulesOnlyWarn = true
	stored := c.mustWrite(asOwner, nil, member("x", "a"))
	c.expect("kept", tenantspec.Kept(&stored.ObjectMeta), capsule.AdditionalMetadata{})
	c.expectVerdict("create", strings.Join(c.warnings, ""), "requiredMetadata")
	c.mustWrite(asOwner, stored, edited(stored, podSecurity+"=privileged"))
	c.expectVerdict("update", strings.Join(c.warnings, ""), "manages the label")
}

func TestKubernetesIsNoUser(t *testing.T) {
	const listed = "system:serviceaccount:kube-system:gitops"
	configuration := persona.DefaultConfiguration()
	configuration.Spec.Users = []capsule.Subject{{Kind: capsule.OwnerGroup, Name: "system:authenticated"}, {Kind: capsule.OwnerServiceAccount, Name: listed}}
	c := newCluster(t, configuration)
	registered, namespace := c.gate.judgingWebhooks(), member("x", "a")
	for who, isUser := range map[string]bool{
		"system:apiserver": false, "system:kube-controller-manager": false, "system:kube-scheduler": false, "system:node:n system:nodes": false,
		"system:serviceaccount:kube-system:replicaset-controller": false, "system:serviceaccount:kube-system:cilium": false,
		"alice": true, listed: true, "system:node:n": true, "alice system:nodes": true, "system:serviceaccount:kube-system-x:replicaset-controller": true,
	} {
		who += " system:authenticated"
		c.expect(who+" is a user", c.gate.directory.identify(call(who, nil, nil).UserInfo).standing == user, isUser)
		c.expect(who+" is cordoned", c.judge(registered.Policy, who, namespace, namespace) != "", isUser)
		called := false
		for _, webhook := range registered.Validating {
			called = called || c.matches(webhook.MatchConditions, who, namespace, namespace)
		}
		c.expect(who+" waits for the server", called, isUser)
	}
	// The provisioner binding covers them too, and must not let them create namespaces.
	got := c.gate.handler(c.gate.judge)(t.Context(), call("system:node:n system:nodes system:authenticated", nil, member("x", "")))
	c.expect("a kubelet may create a namespace", got.Allowed, false)
}
