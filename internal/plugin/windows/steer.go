package windows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

const (
	defaultLength, maxLength = 2 * time.Hour, 168 * time.Hour

	// formerManager is the field manager of earlier releases of this plugin.
	formerManager = "kubectl-tenure"
)

// An edit of the exemptions conflicts with other teams' edits and with every status write.
var conflictBackoff = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 1}

// steering is one run of wake or sleep.
type steering struct {
	env    *cli.Env
	state  v1alpha1.When
	length time.Duration
	cancel bool
	reason string
	format cli.Format

	cluster    *cli.Cluster
	name       string
	now, until time.Time
}

func wakeCommand(env *cli.Env) *cobra.Command {
	return (&steering{env: env, state: v1alpha1.WhenInactive}).bind(&cobra.Command{
		Use:   "wake WINDOW",
		Short: "Hold a change window closed, or with -n exempt one namespace from it",
		Long: `Hold a change window closed for a while, so that its objects are restored.
With -n, exempt that namespace and leave the others as they are. The namespace
of the current context is not used.

If you may not patch the window, -n requests a permit in that namespace from the
global template exempt-WINDOW, and waits until it is active or needs a review.`,
		Example: `  # Work late in one namespace
  kubectl tenure wake nightly-downscale -n storefront-test --for 3h --reason "release rehearsal"

  # Wake every namespace, then hand back to the schedule early
  kubectl tenure wake nightly-downscale --for 8h
  kubectl tenure wake nightly-downscale --cancel`,
	})
}

func sleepCommand(env *cli.Env) *cobra.Command {
	return (&steering{env: env, state: v1alpha1.WhenActive}).bind(&cobra.Command{
		Use:   "sleep WINDOW",
		Short: "Hold a change window open, or with -n end one namespace's exemption",
		Long: `Hold a change window open for a while, so that its start steps run now.
With -n, end that namespace's exemption: the rules hold there again at once, and
its objects rejoin with the next window, or at once with lateJoin. The namespace
of the current context is not used.`,
		Example: `  # Start the night early
  kubectl tenure sleep nightly-downscale --for 4h

  # Done working late
  kubectl tenure sleep nightly-downscale -n storefront-test`,
	})
}

func (s *steering) bind(command *cobra.Command) *cobra.Command {
	command.Flags().DurationVar(&s.length, "for", defaultLength, "How long, such as 90m or 48h; at most 168h")
	command.Flags().BoolVar(&s.cancel, "cancel", false, "Remove the override, or with -n the exemption")
	command.Flags().StringVar(&s.reason, "reason", "", "Why, in at most 256 characters; it is kept in the window")
	command.MarkFlagsMutuallyExclusive("for", "cancel")
	command.MarkFlagsMutuallyExclusive("reason", "cancel")
	s.format.AddFlag(command)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.env.CompleteNames(resource, cli.ClusterWide)(command, args, typed)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := s.complete(command, args); err != nil {
			return err
		}
		return s.run(command.Context())
	}
	return command
}

func (s *steering) complete(command *cobra.Command, args []string) (err error) {
	switch namespace := s.env.NamespaceFlag(); {
	case len(args) != 1:
		return errors.New(`name one change window: "kubectl tenure windows" lists them`)
	case s.length < time.Second || s.length > maxLength:
		return errors.New("--for must be between 1s and 168h")
	case namespace == "" && command.Flags().Changed("namespace"):
		// An unset shell variable must not turn one namespace into all.
		return errors.New("-n is empty: name a namespace, or leave -n out to steer the whole window")
	case namespace != "" && s.state == v1alpha1.WhenActive && command.Flags().Changed("for"):
		return errors.New("a window cannot open for one namespace: sleep -n only ends its exemption, and takes no --for")
	case namespace != "" && s.state == v1alpha1.WhenActive && s.reason != "":
		return errors.New("sleep -n removes an exemption, so there is nowhere to keep a --reason")
	}
	s.now = time.Now()
	s.until = s.now.Add(s.length).Truncate(time.Second)
	if s.name, err = windowName(args[0]); err == nil {
		s.cluster, err = s.env.Connect()
	}
	return err
}

// outcome is the window as stored, and what was done to it.
type outcome struct {
	window *v1alpha1.ChangeWindow
	done   string
}

// exempts reports whether the command, given a namespace, adds its exemption. Otherwise it removes it.
func (s *steering) exempts() bool { return s.state == v1alpha1.WhenInactive && !s.cancel }

func (s *steering) run(ctx context.Context) error {
	namespace := s.env.NamespaceFlag()
	if namespace != "" && !s.mayPatch(ctx) {
		return s.requestExemption(ctx, namespace)
	}
	var result outcome
	err := retry.RetryOnConflict(conflictBackoff, func() (err error) {
		if namespace != "" {
			result, err = s.exempt(ctx, namespace)
		} else {
			result, err = s.override(ctx)
		}
		return err
	})
	if err != nil {
		return explain(err)
	}
	s.retireFormerManager(ctx, result.window)
	if result.window.Spec.Suspend {
		s.warn("the window is suspended, so this has no effect until spec.suspend is taken off")
	}
	if s.format != "" {
		result.window.SetGroupVersionKind(s.cluster.Served(resource.GroupVersion()).WithKind(v1alpha1.ChangeWindowKind))
		result.window.ManagedFields = nil
		return s.format.Print(s.env.Out, result.window)
	}
	s.env.Out.Printf("%s\n", cli.Text("changewindow/"+s.name+" "+result.done))
	return nil
}

// overridePatch sends null for no reason, since a merge patch would otherwise keep that of the last override.
type overridePatch struct {
	State  v1alpha1.When `json:"state"`
	Until  metav1.Time   `json:"until"`
	Reason *string       `json:"reason"`
}

func (s *steering) override(ctx context.Context) (outcome, error) {
	var override *overridePatch
	done := "follows its schedule"
	if !s.cancel {
		override = &overridePatch{State: s.state, Until: metav1.NewTime(s.until)}
		if s.reason != "" {
			override.Reason = &s.reason
		}
		done = fmt.Sprintf("held %s until %s", stateWord(s.state), moment(s.until, s.now))
	}
	window, err := s.patchSpec(ctx, "", "override", override)
	if err == nil && !s.cancel && s.state == v1alpha1.WhenInactive &&
		slices.ContainsFunc(window.Spec.Admission, func(rule v1alpha1.Rule) bool { return rule.When == v1alpha1.WhenInactive }) {
		s.warn("this window has rules that deny writes while it is closed")
	}
	return outcome{window, done}, err
}

// exempt drops the exemptions that have run out, since they count towards the list's limit.
func (s *steering) exempt(ctx context.Context, namespace string) (outcome, error) {
	window, err := s.cluster.Tenure.AddonsV1alpha1().ChangeWindows().Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return outcome{}, err
	}
	own := func(e v1alpha1.Exemption) bool { return e.Name == namespace }
	exemptions := slices.DeleteFunc(unexpired(window.Spec.ExemptNamespaces, s.now), own)
	done := "no longer exempts " + namespace
	if s.exempts() {
		if err := s.checkSelected(ctx, window, namespace); err != nil {
			return outcome{}, err
		}
		exemptions = append(exemptions, v1alpha1.Exemption{Name: namespace, Until: metav1.NewTime(s.until), Reason: s.reason})
		done = fmt.Sprintf("exempts %s until %s", namespace, moment(s.until, s.now))
	} else if !slices.ContainsFunc(window.Spec.ExemptNamespaces, own) {
		return outcome{window, "unchanged: " + namespace + " is not exempt"}, nil
	}
	window, err = s.patchSpec(ctx, window.ResourceVersion, "exemptNamespaces", exemptions)
	return outcome{window, done}, err
}

func (s *steering) warn(text string) { s.env.Err.Printf("Warning: %s\n", cli.Text(text)) }

// patchSpec sets one field of the spec with a merge patch, which a resourceVersion makes conditional.
func (s *steering) patchSpec(ctx context.Context, resourceVersion, name string, value any) (*v1alpha1.ChangeWindow, error) {
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata,omitzero"`
		Spec     map[string]any    `json:"spec"`
	}{metav1.ObjectMeta{ResourceVersion: resourceVersion}, map[string]any{name: value}})
	if err != nil {
		return nil, fmt.Errorf("encode the patch: %w", err)
	}
	return s.cluster.Tenure.AddonsV1alpha1().ChangeWindows().Patch(ctx, s.name, types.MergePatchType, patch, metav1.PatchOptions{})
}

// retireFormerManager takes that manager's entry off the window, and leaves its values. It still owns
// what a patch did not change, such as an override's state, and Flux would remove that half of a control.
func (s *steering) retireFormerManager(ctx context.Context, window *v1alpha1.ChangeWindow) {
	i := slices.IndexFunc(window.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == formerManager })
	if i < 0 {
		return
	}
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/metadata/managedFields/%[1]d/manager", "value": %[2]q},
		{"op": "remove", "path": "/metadata/managedFields/%[1]d"}]`, i, formerManager)
	if _, err := s.cluster.Tenure.AddonsV1alpha1().ChangeWindows().Patch(ctx, s.name, types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
		s.warn(fmt.Sprintf("the field manager %s stays on the window, and Flux removes what it owns: %v", formerManager, err))
	}
}

// checkSelected catches a mistyped namespace or the wrong window, if the user may read the namespace.
func (s *steering) checkSelected(ctx context.Context, window *v1alpha1.ChangeWindow, name string) error {
	namespace, err := s.cluster.Kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	spec := window.Spec
	spec.ExemptNamespaces = nil
	if compiled, invalid := windowspec.Compile(&spec, field.NewPath("spec")); len(invalid) == 0 && !compiled.Selects(namespace, "", s.now) {
		s.warn("the window does not select " + name)
	}
	return nil
}
