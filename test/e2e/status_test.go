package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// conditionLines is "status reason message" for Ready, then for Cordoned.
func conditionLines(o object) (lines []string) {
	for _, name := range []string{"Ready", "Cordoned"} {
		c := o.Condition(name)
		lines = append(lines, fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message))
	}
	return lines
}

func TestFirstPassOfAGenerationIsReportedAsRunning(t *testing.T) {
	f := parallel(t)
	parent := f.hourlyGlobal(`resources: []`)
	o := f.WaitReady(parent)
	f.Equal("conditions", conditionLines(o), []string{"True Succeeded reconciled", "False Active not cordoned"})
	changes, err := f.Resource(parent.Kind, "").Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + f.ID, ResourceVersion: o.GetResourceVersion(), TimeoutSeconds: new(int64(60)),
	})
	f.Must(err)
	defer changes.Stop()

	f.Patch(parent, `{spec: {resyncPeriod: 2h}}`)
	var seen []string
	for change := range changes.ResultChan() {
		o = object{change.Object.(*unstructured.Unstructured)}
		observed := o.Text("status", "observedGeneration")
		if seen = append(seen, observed+" "+conditionLines(o)[0]); observed == "2" {
			break
		}
	}
	f.Equal("states", seen, []string{"1 True Succeeded reconciled", "1 Unknown Reconciling processing", "2 True Succeeded reconciled"})
}

func TestTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	f := parallel(t)
	const past = "2001-01-01T00:00:00Z"
	parent := f.hourlyGlobal(`resources: []`)
	f.WaitReady(parent)
	f.Patch(parent, `[{op: replace, path: /status/conditions/0/lastTransitionTime, value: "`+past+`"},
  {op: replace, path: /status/conditions/1/lastTransitionTime, value: "`+past+`"}]`, "status")
	moved := func(o object, name string) bool { return o.Condition(name).LastTransitionTime.UTC().Year() != 2001 }

	f.Equal("Ready moved in a resync", moved(f.Resync(parent), "Ready"), false)
	f.Patch(parent, `{spec: {dependsOn: [{name: "${id}-absent"}]}}`)
	o := f.WaitFailed(parent)
	f.Equal("Ready and Cordoned moved", []bool{moved(o, "Ready"), moved(o, "Cordoned")}, []bool{true, false})
}

func TestEventsFollowFailureAndRecovery(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	parent := f.hourlyGlobal(`resources: [` + noteBlock + `]`)
	f.WaitReady(parent)
	f.Resync(parent)

	const invalid = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {"bad key": x}}`
	for _, patch := range []string{
		`[{op: add, path: /spec/resources/0/rawItems/-, value: ` + fmt.Sprintf(invalid, "one") + `}]`,
		`{spec: {resyncPeriod: 2h}}`,
		`[{op: add, path: /spec/resources/0/rawItems/-, value: ` + fmt.Sprintf(invalid, "two") + `}]`,
	} {
		f.Patch(parent, patch)
		f.WaitFailed(parent)
		f.Resync(parent)
	}
	f.Patch(parent, `{spec: {resources: []}}`)
	f.WaitEvent(parent, "Succeeded", "reconciled")

	events := f.Events(parent)
	slices.SortFunc(events, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	var lines []string
	for _, event := range events {
		lines = append(lines, event.Type+" "+event.Reason+" "+event.Message)
	}
	f.Equal("events", lines, []string{
		"Warning Failed applying of 1 resources failed",
		"Warning Failed applying of 1 resources failed",
		"Warning Failed applying of 2 resources failed",
		"Normal Succeeded reconciled",
	})
}

func TestSeveralFailuresAreJoined(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a", "b")
	parent := f.hourlyGlobal(`resources: [
  {rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {"bad key": x}}]},
  {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "${id}-b"}}, generators: [{missingKey: error, template: "{{ $.absent }}"}]}]`)
	o := f.WaitFailed(parent, "tenant ${id}-red, namespace ${id}-b: resources[1].generators[0]", "; applying of 1 resources failed")
	f.Equal("reason", o.Condition("Ready").Reason, "Failed")
}

func TestConditionGaugesFollowTheirObject(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	for _, c := range []struct {
		parent ref
		metric string
		labels []string
	}{
		{f.hourlyGlobal(`resources: []`), "capsule_global_resource_condition", []string{`name="${id}"`}},
		{f.hourlyLocal("a", `resources: []`), "capsule_resource_condition", []string{`name="local"`, `target_namespace="${id}-a"`}},
	} {
		waitGauges := func(want map[string]float64) {
			t.Helper()
			f.Eventually(func() error {
				got := map[string]float64{}
				for _, name := range []string{"Ready", "Cordoned"} {
					if value, found := f.Metric(c.metric, append(c.labels, `condition="`+name+`"`)...); found {
						got[name] = value
					}
				}
				return differs(c.metric, got, want)
			})
		}
		waitGauges(map[string]float64{"Ready": 1, "Cordoned": 0})
		f.Patch(c.parent, `{spec: {dependsOn: [{name: absent}]}}`)
		f.WaitFailed(c.parent)
		f.Patch(c.parent, `{spec: {cordoned: true}}`)
		waitGauges(map[string]float64{"Ready": 0, "Cordoned": 1})
		f.Delete(c.parent)
		waitGauges(map[string]float64{})
	}
}

func TestClientsCannotChangeProcessedItems(t *testing.T) {
	f := parallel(t)
	f.Tenant("red", "a")
	parent := f.hourlyGlobal(`resources: [` + noteBlock + `]`)
	want := f.WaitReady(parent).Items()
	for _, subresources := range [][]string{nil, {"status"}} {
		// The answer is checked, since the engine would soon repair what was stored.
		answer, err := f.Resource(parent.Kind, "").Patch(f.Ctx(), parent.Name, "application/merge-patch+json",
			[]byte(`{"status": {"processedItems": [{"version": "v1", "kind": "Secret", "name": "forged", "status": {"created": true}}]}}`),
			metav1.PatchOptions{}, subresources...)
		f.Must(err)
		f.Equal(fmt.Sprint("items after a write to ", subresources), object{answer}.Items(), want)
	}
}

// itemsPage is a page of the items subresource, as objects or as a table.
type itemsPage struct {
	Metadata metav1.ListMeta
	Items    []item
	Rows     []struct{ Cells []any }
}

func (f *fixture) itemsPageOf(parent ref, accept string, query ...string) (page itemsPage) {
	f.t.Helper()
	request := f.Client.Discovery().RESTClient().Get().SetHeader("Accept", accept).
		AbsPath("/apis/capsule.clastix.io/v1beta2/globaltenantresources", parent.Name, "items")
	for pair := range slices.Chunk(query, 2) {
		request.Param(pair[0], f.Expand(pair[1]))
	}
	body, err := request.DoRaw(f.Ctx())
	f.Must(err)
	f.Must(json.Unmarshal(body, &page))
	return page
}

func TestStatusIsTruncatedPastAThousandItemsAndTheSubresourceHasAll(t *testing.T) {
	f := parallel(t)
	f.Namespace("a")
	const objects, table = "application/json", "application/json;as=Table;v=v1;g=meta.k8s.io"
	// An object without a namespace fails with no request, which keeps this cheap.
	spec := func(failures int) string {
		return `scope: None, resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${id}-a"}}]}, ` +
			generatorBlock(fmt.Sprintf(`{{ range until %d }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "lost-{{ printf "%%04d" . }}"}}
{{ end }}`, failures)) + `]`
	}
	summary := func(o object) string {
		return fmt.Sprint(o.Text("status", "size"), " items, listed ", len(o.Items()), ", truncated ", o.Field("status", "truncated") == true)
	}
	parent := f.hourlyGlobal(spec(999))
	f.Equal("at the limit", summary(f.WaitFailed(parent, "applying of 999")), "1000 items, listed 1000, truncated false")
	f.hourlyGlobal(spec(1000))
	o := f.WaitFailed(parent, "applying of 1000")
	f.Equal("past the limit", summary(o), "1001 items, listed 100, truncated true")

	var all []item
	var sizes []int
	for token := ""; len(sizes) == 0 || token != ""; {
		page := f.itemsPageOf(parent, objects, "limit", "400", "continue", token)
		all, sizes, token = append(all, page.Items...), append(sizes, len(page.Items)), page.Metadata.Continue
	}
	if err := differs("page sizes", sizes, []int{400, 400, 201}); err != nil {
		t.Fatal(err)
	}
	f.Equal("status holds the first failures", o.Items(), all[:100])
	f.Equal("failures", f.itemsPageOf(parent, objects, "failed", "true").Items, all[:1000])
	f.Equal("one namespace", f.itemsPageOf(parent, objects, "targetNamespace", "${id}-a").Items, all[1000:])

	first := f.itemsPageOf(parent, table, "limit", "1000")
	f.Equal("rows", len(first.Rows), 1000)
	last := f.itemsPageOf(parent, table, "continue", first.Metadata.Continue)
	f.Equal("last row", last.Rows[0].Cells[:4], []any{f.Name("a"), "ConfigMap", "note", "True"})
}
