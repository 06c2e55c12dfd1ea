package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const (
	asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

	openSpec = `spec:
  owners: [{kind: User, name: ada, proxySettings: [{kind: Nodes, operations: [List]}]}]
  additionalRoleBindings: [{clusterRoleName: view, subjects: [{kind: Group, name: audit}], labels: {a: b}}]
  data: {z: 9007199254740993, a: {html: "<b>"}}
  ingressOptions: {allowedClasses: {allowed: [edge]}}`
	blocksSpec = `spec:
  resyncPeriod: 1h
  resources:
  - rawItems: [{kind: ConfigMap, apiVersion: v1, metadata: {name: c}, data: {z: "<1>", a: "{{namespace}}"}}]
    namespacedItems: [{kind: Secret, name: s, namespace: oak-dev}]
    generators: [{template: ""}]`
	readyStatus = `conditions: [{type: Ready, status: "True", reason: Succeeded, message: reconciled, lastTransitionTime: "2026-01-01T00:00:00Z"}]`
)

var kinds = []struct{ kind, path, spec string }{
	{"Tenant", tenants, openSpec},
	{"TenantResource", localsIn("oak-dev"), blocksSpec},
	{"GlobalTenantResource", globals, blocksSpec},
}

func TestRepeatedWriteKeepsResourceVersion(t *testing.T) {
	s := newServer(t, account.Defaults{})
	for _, k := range kinds {
		path, body := k.path+"/x", manifest(k.kind, "x", k.spec)
		created := decode[metav1.PartialObjectMetadata](s.do(call{verb: "APPLY", path: path, body: body}).want(201))
		// Age the entry, or a needless new timestamp would fall in the same second.
		// The label is there because a patch of timestamps alone is ignored.
		entry := fmt.Sprintf(`metadata: {labels: {aged: "yes"}, managedFields: [{manager: test, operation: Apply, apiVersion: %s, time: "2020-01-01T00:00:00Z", fieldsType: FieldsV1, fieldsV1: %s}]}`,
			v1beta2.SchemeGroupVersion, created.ManagedFields[0].FieldsV1.GetRawBytes())
		before := decode[metav1.PartialObjectMetadata](s.do(call{verb: "MERGE", path: path, body: entry}).want(200, "2020-01-01"))
		for _, verb := range []string{"APPLY", "MERGE"} {
			after := decode[metav1.PartialObjectMetadata](s.do(call{verb: verb, path: path, body: body}).want(200))
			if diff := cmp.Diff(before.ObjectMeta, after.ObjectMeta); diff != "" {
				t.Errorf("a repeated %s changed a %s:\n%s", verb, k.kind, diff)
			}
		}
	}
}

func TestSpecAndStatusAreWrittenApart(t *testing.T) {
	s := newServer(t, account.Defaults{})
	for _, k := range kinds {
		path := k.path + "/x"
		s.do(call{verb: "POST", path: k.path, body: manifest(k.kind, "x", k.spec+"\nstatus: {size: 4}")}).want(201, `"generation":1`, `"size":0`)
		s.do(call{verb: "MERGE", path: path, user: "engine", body: "{metadata: {labels: {a: b}}, status: {size: 4}}"}).want(200, `"generation":1`, `"size":0`)
		s.do(call{verb: "MERGE", path: path + "/status", user: "engine", body: "{metadata: {labels: {a: c}}, spec: {cordoned: true}, status: {size: 4}}"}).
			want(200, `"generation":1`, `"size":4`, `"cordoned":false`, `"a":"b"`)
		s.do(call{verb: "MERGE", path: path, body: "spec: {cordoned: true}"}).want(200, `"generation":2`, `"size":4`)
		s.do(call{verb: "MERGE", path: path + "/status", body: "status: {size: 9, " + readyStatus + "}"}).want(200, `"size":4`, "reconciled")
		s.do(call{verb: "MERGE", path: path + "/status", body: "status: {conditions: [{type: Ready}]}"}).want(422, "status.conditions[0]")
		s.do(call{verb: "APPLY", path: k.path + "/absent/status", body: manifest(k.kind, "absent", k.spec)}).want(404)
	}
}

func TestOnlyTheEngineRecordsItems(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: globals, body: manifest("GlobalTenantResource", "x", blocksSpec)}).want(201)
	write := func(user, status string) v1beta2.ReplicationStatus {
		return decode[v1beta2.GlobalTenantResource](s.do(call{verb: "MERGE", path: globals + "/x/status", user: user, body: status}).want(200)).Status
	}
	want := v1beta2.ReplicationStatus{
		Size: 1, Truncated: true, ProcessedItems: []managed.ProcessedItem{{Name: "c"}},
		ServiceAccount: &managed.ServiceAccountReference{Namespace: "a", Name: "b"},
		Authority:      &v1beta2.ReplicationAuthority{DefaultAccount: account.AnyAccount},
	}
	if diff := cmp.Diff(want, write("engine", "status: {size: 1, truncated: true, processedItems: [{name: c}], serviceAccount: {namespace: a, name: b}}")); diff != "" {
		t.Errorf("after the engine's write:\n%s", diff)
	}
	if diff := cmp.Diff(want, write("admin", "status: {size: 0, truncated: false, processedItems: [], serviceAccount: {name: z}, authority: {defaultAccount: z}}")); diff != "" {
		t.Errorf("after a client's write:\n%s", diff)
	}
}

func TestTenantKeepsAndNamesUnenforcedFields(t *testing.T) {
	s := newServer(t, account.Defaults{})
	for name, c := range map[string]call{
		"created": {verb: "POST", path: tenants + "?fieldValidation=Strict"},
		"applied": {verb: "APPLY", path: tenants + "/applied"},
	} {
		c.body = manifest("Tenant", name, openSpec)
		warnings := s.do(c).want(201).warnings
		if want := "not enforced: spec.owners[0].proxySettings"; !strings.Contains(warnings, want) {
			t.Errorf("%s: warnings are %q, want %q", name, warnings, want)
		}
		s.do(call{verb: "GET", path: tenants + "/" + name}).want(200, `"proxySettings":[{"kind":"Nodes","operations":["List"]}]`,
			`"ingressOptions":{"allowedClasses":{"allowed":["edge"]}}`, `"labels":{"a":"b"}`, "9007199254740993")
	}
	got := decode[v1beta2.Tenant](s.do(call{verb: "APPLY", path: tenants + "/applied", body: manifest("Tenant", "applied", "spec: {data: [1]}")}).want(200))
	if got.Spec.Unknown != nil || got.Generation != 2 {
		t.Errorf("after an apply without them, unknown fields are %v at generation %d", got.Spec.Unknown, got.Generation)
	}
}

func TestStrategicMergeIntoFreeFormValueIsExplained(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", openSpec)}).want(201)
	s.do(call{verb: "STRATEGIC", path: tenants + "/oak", body: "spec: {cordoned: true}"}).want(200, `"cordoned":true`, "proxySettings")
	const nested = "spec: {data: {a: {added: 1}}}"
	s.do(call{verb: "STRATEGIC", path: tenants + "/oak", body: nested}).want(400, "--type=merge")
	s.do(call{verb: "MERGE", path: tenants + "/oak", body: nested}).want(200, `"added":1,"html"`)
}

func TestTenantCarriesItsNameAsALabel(t *testing.T) {
	s := newServer(t, account.Defaults{})
	const label = `"kubernetes.io/metadata.name":"oak"`
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "")}).want(201, label)
	s.do(call{verb: "MERGE", path: tenants + "/oak", body: "metadata: {labels: {kubernetes.io/metadata.name: elm}}"}).want(200, label)
	s.do(call{verb: "MERGE", path: tenants + "/oak", body: "metadata: {labels: null}"}).want(200, label)
}

func TestPreventDeletion(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "POST", path: tenants, body: manifest("Tenant", "oak", "spec: {preventDeletion: true}")}).want(201)
	for _, path := range []string{tenants + "/oak", tenants + "/oak?propagationPolicy=Foreground", tenants + "/oak?dryRun=All", tenants} {
		s.do(call{verb: "DELETE", path: path}).want(403, "preventDeletion")
	}
	s.do(call{verb: "MERGE", path: tenants + "/oak", body: "spec: {preventDeletion: false}"}).want(200)
	s.do(call{verb: "DELETE", path: tenants}).want(200)
	s.do(call{verb: "GET", path: tenants + "/oak"}).want(404)
}

func TestInvalidObjectIsNotStored(t *testing.T) {
	s := newServer(t, account.Defaults{})
	bad := manifest("GlobalTenantResource", "x", "spec: {resyncPeriod: soon, resources: []}")
	s.do(call{verb: "POST", path: globals, body: bad}).want(422, `"field":"spec.resyncPeriod"`)
	s.do(call{verb: "APPLY", path: globals + "/x", body: bad}).want(422, `"field":"spec.resyncPeriod"`)
	s.do(call{verb: "POST", path: globals + "?fieldValidation=Strict", body: manifest("GlobalTenantResource", "x", "spec: {resources: [], triggers: []}")}).want(400, "spec.triggers")
	s.do(call{verb: "GET", path: globals + "/x"}).want(404)
	s.do(call{verb: "APPLY", path: globals + "/x", body: manifest("GlobalTenantResource", "x", "spec: {resources: []}")}).want(201, `"resources":[]`)
	s.do(call{verb: "MERGE", path: globals + "/x", body: "spec: {resources: null}"}).want(422, `"field":"spec.resources"`)
}

func TestWarnsAboutKindsKnownNotToBeServed(t *testing.T) {
	s := newServer(t, account.Defaults{})
	got := s.do(call{verb: "POST", path: globals, body: manifest("GlobalTenantResource", "x", `spec:
  scope: Tenant
  resources:
  - namespaceSelector: {}
    rawItems: [{apiVersion: v1, kind: ConfigMpa, metadata: {name: a}}, {apiVersion: v1, kind: Secret, metadata: {name: a}}]
    context: {resources: [{apiVersion: absent.example/v1, kind: Thing}, {apiVersion: flaky.example/v1, kind: Thing}]}`)}).want(201).warnings
	want := `299 - "spec.resources[0].namespaceSelector: ignored under scope Tenant"
299 - "spec.resources[0].rawItems[0]: kind v1/ConfigMpa is not served by the cluster"
299 - "spec.resources[0].context.resources[0]: kind absent.example/v1/Thing is not served by the cluster"`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTables(t *testing.T) {
	s := newServer(t, account.Defaults{})
	want := map[string]string{
		"Tenant":               "Name=x State=Active Namespace count=3 Ready=True Status=reconciled Age Owners*=User/ada Enforced*=",
		"TenantResource":       "Name=x Items=3 Ready=True Status=reconciled Age ServiceAccount*=a/b",
		"GlobalTenantResource": "Name=x Items=3 Ready=True Status=reconciled Age ServiceAccount*=a/b Scope*=Namespace",
	}
	for _, k := range kinds {
		for _, name := range []string{"x", "y"} {
			s.do(call{verb: "POST", path: k.path, body: manifest(k.kind, `"`+name+`"`, k.spec)}).want(201)
		}
		s.do(call{verb: "MERGE", path: k.path + "/x/status", user: "engine",
			body: "status: {size: 3, state: Active, owners: [{kind: User, name: ada}], serviceAccount: {namespace: a, name: b}, " + readyStatus + "}"}).want(200)
		for _, path := range []string{k.path + "/x", k.path + "/x/status", k.path + "?limit=1"} {
			table := decode[metav1.Table](s.do(call{verb: "GET", path: path, accept: asTable}).want(200))
			if got := firstRow(table); got != want[k.kind] {
				t.Errorf("%s prints %q, want %q", path, got, want[k.kind])
			}
			if table.ResourceVersion == "" || (table.Continue != "") != strings.Contains(path, "limit") {
				t.Errorf("%s has list metadata %+v", path, table.ListMeta)
			}
		}
	}
}

// firstRow prints column=cell pairs. A star marks a wide column.
func firstRow(table *metav1.Table) string {
	var pairs []string
	for i, column := range table.ColumnDefinitions {
		pair := column.Name + strings.Repeat("*", int(column.Priority))
		if column.Name != "Age" {
			pair += fmt.Sprint("=", table.Rows[0].Cells[i])
		}
		pairs = append(pairs, pair)
	}
	return strings.Join(pairs, " ")
}

func TestDiscoveryAndOpenAPI(t *testing.T) {
	s := newServer(t, account.Defaults{})
	s.do(call{verb: "GET", path: "/apis/capsule.clastix.io/v1beta2"}).want(200,
		`"shortNames":["tnt"]`, `"shortNames":["tr"]`, `"shortNames":["gtr"]`, `"tenantresources/items"`, `"globaltenantresources/items"`)
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/capsule.clastix.io/v1beta2"} {
		doc := s.do(call{verb: "GET", path: path, accept: "application/json"}).want(200,
			"application/merge-patch+json", `"x-kubernetes-preserve-unknown-fields":true`, "targetNamespace").body
		if strings.Contains(doc, "strategic-merge-patch+json") {
			t.Errorf("%s offers strategic merge patches", path)
		}
	}
	s.do(call{verb: "GET", path: tenants, accept: "application/vnd.kubernetes.protobuf, application/json"}).want(200, `"kind":"TenantList"`)
}
