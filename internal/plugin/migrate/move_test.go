package migrate

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	"sigs.k8s.io/yaml"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

const capsulesAPI, tenuresAPI = "capsule.clastix.io/v1beta2", "tenure.dev/v1"

func globalIn(t *testing.T, apiVersion, rest string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{kind: GlobalTenantResource, apiVersion: "+apiVersion+", "+rest+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestFromCapsuleRestoresTheSpecAndDropsTracking(t *testing.T) {
	got := fromCapsule(globalIn(t, capsulesAPI, `spec: {pruningOnDelete: false}, status: {size: 1}, metadata: {name: a, uid: u, finalizers: [f],
  labels: {team: x, app.kubernetes.io/instance: app}, annotations: {tenure.dev/was-pruning-on-delete: "true"}}`), tenure.SchemeGroupVersion)
	want := globalIn(t, tenuresAPI, `spec: {pruningOnDelete: true}, metadata: {name: a, labels: {team: x}, annotations: {tenure.dev/from-capsule: "true"}}`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestToCapsuleTurnsThePolicyIntoSettings(t *testing.T) {
	got, err := toCapsule(globalIn(t, tenuresAPI, `metadata: {name: a}, spec: {resources: [{policy: {creation: Merge, protect: true, deletion: Orphan}}]}`))
	want := globalIn(t, capsulesAPI, `metadata: {name: a}, spec: {resources: [{}], settings: {adopt: true, force: false}, pruningOnDelete: false}`)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestMoveBackIsPlannedFromWhatIsThere(t *testing.T) {
	const plain, begun = `metadata: {name: a, uid: a}`, `metadata: {name: a, annotations: {tenure.dev/was-cordoned: "false"}}`
	const listing = `, status: {processedItems: [{kind: Secret, namespace: web, name: pull}]}`
	for name, c := range map[string]struct {
		ours, theirs []string
		steps        int
		refusal      string
	}{
		"not begun":         {ours: []string{plain}, steps: 4},
		"stored":            {ours: []string{plain}, theirs: []string{begun}, steps: 4},
		"being deleted":     {ours: []string{`metadata: {name: a, deletionTimestamp: "2030-01-01T00:00:00Z"}`}, theirs: []string{begun}, steps: 2},
		"released":          {theirs: []string{begun}, steps: 1},
		"done":              {theirs: []string{plain}},
		"nowhere":           {refusal: "has no replication"},
		"the name is taken": {ours: []string{plain}, theirs: []string{plain}, refusal: "of its own"},
		"on its way here":   {ours: []string{begun}, theirs: []string{plain}, refusal: "finish that first"},
		"turned round":      {ours: []string{begun}, steps: 4},
		"a dependency":      {ours: []string{plain + `, spec: {dependsOn: [{name: b}]}`}, refusal: "depends on b"},
		"a shared object":   {ours: []string{plain + listing, `metadata: {name: b}` + listing}, refusal: "Secret web/pull"},
		"policies": {
			ours:    []string{plain + `, spec: {resources: [{policy: {once: true}}, {policy: {force: true, protect: false}}]}`},
			refusal: "spec.resources[0].policy.once, spec.resources[1].policy.force, spec.resources[1].policy.protect",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var objects []runtime.Object
			for apiVersion, all := range map[string][]string{tenuresAPI: c.ours, capsulesAPI: c.theirs} {
				for _, rest := range all {
					objects = append(objects, globalIn(t, apiVersion, rest))
				}
			}
			lists := map[schema.GroupVersionResource]string{
				tenure.SchemeGroupVersion.WithResource("tenantresources"):       "TenantResourceList",
				tenure.SchemeGroupVersion.WithResource("globaltenantresources"): "GlobalTenantResourceList",
			}
			client := fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, objects...)
			m := &move{
				client: client, name: "a", back: true,
				from: side{"Tenure", client.Resource(tenure.SchemeGroupVersion.WithResource("globaltenantresources"))},
				to:   side{"Capsule", client.Resource(capsule.SchemeGroupVersion.WithResource("globaltenantresources"))},
			}
			plan, err := m.plan(t.Context())
			if len(plan) != c.steps || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %d steps and %v, want %d and %q", len(plan), err, c.steps, c.refusal)
			}
		})
	}
}

func TestTheAccountStaysWhatCapsuleWasConfiguredWith(t *testing.T) {
	configuration := globalIn(t, capsulesAPI, `metadata: {name: default},
  spec: {impersonation: {globalDefaultServiceAccount: narrow, globalDefaultServiceAccountNamespace: ops}}`)
	configuration.SetKind("CapsuleConfiguration")
	const narrow = `status: {serviceAccount: {name: narrow, namespace: ops}}`
	for name, c := range map[string]struct {
		old  string
		want any
	}{
		"the global default":   {`metadata: {name: a}, ` + narrow, map[string]any{"name": "narrow", "namespace": "ops"}},
		"the Tenants' default": {`metadata: {name: a, namespace: ops}, ` + narrow, map[string]any{"name": "narrow"}},
		"not Capsule's own":    {`metadata: {name: a}, status: {serviceAccount: {name: capsule, namespace: capsule-system}}`, nil},
	} {
		m := &move{client: fake.NewSimpleDynamicClient(runtime.NewScheme(), configuration), old: globalIn(t, capsulesAPI, c.old)}
		err := errors.Join(m.convert(), m.keepAccount(t.Context()))
		if diff := cmp.Diff(c.want, specOf(m.next)["serviceAccount"]); err != nil || diff != "" {
			t.Error(name, err, diff)
		}
	}
}

func TestAMoveThatIsTurnedRoundRestoresTheCordon(t *testing.T) {
	m := &move{back: true, old: globalIn(t, tenuresAPI, `metadata: {name: a, annotations: {tenure.dev/was-cordoned: "false"}}, spec: {cordoned: true}`)}
	if err := m.convert(); err != nil || m.next.GetAnnotations()[wasCordoned] != "false" {
		t.Errorf("got %v and %v, want it to end uncordoned", m.next.GetAnnotations(), err)
	}
}

func TestALateRunDoesNotCordonWhatAnotherHasMoved(t *testing.T) {
	finished := globalIn(t, tenuresAPI, `metadata: {name: a, annotations: {tenure.dev/from-capsule: "true"}}, spec: {cordoned: false}`)
	to := side{"Tenure", fake.NewSimpleDynamicClient(runtime.NewScheme(), finished).Resource(tenure.SchemeGroupVersion.WithResource("globaltenantresources"))}
	checked := globalIn(t, tenuresAPI, `metadata: {name: a, annotations: {tenure.dev/was-cordoned: "false"}}, spec: {cordoned: true}`)
	m := &move{name: "a", to: to, arrived: checked, next: checked}
	if err := m.store(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("got %v, want a refusal", err)
	}
	if live, err := to.find(t.Context(), "a"); err != nil || !cmp.Equal(live, finished) {
		t.Errorf("got %v and %v, want it unchanged", live, err)
	}
}

func TestACopyWhoseLastApplyFailedIsNamedIfItStaysBehind(t *testing.T) {
	m := &move{old: globalIn(t, capsulesAPI, `metadata: {name: a}, status: {processedItems: [
  {kind: Secret, namespace: web, name: made, status: {status: "False", created: true}}, {kind: Secret, namespace: web, name: refused, status: {status: "False"}}]}`)}
	if err := m.judge(nil); err != nil || len(m.notes) != 1 || !strings.HasSuffix(m.notes[0], ": Secret web/made") {
		t.Errorf("got %q and %v, want a note on the Secret that was made", m.notes, err)
	}
}

func TestOnlyAReplicationWithoutObjectsIsOfferedForDeletion(t *testing.T) {
	const empty, holding, unknown = `status: {}`, `status: {processedItems: [{kind: Secret, name: pull}]}`, `status: {truncated: true}`
	for _, c := range []struct{ old, arrived, want string }{
		{holding, empty, "delete the one in Tenure"},
		{empty, holding, "delete the one in Capsule"},
		{holding, holding, "another name"},
		{holding, unknown, "another name"},
	} {
		m := &move{from: side{name: "Capsule"}, to: side{name: "Tenure"}, old: globalIn(t, capsulesAPI, c.old), arrived: globalIn(t, tenuresAPI, c.arrived)}
		if err := m.nameTaken(); !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s and %s: got %v, want %q", c.old, c.arrived, err, c.want)
		}
	}
}

func TestAReplicationThatCannotLetGoSaysWhy(t *testing.T) {
	got := lingering(globalIn(t, tenuresAPI, `status: {processedItems: [{status: {status: "True"}}, {status: {status: "False", message: frozen}}]}`))
	if !strings.HasSuffix(got, "reports: frozen") {
		t.Errorf("got %q, want the item's failure", got)
	}
}
