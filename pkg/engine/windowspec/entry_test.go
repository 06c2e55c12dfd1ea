package windowspec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/schedule"
)

func conditions(expressions ...string) func(*spec) {
	return func(s *spec) {
		rule := &s.Admission[0]
		rule.MatchConditions = nil
		for i, expression := range expressions {
			rule.MatchConditions = append(rule.MatchConditions, v1alpha1.MatchCondition{Name: fmt.Sprint("c", i), Expression: expression})
		}
	}
}

func ruleSaying(t *testing.T, message string) Entry {
	t.Helper()
	return compile(t, func(s *spec) { s.Admission[0].Message = message }).Rules[0]
}

func TestEntryIsInForceAtItsTime(t *testing.T) {
	near, far := noon.Add(time.Hour), noon.Add(time.Hour+time.Second)
	for want, states := range map[string][]schedule.State{
		"[Inactive]":             {{}, {Window: schedule.Window{Start: far}}},
		"[Inactive BeforeStart]": {{Window: schedule.Window{Start: near, End: near}}},
		"[Active]":               {{Active: true, Window: schedule.Window{Start: noon}}, {Active: true, Window: schedule.Window{End: far}}},
		"[Active BeforeEnd]":     {{Active: true, Window: schedule.Window{Start: noon, End: near}}},
	} {
		for _, state := range states {
			got := slices.DeleteFunc([]v1alpha1.When{"Inactive", "Active", "BeforeStart", "BeforeEnd"}, func(when v1alpha1.When) bool {
				return !Entry{When: when, Within: time.Hour}.InForce(state, noon)
			})
			if fmt.Sprint(got) != want {
				t.Errorf("%+v: got %v, want %s", state, got, want)
			}
		}
	}
}

func TestEntryAdmitsItsOperationsAndSubresources(t *testing.T) {
	user := authenticationv1.UserInfo{Groups: []string{"dev"}}
	for _, test := range []struct{ listed, want []string }{
		{nil, []string{""}},
		{[]string{"scale"}, []string{"scale"}},
		{[]string{"*"}, []string{"scale", "status"}},
		{[]string{"*", ""}, []string{"", "scale", "status"}},
	} {
		rule := compile(t, func(s *spec) { s.Admission[0].Subresources = test.listed }).Rules[0]
		for _, name := range []string{"", "scale", "status"} {
			if rule.Admits("UPDATE", name, user) != slices.Contains(test.want, name) || rule.Admits("DELETE", name, user) {
				t.Errorf("%q: wrong verdict on subresource %q", test.listed, name)
			}
		}
	}
}

func TestAudienceMatchesExactNamesAndExcludeWins(t *testing.T) {
	c := compile(t, func(s *spec) {
		audience := &s.Admission[0].Audience
		audience.Include = append(audience.Include, v1alpha1.Subject{Kind: "User", Name: "oncall"}, v1alpha1.Subject{Kind: "User", Name: "*"})
	})
	for _, test := range []struct {
		name, group string
		want        bool
	}{
		{"oncall", "", true}, {"anyone", "dev", true}, {"dev", "oncall", false}, {"Oncall", "devs", false},
		{"system:serviceaccount:ops:ci", "dev", false}, {"system:serviceaccount:shop:ci", "dev", true}, {"admin", "system:masters", false},
	} {
		user := authenticationv1.UserInfo{Username: test.name, Groups: []string{"other", test.group}}
		if c.Rules[0].Admits("UPDATE", "", user) != test.want {
			t.Errorf("wrong verdict: %+v", test)
		}
		if !c.Warnings[0].Admits("DELETE", "", user) {
			t.Errorf("an empty audience leaves out %s", test.name)
		}
	}
}

var matchInput = expr.MatchInput{
	Object:  object{"secret": secret, "items": slices.Repeat([]any{int64(1)}, 1000)},
	Request: object{"operation": "CREATE"},
}

func TestFalseConditionOutweighsAFailingOne(t *testing.T) {
	const failing = "object[object.secret] == 1"
	for _, test := range []struct {
		expressions []string
		want        bool
		err         error
	}{
		{nil, true, nil},
		{[]string{"oldObject == null", "namespaceObject == null", "object != null && request.operation == 'CREATE'"}, true, nil},
		{[]string{"true", "false"}, false, nil},
		{[]string{failing, "false"}, false, nil},
		{[]string{failing, "true"}, false, expr.ErrMatchFailed},
		{[]string{"object.items.all(a, [1, 2, 3].all(b, a <= b))"}, false, expr.ErrMatchTooCostly},
	} {
		rule, budget := compile(t, conditions(test.expressions...)).Rules[0], expr.MatchBudget
		got, err := rule.Conditions(t.Context(), matchInput, &budget)
		if got != test.want || !errors.Is(err, test.err) || rule.HasConditions() != (test.expressions != nil) {
			t.Errorf("%q: got %t, %v", test.expressions, got, err)
		}
		if err != nil && (!strings.Contains(err.Error(), "condition c0") || strings.Contains(err.Error(), secret)) {
			t.Errorf("got %v, want the condition's name and no data", err)
		}
	}
}

func TestConditionsSeeTheOldObjectAndTheNamespace(t *testing.T) {
	rule, budget := compile(t, conditions("object == null && oldObject.n == 1 && namespaceObject.n == 2")).Rules[0], expr.MatchBudget
	in := expr.MatchInput{OldObject: object{"n": int64(1)}, NamespaceObject: object{"n": int64(2)}}
	if got, err := rule.Conditions(t.Context(), in, &budget); !got {
		t.Errorf("got false, %v", err)
	}
}

func TestConditionsOfARequestShareABudget(t *testing.T) {
	rule, budget := compile(t, conditions("object.items.all(a, a == 1)")).Rules[0], expr.MatchBudget
	if got, err := rule.Conditions(t.Context(), matchInput, &budget); !got || budget == 100_000 {
		t.Fatalf("got %t, %v with %d left", got, err, budget)
	}
	for cost, spent := 100_000-budget, 100_000-budget; spent <= 100_000; {
		spent += cost
		if got, err := rule.Conditions(t.Context(), matchInput, &budget); got != (spent <= 100_000) || errors.Is(err, expr.ErrBudgetSpent) == got {
			t.Fatalf("at a cost of %d: got %t, %v", spent, got, err)
		}
	}
}

func TestMessageSeesTheWindow(t *testing.T) {
	rule := ruleSaying(t, "{{ .window.phase }}|{{ .window.start }}|{{ .window.end }}|{{ .window.startsIn }}")
	start := noon.Add(42*time.Minute + 10*time.Second).In(time.FixedZone("", 3600))
	for want, data := range map[string]Data{
		"Active|2027-01-15T11:59:00Z|2027-01-15T13:00:00Z|-1m0s": nightData(),
		"Inactive|2027-01-15T12:42:10Z||42m10s":                  {Window: schedule.Window{Start: start}, Now: noon.Add(400 * time.Millisecond)},
		"Inactive|||":                                            {Now: noon},
	} {
		if got, err := rule.Message(t.Context(), data); got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestMessageIsOneLineOfText(t *testing.T) {
	got, err := ruleSaying(t, "frozen:\n{{ .target.name }}\n").Message(t.Context(), Data{Target: object{"name": "a\r\n\x1b[2Jb"}})
	if want := "frozen: a [2Jb"; got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestUnusableMessageIsAnError(t *testing.T) {
	for message, says := range map[string]string{
		" {{/* nothing */}}\n":                "blank",
		"{{ .captured.secret }}":              `no entry for key "captured"`,
		"{{ range 4097 }}x{{ end }}":          "larger than 4096 bytes",
		"{{ range 1000000000000 }}{{ end }}x": "deadline",
	} {
		if _, err := ruleSaying(t, message).Message(t.Context(), nightData()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", message, err, says)
		}
	}
}

func TestReadsTargetMissesNoWayToReachIt(t *testing.T) {
	for message, want := range map[string]bool{
		"the .target waits until {{ .window.end }}": false, "{{ $w := .window }}{{ $w.end }}{{ $.window.start }}": false,
		"{{ .target.kind }}": true, "{{ if true }}{{ $.target }}{{ end }}": true, `{{ index . "target" }}`: true,
		"{{ toJson $ }}": true, "{{ (.).target }}": true, `{{ define "x" }}{{ .kind }}{{ end }}{{ template "x" .target }}`: true,
	} {
		if got := ruleSaying(t, message).ReadsTarget(); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}
