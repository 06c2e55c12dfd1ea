package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const soleGenerator = `
  resources:
    - generators: [{template: ${template}}]
`

// configMapTemplate is a quoted template of one ConfigMap with these lines as its data.
func configMapTemplate(name string, lines ...string) string {
	return strconv.Quote("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata:\n  " + strings.Join(lines, "\n  ") + "\n")
}

// printedObject decodes what a template printed with toJson into a ConfigMap's key.
func printedObject(f *fixture, r ref, key string) object {
	f.t.Helper()
	o := f.Get(r)
	text := o.Text("data", key)
	o.Object = nil
	f.Must(json.Unmarshal([]byte(text), &o.Object))
	return o
}

func TestFastTemplatesInEachScope(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	f.Namespace("src")
	f.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: "for-${id}-web", namespace: "${id}-src"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: chosen, namespace: "${id}-src", labels: {"${id}-shop": "${id}-web"}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: passed-over, namespace: "${id}-src", labels: {"${id}-shop": other}}}
`)
	f.WaitReady(hourlyReplication(f, `
  resources:
    - policy: {condition: "'{{namespace}}'.startsWith('{')"}
      namespacedItems:
        - {kind: ConfigMap, namespace: "${id}-src", name: "for-{{ .namespace }}", optional: false}
        - {kind: ConfigMap, namespace: "${id}-src", selector: {matchLabels: {"{{.tenant.name}}": "{{namespace}}"}}}
      rawItems:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: raw}, data: {"{{namespace}}": "{{ tenant.name }}", other: "{{ $value }} {{.namespace}} }} {{"}}
      generators: [{template: ${template}}]
`, "template", configMapTemplate("generated", `tag: '{{ "{{namespace}}" }}'`)))
	f.Equal("raw item", f.Get(refTo("ConfigMap", "${id}-web", "raw")).Data(),
		map[string]string{f.Name("web"): f.Name("shop"), "other": "{{ $value }} {{.namespace}} }} {{"})
	f.Equal("generated", f.Get(refTo("ConfigMap", "${id}-web", "generated")).Text("data", "tag"), "{{namespace}}")
	f.Equal("selected copy's labels", contentLabels(f.Get(refTo("ConfigMap", "${id}-web", "chosen"))), map[string]string{})
	f.Must(f.Absent(refTo("ConfigMap", "${id}-web", "passed-over")))

	const scoped = `
  scope: ${scope}
  resources:
    - context: {resources: [${entry}]}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: names, namespace: "${id}-src"}, data: {both: "{{tenant.name}}/{{namespace}}"}}]
      generators:
        - template: |
            {apiVersion: v1, kind: ConfigMap, metadata: {name: seen, namespace: ${id}-src},
             data: {all: "{{ $.tenant.metadata.name }} {{ hasKey $ "namespace" }} {{ len $.found }}"}}
`
	const everywhere = `{index: found, kind: ConfigMap, selector: {matchLabels: {"${id}-shop": other}}}`
	for scope, tenant := range map[string]string{"Tenant": f.Name("shop"), "None": "None"} {
		f.WaitReady(hourlyReplication(f, scoped, "scope", scope, "entry", everywhere))
		f.Equal(scope+" tags", f.Get(refTo("ConfigMap", "${id}-src", "names")).Text("data", "both"), tenant+"/")
		f.Equal(scope+" context", f.Get(refTo("ConfigMap", "${id}-src", "seen")).Text("data", "all"), tenant+" false 1")
	}
	for entry, want := range map[string]string{
		`{kind: ConfigMap, namespace: "{{namespace}}"}`:                      "expands to nothing",
		`{kind: ConfigMap, namespace: "${id}-src", name: "{{namespace}}"}`:   "expands to nothing",
		`{kind: ConfigMap, selector: {matchLabels: {"{{namespace}}": any}}}`: "selector",
		`{kind: ConfigMap, name: chosen}`:                                    "named without a namespace",
	} {
		f.WaitFailed(hourlyReplication(f, scoped, "scope", "None", "entry", entry), want)
	}
}

func TestTemplateMistakesAreRefused(t *testing.T) {
	f := parallel(t)
	for block, path := range map[string]string{
		`{generators: [{template: "{{ if }}"}]}`:                          "generators[0].template",
		`{generators: [{template: "{{ env \"HOME\" }}"}]}`:                "generators[0].template",
		`{context: {resources: [{kind: Secret, index: tenant}]}}`:         "context.resources[0].index",
		`{namespacedItems: [{kind: Secret, name: "{{ tenant.owner }}"}]}`: "namespacedItems[0].name",
	} {
		f.Refused(f.TryApply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec: {tenantSelector: {matchLabels: {test: "${id}"}}, resources: [${block}]}
`, "block", block), apierrors.IsInvalid, "spec.resources[0]."+path)
	}
}

func TestGeneratorSeesTenantNamespaceAndReplication(t *testing.T) {
	f := parallel(t)
	tenant := f.Tenant("shop", "web")
	const lastApplied = `{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}}`
	f.Patch(tenant, `{spec: {data: {quota: 10000000, huge: 9007199254740993},
  owners: [{kind: User, name: zoe, clusterRoles: [view, edit]}],
  additionalRoleBindings: [{clusterRoleName: view, subjects: [{kind: User, name: zoe}, {kind: Group, name: ops}]}]}}`)
	f.Patch(tenant, lastApplied)
	f.Patch(refTo("Namespace", "", "${id}-web"), lastApplied)
	parent := hourlyReplication(f, `
  resources:
    - generators:
        - template: '{{ $_ := set $.tenant.spec.data "quota" 1 }}{{ $_ := set $ "extra" 1 }}'
        - template: ${template}
`, "template", configMapTemplate("seen", `all: {{ toJson $ | quote }}`, `numbers: "{{ $.tenant.spec.data.quota }} {{ $.tenant.spec.data.huge }}"`))
	f.Patch(parent, lastApplied)
	f.Resync(parent)
	seen := refTo("ConfigMap", "${id}-web", "seen")
	f.WaitText(seen, "10000000 9007199254740993", "data", "numbers")

	all := printedObject(f, seen, "all")
	f.Equal("number of keys", len(all.Object), 3)
	for key, r := range map[string]ref{"tenant": tenant, "namespace": refTo("Namespace", "", "${id}-web"), "replications": parent} {
		f.Equal(key+" uid", all.Text(key, "metadata", "uid"), string(f.Get(r).GetUID()))
		f.Equal(key+" managedFields", all.Field(key, "metadata", "managedFields"), nil)
		f.Equal(key+" last-applied", all.Field(key, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"), nil)
		for _, field := range []string{"labels", "annotations", "resourceVersion"} {
			f.Equal(key+" has "+field, all.Field(key, "metadata", field) != nil, true)
		}
	}
	f.Equal("kinds", all.Text("tenant", "kind")+all.Text("namespace", "kind"), "TenantNamespace")
	f.Equal("members", all.Text("tenant", "status", "namespaces"), f.Expand("[${id}-web]"))
	f.Equal("replication's namespace", all.Field("replications", "metadata", "namespace"), nil)
	f.Equal("rbac", all.Text("tenant", "rbac"), "[map[Kind:Group Name:ops Roles:[view]] map[Kind:User Name:zoe Roles:[edit view]]]")
}

func TestGeneratorContextIsLoadedAndFollowed(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	login := f.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: "${id}-web", labels: {pick: me, projectcapsule.dev/created-by: resources}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: "${id}-web", labels: {pick: me}, annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: "${id}-web"}, stringData: {user: first}}
`)
	f.WaitReady(hourlyReplication(f, `
  resources:
    - context:
        resources:
          - {kind: ConfigMap, selector: {matchLabels: {pick: me}}}
          - {index: shared, kind: ConfigMap, name: a}
          - {index: shared, kind: Secret, name: login, selector: {matchLabels: {is: ignored}}}
          - {index: shared, kind: Secret, name: absent}
          - {index: late, kind: Secret, name: late}
          - {index: home, kind: Namespace, name: "{{namespace}}", namespace: ignored}
      generators: [{template: ${template}}]
`, "template", configMapTemplate("seen", `all: {{ toJson $ | quote }}`, `late: "{{ hasKey $ "late" }}"`, `user: {{ (first $.shared).data.user }}`)))
	seen := refTo("ConfigMap", "${id}-web", "seen")
	all := printedObject(f, seen, "all")
	f.Equal("order", all.Text("0", "0", "metadata", "name")+all.Text("0", "1", "metadata", "name"), "ab")
	f.Equal("labels", all.Text("0", "0", "metadata", "labels"), "map[pick:me]")
	f.Equal("last-applied", all.Field("0", "0", "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"), nil)
	f.Equal("cluster-scoped entry", all.Text("home", "0", "metadata", "name"), f.Name("web"))
	f.Equal("status", all.Field("home", "0", "status"), nil)
	for _, field := range []string{"uid", "resourceVersion", "managedFields"} {
		f.Equal(field, all.Field("home", "0", "metadata", field), nil)
	}
	f.Equal("user", f.Get(seen).Text("data", "user"), inBase64("first"))
	f.Equal("empty entry has a key", f.Get(seen).Text("data", "late"), "false")

	f.Patch(login, `{stringData: {user: second}}`)
	f.WaitText(seen, inBase64("second"), "data", "user")
	f.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: late, namespace: "${id}-web"}}`)
	f.WaitText(seen, "true", "data", "late")
}

func TestGeneratorMissingKeyFailsOnlyItsTenant(t *testing.T) {
	f := parallel(t)
	rich, poor := f.Tenant("rich", "a"), f.Tenant("poor", "b")
	f.Patch(rich, `{spec: {data: {plan: {tier: gold}}}}`)
	apply := func(mode string) ref {
		return hourlyReplication(f, `
  resources:
    - generators: [{missingKey: ${mode}, template: ${template}}]
`, "mode", mode, "template", configMapTemplate("card", "mode: "+mode, `tier: "{{ $.tenant.spec.data.plan.tier }}"`))
	}
	card := refTo("ConfigMap", "${id}-b", "card")
	f.WaitReady(apply("zero"))
	f.Equal("zero", f.Get(card).Data(), map[string]string{"mode": "zero", "tier": ""})
	f.WaitReady(apply("invalid"))
	f.Equal("invalid", f.Get(card).Text("data", "tier"), "<no value>")

	parent := apply("error")
	f.WaitFailed(parent, poor.Name, "error running generator: ", "template:6:", "data")
	f.WaitText(refTo("ConfigMap", "${id}-a", "card"), "error", "data", "mode")
	f.Equal("mode in the failed iteration", f.Get(card).Text("data", "mode"), "invalid")
	f.Patch(poor, `{spec: {data: {plan: {tier: tin}}}}`)
	f.WaitText(card, "tin", "data", "tier")
	f.WaitReady(parent)
}

func TestGeneratorOutputAsPeopleWriteIt(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	const clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\ndata:\n  a: Grüße 日本\n  b: Grüße 日本\n  c: |\n    one\n    two\n"
	const asJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "NAME"}, "data": {"a": "Grüße 日本", "b": "Gr\u00fc\u00dfe 日本", "c": "one\ntwo\n"} }`
	forms := map[string]string{
		"clean":    clean,
		"crlf":     strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n"),
		"bom":      "\ufeff" + clean,
		"comments": "# first\n---\n---\n" + clean + "---\n# last\n",
		"json":     asJSON,
		"list":     `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
		"anchors":  strings.NewReplacer("a: Grüße", "a: &text Grüße", "b: Grüße 日本", "b: *text").Replace(clean),
	}
	const pod = "{apiVersion: v1, kind: PodTemplate, metadata: {name: large}, template: {spec: {terminationGracePeriodSeconds: 9007199254740993, containers: [{name: main, image: none}]} } }"
	generators := "{template: " + strconv.Quote(pod) + "}"
	for name, text := range forms {
		generators += ", {template: " + strconv.Quote(strings.ReplaceAll(text, "NAME", name)) + "}"
	}
	f.WaitReady(hourlyReplication(f, "\n  resources: [{generators: ["+generators+"]}]"))
	for name := range forms {
		f.Equal(name, f.Get(refTo("ConfigMap", "${id}-web", name)).Data(), map[string]string{"a": "Grüße 日本", "b": "Grüße 日本", "c": "one\ntwo\n"})
	}
	f.Equal("large integer", f.Get(refTo("PodTemplate", "${id}-web", "large")).Text("template", "spec", "terminationGracePeriodSeconds"), "9007199254740993")

	made := refTo("ConfigMap", "${id}-web", "clean")
	for _, broken := range []string{"a: [", "{apiVersion: v1, kind: ConfigMap}", `{{ range until 9000 }}{{ repeat 1000 "x" }}{{ end }}`} {
		f.WaitFailed(hourlyReplication(f, soleGenerator, "template", strconv.Quote(broken)), "error running generator: ")
		f.Get(made)
	}
	f.WaitReady(hourlyReplication(f, soleGenerator, "template", `"{{/* nothing */}}"`))
	f.Must(f.Absent(made))
}

func TestGeneratorSlipShowsNoSecret(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	password := "pw" + strings.ToUpper(f.ID)
	f.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: "${id}-web"}, stringData: {password: "${pw}!", file: "x\n${pw}2: y"}}`, "pw", password)
	const head = "{{ $data := (first $.login).data }}{{ $pw := b64dec $data.password }}\napiVersion: v1\nkind: Secret\nmetadata: {name: made}\n"
	var parent ref
	for _, slip := range []string{
		"stringData:\n  a: b: {{ $pw }}",
		"stringData:\n\ta: {{ $pw }}",
		"stringData:\n  a: *{{ $pw }}",
		"stringData:\n  a: !!int {{ $pw }}",
		"stringData: {{ $pw }}",
		"stringData:\n  a: [{{ $pw }}]",
		"stringData:\n  {{ $pw }}: a",
		"stringData:\npassword: {{ $pw }}",
		"stringData:\n  a: {{ b64dec $data.file }}",
		"data:\n  a: {{ $pw }}",
		"immutable: {{ $pw }}",
		"{{ mustFromJson $pw }}",
	} {
		parent = hourlyReplication(f, `
  resources:
    - context: {resources: [{index: login, kind: Secret, name: login}]}
      generators: [{template: ${template}}]
`, "template", strconv.Quote(head+slip))
		if status := f.WaitFailed(parent).Text("status"); strings.Contains(status, password) {
			t.Errorf("after %q, status shows the password: %s", slip, status)
		}
	}
	f.WaitEvent(parent, "Failed", "error running generator: ")
	for place, text := range map[string]string{"events": fmt.Sprint(f.Events(parent)), "log": f.ServerLog()} {
		f.Equal("password in "+place, strings.Contains(text, password) || strings.Contains(text, inBase64(password+"!")), false)
	}
}

func TestAnnotationCannotAddAnObject(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	namespace, card := refTo("Namespace", "", "${id}-web"), refTo("ConfigMap", "${id}-web", "card")
	const text = "x\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}"
	annotate := func(r ref, value string) { f.Patch(r, fmt.Sprintf(`{metadata: {annotations: {note: %q}}}`, value)) }
	annotate(namespace, "plain words")
	parent := hourlyReplication(f, soleGenerator, "template",
		configMapTemplate("card", `note: {{ $.replications.metadata.annotations.note | default $.namespace.metadata.annotations.note }}`))
	f.WaitText(card, "plain words", "data", "note")
	for _, r := range []ref{namespace, parent} {
		annotate(r, text)
		f.WaitFailed(parent, "error running generator: ")
		f.Equal("note", f.Get(card).Text("data", "note"), "plain words")
		annotate(r, "plain words")
		f.WaitReady(parent)
	}
	annotate(namespace, text)
	hourlyReplication(f, soleGenerator, "template", configMapTemplate("card", `note: {{ quote $.namespace.metadata.annotations.note }}`))
	f.WaitText(card, text, "data", "note")
	f.Equal("writes of the extra object", len(f.Writes(refTo("ConfigMap", "${id}-web", "extra"))), 0)
}

func TestEndlessTemplateHoldsUpNoOtherReplication(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	endless := hourlyReplication(f, soleGenerator, "template", `"{{ range 9000000000000 }}{{ end }}"`)
	f.WaitCondition(endless, "Ready", "Unknown")
	f.WaitReady(f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}-other"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}`+soleGenerator, "template", configMapTemplate("other", "a: b")))
	f.Get(refTo("ConfigMap", "${id}-web", "other"))
	f.WaitFailed(endless, "error running generator: ", "10")
}

func TestEverNewTemplateDoesNotTriggerItself(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	input := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: input, namespace: "${id}-web"}, data: {step: "0"}}`)
	f.WaitReady(hourlyReplication(f, `
  resources:
    - context: {resources: [{index: all, kind: ConfigMap, selector: {matchExpressions: [{key: none, operator: DoesNotExist}]}}]}
      generators: [{template: ${template}}]
`, "template", configMapTemplate("made", `new: {{ uuidv4 }}`,
		`step: "{{ (getResourceByName "input" $.all).data.step }}"`,
		`renders: "{{ (getResourceByName "made" $.all).data.renders | default 0 | add1 }}"`)))
	made := refTo("ConfigMap", "${id}-web", "made")
	f.WaitFor(refTo("ConfigMap", "${id}-web", "kube-root-ca.crt"))
	// One watch carries both objects in order, so the echo of each write is handled before the next step.
	step := func(n int) int {
		f.Patch(input, fmt.Sprintf(`{data: {step: "%d"}}`, n))
		renders, err := strconv.Atoi(f.WaitText(made, strconv.Itoa(n), "data", "step").Text("data", "renders"))
		f.Must(err)
		return renders
	}
	step(1)
	start := step(2)
	step(3)
	step(4)
	f.Equal("renders for three changes", step(5)-start, 3)
}

func TestBlockSeesWhatAnotherBlockCreated(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	hourlyReplication(f, `
  resources:
    - policy: {condition: object == null}
      generators: [{template: ${first}}]
    - context: {resources: [{index: first, kind: ConfigMap, name: first}]}
      generators: [{template: ${second}}]
`, "first", configMapTemplate("first", "id: {{ uuidv4 }}"),
		"second", configMapTemplate("second", `id: "{{ (getResourceByName "first" $.first).data.id }}"`))
	id := f.WaitFor(refTo("ConfigMap", "${id}-web", "first")).Text("data", "id")
	f.WaitText(refTo("ConfigMap", "${id}-web", "second"), id, "data", "id")
}
