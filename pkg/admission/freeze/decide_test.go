package freeze

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

const (
	allowed = "allowed"
	frozen  = "403 frozen"
	bare    = `{metadata: {name: web}}`
	broken  = `{name: broken, expression: "object.spec.absent == 1"}`
)

func condition(expression string) string {
	return fmt.Sprintf("matchConditions: [{name: c, expression: %q}]", expression)
}

func TestRuleMatchesOnlyIfEveryPartDoes(t *testing.T) {
	sets := write{kind: "StatefulSet.v1.apps", resource: "statefulsets.v1.apps"}
	setScaling := scaling
	setScaling.resource = sets.resource
	for name, c := range map[string]struct {
		rule  string
		write write
		want  string
	}{
		"update":                        {"", write{}, frozen},
		"create":                        {"", write{operation: "CREATE"}, frozen},
		"delete":                        {"", write{operation: "DELETE"}, frozen},
		"connect":                       {"", write{operation: "CONNECT"}, allowed},
		"other operation":               {"operations: [DELETE]", write{}, allowed},
		"other kind":                    {"", sets, allowed},
		"other version":                 {"", write{kind: "Deployment.v2.apps", resource: "deployments.v2.apps"}, frozen},
		"other labels":                  {"", write{before: bare, after: `{metadata: {name: web}, spec: {}}`}, allowed},
		"dropping the label":            {"", write{after: bare}, frozen},
		"adding the label":              {"", write{before: bare}, frozen},
		"other namespace":               {"", write{namespace: "prod"}, allowed},
		"Kubernetes' namespace":         {"", write{namespace: "kube-system"}, allowed},
		"the server's namespace":        {"", write{namespace: "tenure-system"}, allowed},
		"terminating namespace":         {"", write{namespace: "ending"}, allowed},
		"namespace not yet cached":      {"", write{namespace: "new"}, frozen},
		"unreadable namespace":          {"", write{namespace: "lost"}, "503"},
		"malformed object":              {"", write{after: "[1]"}, "400"},
		"subresource not named":         {"", scaling, allowed},
		"subresource by parent's label": {"subresources: [scale]", scaling, frozen},
		"every subresource":             {`subresources: ["*"]`, scaling, frozen},
		"every subresource, not parent": {`subresources: ["*"]`, write{}, allowed},
		"pattern":                       {"targets: [sets]", sets, frozen},
		"pattern, other kind":           {"targets: [sets]", write{}, allowed},
		"pattern, parent's kind":        {"targets: [sets], subresources: [scale]", setScaling, frozen},
		"pattern spares cluster scope":  {"targets: [any]", nodeUpdate, allowed},
		"node ignores namespaces":       {"targets: [nodes]", nodeUpdate, frozen},
		"included":                      {"audience: {include: [{kind: Group, name: developers}]}", write{}, frozen},
		"not included":                  {"audience: {include: [{kind: User, name: de}]}", write{}, allowed},
		"exclusion wins":                {"audience: {include: [{kind: User, name: dev}], exclude: [{kind: Group, name: developers}]}", write{}, allowed},
		"administrator":                 {"", write{group: "system:masters"}, frozen},
		"condition sees everything": {condition(`object.spec.replicas + 1 == 4 && oldObject.metadata.name == request.name && ` +
			`request.subResource == "" && request.userInfo.username == "dev" && namespaceObject.metadata.labels.tier == "lab"`), write{}, frozen},
		"condition sees the payload":    {"subresources: [scale], " + condition("object.spec.replicas == 1"), scaling, frozen},
		"condition on a deletion":       {condition("object == null"), write{operation: "DELETE"}, frozen},
		"condition on a node":           {"targets: [nodes], " + condition("namespaceObject == null"), nodeUpdate, frozen},
		"failing condition":             {"matchConditions: [" + broken + "]", write{}, "500"},
		"false outweighs a failure":     {"matchConditions: [" + broken + `, {name: never, expression: "false"}]`, write{}, allowed},
		"message shows the new object":  {`message: "{{ .target.spec.replicas }} until {{ .window.end }}"`, write{before: bare}, "403 3 until 2027-01-15T22:00:00Z"},
		"message shows what is deleted": {`message: "{{ .target.metadata.name }}"`, write{operation: "DELETE"}, "403 web"},
		"message shows little of a parent": {`subresources: [scale], message: "{{ toJson .target }}"`, scaling,
			`403 {"apiVersion":"apps/v1","kind":"Deployment","metadata":{"labels":{"app":"web"},"name":"web","namespace":"lab"}}`},
		"no message":         {`message: ""`, write{}, `403 ChangeWindow night denies this request in entry "entry" until 2027-01-15T22:00:00Z`},
		"failing message":    {`message: "{{ .target.absent }}"`, write{}, "403 ChangeWindow night denies"},
		"blank message":      {`message: "{{ if false }}x{{ end }} "`, write{}, "403 ChangeWindow night denies"},
		"control characters": {`message: "{{ .target.note }}"`, write{after: `{note: "a\eb"}`}, "403 a b"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add("night", rules(c.rule))
			f.expect(c.write, c.want)
		})
	}
}

func TestRulesFollowTheClockAndTheControls(t *testing.T) {
	const until = `until: "2027-01-15T21:00:00Z"`
	times := []string{"19:59:59", "20:00:00", "21:00:00", "21:59:59", "22:00:00"}
	// Each want has an x for each of the times at which the write is denied.
	for name, c := range map[string]struct{ when, control, want string }{
		"active":                {"Active", "", ".xxx."},
		"inactive":              {"Inactive", "", "x...x"},
		"suspended":             {"Active", "{suspend: true, override: {state: Active, " + until + "}}", "....."},
		"suspended, inactive":   {"Inactive", "suspend: true", "....."},
		"forced open":           {"Active", "override: {state: Active, " + until + "}", "xxxx."},
		"forced closed":         {"Active", "override: {state: Inactive, " + until + "}", "..xx."},
		"forced closed, denied": {"Inactive", "override: {state: Inactive, " + until + "}", "xx..x"},
		"exempt namespace":      {"Active", "exemptNamespaces: [{name: lab, " + until + "}]", "..xx."},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add("night", rules("when: "+c.when), c.control)
			for i, at := range times {
				f.at(at)
				f.expect(write{}, map[byte]string{'x': frozen, '.': allowed}[c.want[i]])
			}
		})
	}
}

func TestFirstDenialByWindowNameAndRuleOrderIsShown(t *testing.T) {
	f := newFixture(t)
	f.add("c", rules("message: third"))
	b := f.add("b", rules("name: z, message: first", "name: a, message: second"))
	f.add("a", rules("matchConditions: ["+broken+"]"))
	f.expect(write{}, "403 first")

	deleting := b.DeepCopy()
	deleting.DeletionTimestamp = new(metav1.Now())
	f.windows.OnUpdate(b, deleting)
	f.expect(write{}, "403 third")
	f.windows.OnDelete(&metav1.ObjectMeta{Name: "c"})
	f.expect(write{}, "500")
}

func TestOnlyAWindowsOwnStepsPassIt(t *testing.T) {
	const account, step = "system:serviceaccount:platform:sleeper", "addons.projectcapsule.dev/execution=night"
	f := newFixture(t)
	f.add("night", rules(""))
	f.expect(write{user: account, with: step}, allowed)
	f.expect(write{user: account}, frozen)
	f.expect(write{with: step}, frozen)
	f.expect(write{user: account, with: step, operation: "DELETE"}, frozen)
	f.add("other", rules("message: other"))
	f.expect(write{user: account, with: step}, "403 other")
}

func TestClusterIsAskedOnlyForAParentThatIsNeeded(t *testing.T) {
	for name, c := range map[string]struct {
		rule  string
		write write
		calls int32
	}{
		"object":              {`message: "{{ .target.metadata.name }}", ` + condition("namespaceObject != null"), write{}, 0},
		"status":              {"subresources: [status]", write{subresource: "status"}, 0},
		"scale, whole kind":   {"targets: [web, all], subresources: [scale]", scaling, 0},
		"scale, for labels":   {"subresources: [scale]", scaling, 1},
		"scale, for message":  {`targets: [all], subresources: [scale], message: "{{ .target.kind }}"`, scaling, 1},
		"scale, once for all": {`subresources: [scale], message: "{{ .target.kind }}"`, scaling, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add("night", rules(c.rule))
			f.webhooks()
			f.calls.Store(0)
			f.expect(c.write, "403")
			if got := f.calls.Load(); got != c.calls {
				t.Errorf("%d calls to the cluster, want %d", got, c.calls)
			}
		})
	}
}

func TestUnreadableParentFailsARuleButNotAWarning(t *testing.T) {
	f, lost := newFixture(t), scaling
	lost.namespace = "new"
	f.add("night", warnings("when: Active, subresources: [scale]"))
	f.expect(lost, allowed)
	f.add("night", rules("subresources: [scale]"))
	f.expect(lost, "503")
}

func TestWarningsComeAtTheirTimes(t *testing.T) {
	f := newFixture(t)
	f.add("night", rules(""), warnings(`name: a, when: BeforeStart, within: 1h, message: "in {{ .window.startsIn }}"`,
		"name: b, when: Active, message: open", "name: c, when: BeforeEnd, within: 30m, message: closing"))
	for at, want := range map[string][]string{
		"18:59:59": nil, "19:00:00": {"in 1h0m0s"}, "19:59:59": {"in 1s"},
		"20:00:00": {"open"}, "21:29:59": {"open"}, "21:30:00": {"open", "closing"}, "22:00:00": nil,
	} {
		f.at(at)
		if diff := cmp.Diff(want, f.send(write{}).Warnings); diff != "" {
			t.Errorf("at %s (-want +got):\n%s", at, diff)
		}
	}
}

func TestWarningsAreFewShortAndDistinct(t *testing.T) {
	long := "a" + strings.Repeat("é", 200)
	texts := []string{long, long + "!", `two\nlines`, "1", "1", "2", "3", "4", "5", "6", "7"}
	for i, text := range texts {
		texts[i] = fmt.Sprintf(`name: w%d, when: Active, message: "%s"`, i, text)
	}
	f := newFixture(t)
	f.add("night", warnings(texts...))
	want := []string{long[:255], "two lines", "1", "2", "3", "4", "5", "6"}
	if diff := cmp.Diff(want, f.send(write{}).Warnings); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestFailingConditionShowsNoData(t *testing.T) {
	leaky, secret := condition("object.spec[object.token] == 1"), write{after: "{token: hunter2, spec: {}}"}
	f := newFixture(t)
	f.add("night", warnings("when: Active, "+leaky))
	if got := f.send(secret); !got.Allowed || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "night") || strings.Contains(got.Warnings[0], "hunter2") {
		t.Errorf("a warning gave %v", got)
	}
	f.add("night", rules(leaky))
	if got := f.send(secret); got.Allowed || got.Result.Code != 500 || strings.Contains(got.String(), "hunter2") {
		t.Errorf("a rule gave %v", got)
	}
}

func TestRulesAndWarningsEachHaveOneBudget(t *testing.T) {
	costly := condition("object.items.exists(i, i < 0)")
	large := write{after: "{items: [" + strings.Repeat("1, ", 1000) + "]}"}
	f := newFixture(t)
	f.add("z", warnings("when: Active, message: judged, "+condition("true == true")))
	f.add("a", rules(costly))
	f.expect(large, allowed)
	for i := range 40 {
		f.add(fmt.Sprint("a", i), rules(costly))
	}
	f.expect(large, "500")
	if got := f.send(large).Warnings; !slices.Equal(got, []string{"judged"}) {
		t.Errorf("warnings are %q", got)
	}
}

func TestNamespaceCannotLeaveAFreeze(t *testing.T) {
	f := newFixture(t)
	f.Authorizer = authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		switch fmt.Sprint(a.GetUser().GetGroups(), a.GetVerb(), " ", a.GetResource(), ".", a.GetAPIGroup(), " ", a.GetName()) {
		case "[owners]update changewindows.addons.projectcapsule.dev night", "[renamed]update changewindows.tenure.dev night":
			return authorizer.DecisionAllow, "", nil
		case "[unlucky]update changewindows.addons.projectcapsule.dev night":
			return authorizer.DecisionNoOpinion, "", errors.New("down")
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
	relabel := func(group, before, after string) write {
		return write{kind: "Namespace.v1.", resource: "namespaces.v1.", group: group,
			before: "{metadata: {labels: {" + before + "}}}", after: "{metadata: {labels: {" + after + "}}}"}
	}
	f.add("nodes", rules("targets: [nodes]"), warnings("when: Active"))
	f.expect(relabel("", "tier: lab", ""), allowed)
	f.add("night", rules(""))
	f.expect(relabel("", "tier: lab", ""), "403 these labels would take namespace lab out of ChangeWindow night")
	f.expect(relabel("owners", "tier: lab", ""), allowed)
	f.expect(relabel("unlucky", "tier: lab", ""), "503")
	// A right to Capsule's name does not count for a window that has ours.
	f.Names.Windows = true
	f.expect(relabel("owners", "tier: lab", ""), "403 these labels")
	f.expect(relabel("renamed", "tier: lab", ""), allowed)
	f.Names.Windows = false
	f.expect(relabel("", "tier: lab", "tier: lab, more: x"), allowed)
	f.expect(relabel("", "", "tier: lab"), allowed)
	f.at("22:00:00")
	f.expect(relabel("", "tier: lab", ""), allowed)
}

func BenchmarkDecision(b *testing.B) {
	for _, c := range []struct {
		name, rule string
		write      write
		want       string
	}{
		{"other namespace", "", write{namespace: "prod"}, allowed},
		{"other labels", "", write{before: bare, after: bare}, allowed},
		{"denied", `message: "{{ .target.metadata.name }} is frozen until {{ .window.end }}"`, write{}, "403"},
		{"false condition", condition("object.spec.replicas > oldObject.spec.replicas"), write{}, allowed},
	} {
		for _, windows := range []int{1, 100} {
			b.Run(fmt.Sprintf("%s/windows=%d", c.name, windows), func(b *testing.B) {
				f := newFixture(b)
				for i := range windows {
					f.add(fmt.Sprint("w", i), rules(c.rule))
				}
				f.expect(c.write, c.want)
				request := c.write.request(b)
				b.ReportAllocs()
				for b.Loop() {
					f.review(b.Context(), request)
				}
			})
		}
	}
}
