package diff

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// patch is what a window does to a participant.
const patch capsule.PreviewAction = "Patch"

// window is one ChangeWindow in a file.
type window struct {
	where string
	v1alpha1.ChangeWindow
}

func windowIn(document manifest.Document) (*window, error) {
	w := &window{where: document.Where()}
	if want := v1alpha1.SchemeGroupVersion.String(); document.Object.GetAPIVersion() != want {
		return nil, fmt.Errorf("%s: apiVersion: a %s must have %s", w.where, v1alpha1.ChangeWindowKind, want)
	}
	if err := document.Into(&w.ChangeWindow); err != nil {
		return nil, err
	}
	if w.Name == "" {
		return nil, fmt.Errorf("%s: metadata.name is required", w.where)
	}
	return w, nil
}

// place does nothing, since a window is in no namespace.
func (*window) place(_, _ string) error { return nil }

func (w *window) ask(ctx context.Context, cluster *cli.Cluster, _ *cli.Screen) (answer, error) {
	request := &v1alpha1.ChangeWindowPreview{ObjectMeta: metav1.ObjectMeta{Name: w.Name}, Spec: &w.Spec}
	preview, err := cluster.Tenure.AddonsV1alpha1().ChangeWindows().Preview(ctx, w.Name, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("the cluster serves no previews in %s: Tenure is not installed, is older than this plugin, or has windows switched off", v1alpha1.SchemeGroupVersion)
	}
	if err != nil {
		return answer{}, fmt.Errorf("%s: %w", w.where, err)
	}
	preview.SetGroupVersionKind(cluster.Served(v1alpha1.SchemeGroupVersion).WithKind("ChangeWindowPreview"))
	return w.answerOf(preview), nil
}

func (w *window) answerOf(preview *v1alpha1.ChangeWindowPreview) answer {
	var targets []capsule.PreviewTarget
	counts, prepared := map[capsule.PreviewAction]int{}, 0
	for _, participant := range preview.Status.Participants {
		target := w.outcomeOf(participant)
		targets = append(targets, target)
		if counts[target.Action]++; isPrepared(participant) {
			prepared++
		}
	}
	unlisted := max(int(preview.Status.Total)-prepared, 0)
	counts[patch] += unlisted
	a := answer{object: preview, status: statusOf(targets)}
	if preview.Status.Problem != "" {
		a.status = statusFailure
	}
	a.print = func(out *cli.Screen) {
		out.Printf("%s\n", out.Paint(cli.Bold, cli.Text(v1alpha1.ChangeWindowKind+" "+w.Name)))
		if unlisted > 0 && preview.Status.Problem == "" {
			printRemark(out, "note: "+cli.Count(unlisted, "more participant")+" would be patched, beyond those that a preview lists")
		}
		for _, g := range grouped(targets) {
			printGroup(out, g, nil)
		}
		out.Printf("\n")
		if problem := preview.Status.Problem; problem != "" {
			out.Paragraph("", 0, "Nothing would be patched: "+problem)
		} else {
			out.Printf("%s\n", tally(func(action capsule.PreviewAction) int { return counts[action] }))
		}
	}
	return a
}

// isPrepared tells a start step whose dry run was refused from an object that has no steps to show.
func isPrepared(p v1alpha1.PreviewParticipant) bool {
	return p.Failure == "" || p.OnStart != "" || p.OnEnd != ""
}

// outcomeOf puts a participant in the terms of a replication's target, so that both are grouped and printed alike.
func (w *window) outcomeOf(p v1alpha1.PreviewParticipant) capsule.PreviewTarget {
	t := capsule.PreviewTarget{Action: patch, APIVersion: p.APIVersion, Kind: p.Kind, Namespace: p.Namespace, Name: p.Name, Message: "action " + p.Action}
	if t.Name == "" {
		t.Name = "objects"
	}
	if p.OnStart != "" {
		t.Diff = changes(p.Before, p.OnStart)
	}
	switch {
	case !isPrepared(p) && w.Spec.OnPrepareError == v1alpha1.PrepareErrorSkip:
		t.Action, t.Message = capsule.PreviewSkip, t.Message+": "+p.Failure
	case p.Failure != "":
		t.Action, t.Message = capsule.PreviewFail, t.Message+": "+p.Failure
	case slices.ContainsFunc(w.Spec.Actions, func(a v1alpha1.Action) bool { return a.Name == p.Action && a.OnEnd == nil }):
		t.Message += ", which has no end step"
	case sameFields(p.OnEnd, p.Before):
		t.Message += ", undone at the end"
	default:
		t.Diff += "at the end:\n" + changes(p.OnStart, p.OnEnd)
	}
	return t
}

// sameFields reports whether two YAML texts set the same values. An empty map, as in the step "spec: {}", sets none.
func sameFields(a, b string) bool {
	var left, right map[string]any
	// Several patches, or a text that was cut short, can only be compared as text.
	if strings.Contains(a+b, "---\n") || yaml.Unmarshal([]byte(a), &left) != nil || yaml.Unmarshal([]byte(b), &right) != nil {
		return a == b
	}
	return maps.EqualFunc(withoutEmptyMaps(left), withoutEmptyMaps(right), reflect.DeepEqual)
}

func withoutEmptyMaps(fields map[string]any) map[string]any {
	maps.DeleteFunc(fields, func(_ string, value any) bool {
		nested, isMap := value.(map[string]any)
		return isMap && len(withoutEmptyMaps(nested)) == 0
	})
	return fields
}

// changes compares two YAML texts. It shows all their lines, as they hold only the fields of one step.
func changes(from, to string) string {
	if from == to {
		return " " + strings.ReplaceAll(strings.TrimSuffix(to, "\n"), "\n", "\n ") + "\n"
	}
	// The edits come from the same text, so they always fit it.
	unified, _ := udiff.ToUnified("", "", from, udiff.Lines(from, to), len(from))
	var lines strings.Builder
	_, hunk, _ := strings.Cut(unified, " @@\n")
	for line := range strings.Lines(hunk) {
		// A backslash starts the remark that a text lacks its last line break.
		if !strings.HasPrefix(line, `\`) {
			lines.WriteString(line)
		}
	}
	return lines.String()
}
