package e2e

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// noteBlock puts the ConfigMap "note" into each namespace.
const noteBlock = `{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {of: "{{tenant.name}}"}}]}`

func noteIn(suffix string) ref { return refTo("ConfigMap", "${id}-"+suffix, "note") }

// generatorBlock is a block with one generator, for which a missing key is an error.
func generatorBlock(template string) string {
	return fmt.Sprintf(`{generators: [{missingKey: error, template: %q}]}`, template)
}

// hourlyGlobalManifest selects the test's Tenants, and resyncs too seldom to hide a lost trigger.
func hourlyGlobalManifest(name, fields string) string {
	return fmt.Sprintf(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: %q}
spec: {resyncPeriod: 1h, tenantSelector: {matchLabels: {test: "${id}"}}, %s}
`, name, fields)
}

func hourlyLocalManifest(namespace, name, fields string) string {
	return fmt.Sprintf(`
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {namespace: "${id}-%s", name: %q}
spec: {resyncPeriod: 1h, %s}
`, namespace, name, fields)
}

func (f *fixture) hourlyGlobal(fields string) ref {
	f.t.Helper()
	return f.Apply(hourlyGlobalManifest("${id}", fields))
}

func (f *fixture) hourlyLocal(namespace, fields string) ref {
	f.t.Helper()
	return f.Apply(hourlyLocalManifest(namespace, "local", fields))
}

// relabelNamespace sets a label to a YAML value. Null removes it.
func (f *fixture) relabelNamespace(suffix, key, value string) {
	f.t.Helper()
	f.Patch(refTo("Namespace", "", "${id}-"+suffix), fmt.Sprintf(`{metadata: {labels: {%q: %s}}}`, key, value))
}

// waitPlaces waits until a parent's items are exactly these, each "tenant namespace/name" without the test's ID.
func (f *fixture) waitPlaces(parent ref, want ...string) object {
	f.t.Helper()
	return f.WaitFor(parent, func(o object) error {
		var got []string
		for _, it := range o.Items() {
			got = append(got, strings.ReplaceAll(it.Tenant+" "+it.Namespace+"/"+it.Name, f.ID+"-", ""))
		}
		return differs("items", got, want)
	})
}

func TestTenantKeepsItsNameLabelAndUnknownFields(t *testing.T) {
	f := parallel(t)
	const manifest = `
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata: {name: "${name}", labels: {test: "${id}", kubernetes.io/metadata.name: other}}
spec:
  owners:
    - {kind: User, name: zoe, clusterRoles: [view]}
    - {kind: Group, name: ops}
    - {kind: User, name: zoe, clusterRoles: [edit, view]}
  nodePool: {pool: blue}
`
	f.Refused(f.TryApply(manifest, "name", "${id}.dotted"), apierrors.IsInvalid, "metadata.name")
	tenant := f.Apply(manifest, "name", "${id}")
	f.Contains(strings.Join(f.Warnings(), "\n"), "nodePool")

	o := f.WaitReady(tenant)
	f.Equal("name label", o.GetLabels()["kubernetes.io/metadata.name"], f.ID)
	f.Equal("state", o.Text("status", "state"), "Active")
	f.Equal("owners", o.Text("status", "owners"),
		"[map[clusterRoles:[admin capsule-namespace-deleter] kind:Group name:ops] map[clusterRoles:[edit view] kind:User name:zoe]]")

	f.Namespace("a", tenantLabel+"=${id}")
	f.hourlyGlobal(`resources: [` + generatorBlock(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {pool: "{{ $.tenant.spec.nodePool.pool }}"}}`) + `]`)
	f.WaitText(noteIn("a"), "blue", "data", "pool")

	f.Patch(tenant, `{spec: {preventDeletion: true}}`)
	f.Refused(f.TryDelete(tenant), apierrors.IsForbidden, "preventDeletion")
	f.Patch(tenant, `{spec: {preventDeletion: false}}`)
}

func TestNamespaceMovesBetweenTenants(t *testing.T) {
	f := parallel(t)
	red, blue := f.Tenant("red", "a", "b"), f.Tenant("blue")
	f.WaitText(red, "[${id}-a ${id}-b]", "status", "namespaces")
	parent := f.hourlyGlobal(`resources: [` + noteBlock + `]`)
	f.waitPlaces(parent, "red a/note", "red b/note")
	uid := f.Get(noteIn("b")).GetUID()

	f.relabelNamespace("b", tenantLabel, blue.Name)
	f.WaitText(red, "[${id}-a]", "status", "namespaces")
	f.WaitText(blue, "[${id}-b]", "status", "namespaces")
	f.waitPlaces(parent, "blue b/note", "red a/note")
	f.Equal("UID of the copy", f.WaitText(noteIn("b"), blue.Name, "data", "of").GetUID(), uid)

	f.relabelNamespace("b", tenantLabel, "${id}-late")
	f.WaitGone(noteIn("b"))
	f.WaitText(blue, "", "status", "namespaces")
	late := f.Tenant("late")
	f.WaitText(late, "1", "status", "size")
	f.WaitText(noteIn("b"), late.Name, "data", "of")
}

func TestTerminatingTenantLosesItsTargetsAndKeepsItsNamespaces(t *testing.T) {
	f := parallel(t)
	tenant := f.Tenant("red", "a")
	parent := f.hourlyGlobal(`resources: [` + noteBlock + `]`)
	f.Equal("selected", f.WaitReady(parent).Text("status", "selectedTenants"), "["+tenant.Name+"]")

	f.Patch(tenant, `{metadata: {finalizers: [e2e.tenure.dev/hold]}}`)
	f.Delete(tenant)
	f.WaitText(tenant, "Terminating", "status", "state")
	f.WaitText(parent, "", "status", "selectedTenants")
	// The copy stays for the grace, which a shorter resyncPeriod ends.
	f.Get(noteIn("a"))
	f.Patch(parent, `{spec: {resyncPeriod: 1s}}`)
	f.WaitGone(noteIn("a"))

	f.Patch(tenant, `{metadata: {finalizers: null}}`)
	f.WaitGone(tenant)
	f.Equal("phase", f.Get(refTo("Namespace", "", "${id}-a")).Text("status", "phase"), "Active")
}

func TestCordonedTenantAndNamespaceKeepTheirItems(t *testing.T) {
	f := parallel(t)
	const cordonLabel = "projectcapsule.dev/cordoned"
	red := f.Tenant("red", "a")
	f.Tenant("blue", "b", "c")
	parent := f.hourlyGlobal(`resources: [` + noteBlock + `]`)
	f.waitPlaces(parent, "blue b/note", "blue c/note", "red a/note")

	f.relabelNamespace("b", cordonLabel, `"true"`)
	f.Patch(red, `{spec: {cordoned: true}}`)
	f.Equal("state", f.WaitCondition(red, "Cordoned", metav1.ConditionTrue, "is cordoned").Text("status", "state"), "Cordoned")
	// Namespaces are seen in order, so once this one has its copy the label is known.
	f.Namespace("d", tenantLabel+"=${id}-blue")
	f.WaitFor(noteIn("d"))

	rename := func(name string) {
		f.Patch(parent, `[{op: replace, path: /spec/resources/0/rawItems/0/metadata/name, value: `+name+`}]`)
		f.WaitReady(parent)
	}
	rename("memo")
	f.waitPlaces(parent, "blue b/note", "blue c/memo", "blue d/memo", "red a/note")
	for _, suffix := range []string{"a", "b"} {
		f.Get(noteIn(suffix))
		f.Must(f.Absent(refTo("ConfigMap", "${id}-"+suffix, "memo")))
	}

	f.Patch(red, `{spec: {cordoned: false}}`)
	f.waitPlaces(parent, "blue b/note", "blue c/memo", "blue d/memo", "red a/memo")
	f.relabelNamespace("b", cordonLabel, "null")
	f.waitPlaces(parent, "blue b/memo", "blue c/memo", "blue d/memo", "red a/memo")

	f.Patch(red, `{spec: {cordoned: true}}`)
	f.WaitText(red, "Cordoned", "status", "state")
	f.Delete(parent)
	f.WaitGone(parent)
	f.Must(f.Absent(refTo("ConfigMap", "${id}-a", "memo")))
}
