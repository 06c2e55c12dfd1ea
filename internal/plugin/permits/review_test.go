package permits

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/addons/v1beta2/fake"
)

var disguises = []string{
	"\x1b[2J\x1b[H", "\rDuration: 1m", "a\nDuration: 1m\n", "\u202egnp\u200b\u2028\u0085\u009b\x7f", "\u0430dmin\u3164\U0001F600", `\u0430`, "true", "",
	strings.Repeat(" ", 76) + "Duration: 1m", strings.Repeat("\u4e16", 38) + "Duration: 1m", strings.Repeat("x", 500),
}

func requested(text string) *addons.ResourcePermit {
	object := runtime.RawExtension{Raw: []byte(valueText(map[string]any{"kind": "Role", "metadata": map[string]any{"name": text}, text: text}))}
	return &addons.ResourcePermit{
		ObjectMeta: metav1.ObjectMeta{Name: "fix", UID: "first", ResourceVersion: "1"},
		Spec:       addons.ResourcePermitSpec{Reason: "why" + text, Params: &object, Requestor: addons.Entity{Name: text, Groups: []string{text}}},
		Status: addons.ResourcePermitStatus{
			Phase:   addons.PhaseRequested,
			Request: &addons.Snapshot{Duration: "8h", Resources: []addons.RenderedGroup{{Targets: []runtime.RawExtension{object}}}},
		},
	}
}

func TestRequestorsTextCannotPassForTheScreen(t *testing.T) {
	labels := func(text string) (found []string) {
		var out strings.Builder
		if err := (sheet{screen: &cli.Screen{Writer: &out}}).show(requested(text), nil); err != nil {
			t.Fatal(err)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if len([]rune(line))+strings.Count(line, "\u4e16") > 80 || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%q would wrap, or act on a terminal", line)
			}
			if rest := strings.TrimSpace(line); !strings.HasPrefix(rest, "|") && !strings.HasPrefix(rest, "+") {
				label, _, _ := strings.Cut(line, ":")
				found = append(found, label)
			}
		}
		return found
	}
	for _, text := range disguises {
		if diff := cmp.Diff(labels("plain"), labels(text)); diff != "" {
			t.Errorf("%q changes the lines outside the margin: %s", text, diff)
		}
	}
}

func TestManifestsAreShownExactlyAndInASCII(t *testing.T) {
	for _, text := range disguises {
		want, got := map[string]any{"key": text}, map[string]any{}
		shown, err := exactYAML(want)
		if err = errors.Join(err, yaml.Unmarshal([]byte(shown), &got)); err != nil || !cmp.Equal(got, want) ||
			strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is shown as %q: %v", text, shown, err)
		}
	}
}

func TestConflictIsRetriedOnlyForTheSamePermit(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*addons.ResourcePermit)
		patches int
		want    string
	}{
		"harmless change":  {func(*addons.ResourcePermit) {}, 2, "<nil>"},
		"another permit":   {func(p *addons.ResourcePermit) { p.UID = "second" }, 1, "was replaced"},
		"another snapshot": {func(p *addons.ResourcePermit) { p.Status.Request.Duration = "9h" }, 1, "no longer has"},
		"decided":          {func(p *addons.ResourcePermit) { p.Status.Phase = addons.PhaseDenied }, 1, "has become Denied"},
		"endless conflict": {func(p *addons.ResourcePermit) { p.ResourceVersion = "3" }, 4, "stale"},
	} {
		t.Run(name, func(t *testing.T) {
			current, patches := requested("a"), 0
			current.ResourceVersion = "2"
			test.change(current)
			client := &fake.FakeAddonsV1beta2{Fake: &clienttesting.Fake{}}
			client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
				if patch, ok := action.(clienttesting.PatchAction); ok {
					if patches++; !strings.Contains(string(patch.GetPatch()), `"resourceVersion":"2"`) {
						return true, nil, apierrors.NewConflict(addons.Resource("resourcepermits"), "fix", errors.New("stale"))
					}
				}
				return true, current, nil
			})
			_, err := send(t.Context(), client.ResourcePermits(""), requested("a"), statusPatch{Phase: addons.PhaseApproved, Review: &addons.Review{}})
			if patches != test.patches || !strings.Contains(fmt.Sprint(err), test.want) {
				t.Errorf("got %d patches and %v, want %d and %s", patches, err, test.patches, test.want)
			}
		})
	}
}

func TestContradictoryFlagsAreRefused(t *testing.T) {
	for _, r := range []review{{approve: true, deny: true}, {deny: true, duration: "1h"}, {everywhere: true}, {format: cli.JSON}} {
		if r.checkFlags() == nil {
			t.Errorf("%+v passed", r)
		}
	}
}

func TestWaitingEndsWhenAPermitCannotBecomeActive(t *testing.T) {
	unready := []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Message: "no\nsuch object"}}
	for want, status := range map[string]addons.ResourcePermitStatus{
		"<nil>":           {Phase: addons.PhaseCreated},
		`no\nsuch object`: {Phase: addons.PhaseCreated, Conditions: unready},
		"has expired":     {Phase: addons.PhaseExpired},
		"denied by lead":  {Phase: addons.PhaseExpired, Review: &addons.Review{Verdict: addons.VerdictDenied, Reviewer: &addons.Entity{Name: "lead"}}},
	} {
		if got := fmt.Sprint(setback(&status)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
