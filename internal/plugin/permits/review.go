package permits

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/phase"
)

type review struct {
	env *cli.Env

	approve, deny, noColour, everywhere bool
	message                             string
	duration                            durationFlag
	keepFor                             retentionFlag
	start                               timeFlag
	format                              cli.Format
	watch                               bool
}

func newReview(env *cli.Env) *cobra.Command {
	r := &review{env: env}
	command := &cobra.Command{
		Use:   "review [PERMIT]",
		Short: "Approve or deny a permit or its extension, or list those that are waiting",
		Example: `  # What is waiting?
  kubectl tenure review -n storefront-prod

  # Read what a permit would create, then decide
  kubectl tenure review fix-checkout -n storefront-prod

  # Approve for less than was asked, with no question
  kubectl tenure review fix-checkout --approve --duration 15m -m "be quick"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completePermits(env, is(addons.PhaseRequested)),
		RunE: func(command *cobra.Command, args []string) error {
			if r.watch {
				return r.watchWaiting(command.Context(), args)
			}
			if len(args) == 0 {
				return r.listWaiting(command.Context())
			}
			return r.decide(command.Context(), args[0])
		},
	}
	flags := command.Flags()
	flags.BoolVar(&r.approve, "approve", false, "Approve without asking")
	flags.BoolVar(&r.deny, "deny", false, "Deny without asking")
	flags.StringVarP(&r.message, "message", "m", "", "A comment to record with the verdict")
	flags.Var(&r.duration, "duration", "Approve for this long, such as 20m or 2d")
	flags.Var(&r.keepFor, "keep-for", "Keep the approved permit on record this long after it ends, such as 4w")
	flags.Var(&r.start, "start-time", "Start the approved permit at this RFC 3339 time")
	flags.BoolVar(&r.noColour, "no-color", false, "Print no colour")
	flags.BoolVarP(&r.everywhere, "all-namespaces", "A", false, "List what is waiting in every namespace")
	flags.BoolVarP(&r.watch, "watch", "w", false, "List what is waiting, and then each request as it comes")
	r.format.AddFlag(command)
	return command
}

// terms are what an approval changes, or nil.
func (r *review) terms() *addons.Snapshot {
	if r.duration == "" && r.keepFor == "" && r.start.at == nil {
		return nil
	}
	return &addons.Snapshot{Duration: managed.Duration(r.duration), KeepFor: addons.Retention(r.keepFor), StartTime: r.start.at}
}

func (r *review) checkFlags() error {
	switch {
	case r.approve && r.deny:
		return errors.New("give --approve or --deny, not both")
	case r.deny && r.terms() != nil:
		return errors.New("--duration, --keep-for and --start-time are for an approval, not for --deny")
	case r.everywhere:
		return errors.New("--all-namespaces is for the list; name a permit's namespace with -n")
	case r.format != "" && !r.approve && !r.deny:
		return errors.New("--output needs --approve or --deny; to print a permit, use kubectl get")
	}
	return nil
}

func (r *review) decide(ctx context.Context, name string) error {
	if err := r.checkFlags(); err != nil {
		return err
	}
	client, permit, err := getPermit(ctx, r.env, name)
	if err != nil {
		return err
	}
	if phase.ExtensionTimedOut(&permit.Status, time.Now()) {
		return fmt.Errorf("the time for a review of the extension of resourcepermit/%s has run out; its requestor can ask again", permit.Name)
	}
	if _, waits := awaitedOf(permit); !waits {
		return fmt.Errorf("resourcepermit/%s is %s, and only a Requested permit or an extension can be reviewed", permit.Name, permit.Status.Phase)
	}
	extension := permit.Status.Extension != nil
	if extension && (r.keepFor != "" || r.start.at != nil) {
		return errors.New("--keep-for and --start-time do not apply to an extension")
	}
	approve := r.approve
	if !r.approve && !r.deny {
		if err := (sheet{r.env.Out, r.noColour}).show(permit, r.terms()); err != nil {
			return err
		}
		if approve, err = r.ask(ctx); err != nil {
			return err
		}
	}
	if extension {
		return r.decideExtension(ctx, client, permit, approve)
	}
	status := statusPatch{Phase: addons.PhaseDenied, Review: &addons.Review{Message: r.message}}
	if approve {
		status.Phase, status.Request = addons.PhaseApproved, r.terms()
	}
	if permit, err = send(ctx, client, permit, status); err != nil {
		return err
	}
	if permit.Status.Phase == addons.PhaseRequested {
		return report(r.env, r.format, permit, "has "+votes(permit)+" approvals")
	}
	return report(r.env, r.format, permit, strings.ToLower(string(status.Phase)))
}

// ask has no default answer, so that a stray Enter decides nothing.
func (r *review) ask(ctx context.Context) (approve bool, err error) {
	input := bufio.NewScanner(r.env.In)
	for {
		r.env.Out.Printf("Approve (y) or deny (n)? ")
		scanned := make(chan bool, 1)
		go func() { scanned <- input.Scan() }()
		var answered bool
		select {
		case answered = <-scanned:
		case <-ctx.Done():
		}
		if !answered || !r.env.Interactive() {
			r.env.Out.Printf("\n")
		}
		if !answered {
			return false, errors.New("no answer; nothing was changed")
		}
		switch strings.ToLower(strings.TrimSpace(input.Text())) {
		case "y", "yes":
			return true, nil
		case "n", "no":
			return false, nil
		}
	}
}

func (r *review) listWaiting(ctx context.Context) error {
	if r.approve || r.deny || r.message != "" || r.terms() != nil {
		return errors.New("name the permit to decide on")
	}
	cluster, err := r.env.Connect()
	if err != nil {
		return err
	}
	namespace, where := cluster.Namespace, "namespace "+cluster.Namespace
	if r.everywhere {
		namespace, where = metav1.NamespaceAll, "any namespace"
	}
	all, err := permitsIn(cluster, namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return explain(err)
	}
	var waiting []*addons.ResourcePermit
	for i := range all.Items {
		if _, waits := awaitedOf(&all.Items[i]); waits {
			waiting = append(waiting, printable(r.env, &all.Items[i]))
		}
	}
	slices.SortStableFunc(waiting, func(a, b *addons.ResourcePermit) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	switch {
	case r.format != "":
		return r.format.Print(r.env.Out, listOf(waiting))
	case len(waiting) == 0:
		r.env.Err.Printf("No permit is waiting for a review in %s.\n", cli.Text(where))
	default:
		r.printWaiting(waiting)
	}
	return nil
}

func (r *review) printWaiting(waiting []*addons.ResourcePermit) {
	rows := [][]string{{"NAMESPACE", "NAME", "TEMPLATE", "REQUESTOR", "FOR", "AGE", "REASON"}}
	for _, p := range waiting {
		request, _ := awaitedOf(p)
		rows = append(rows, []string{
			p.Namespace, p.Name, p.Spec.Template.Name, p.Spec.Requestor.Name, request.length,
			duration.HumanDuration(time.Since(request.since)), cmp.Or(request.reason, "<none>"),
		})
	}
	if !r.everywhere {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	printTable(r.env.Out, rows)
}

// votes is how many approvals a permit has, of those that it needs.
func votes(permit *addons.ResourcePermit) string {
	return fmt.Sprintf("%d of %d", len(votesOn(permit)), ptr.Deref(permit.Status.Request.Approvals.Required, 1))
}

// votesOn returns the votes on the permit's extension if one is waiting, and else those on the permit.
func votesOn(permit *addons.ResourcePermit) []addons.Vote {
	if waiting := permit.Status.Extension; waiting != nil {
		return waiting.Review.Approvals
	}
	return cmp.Or(permit.Status.Review, &addons.Review{}).Approvals
}

// awaited is a permit or an extension that waits for a reviewer.
type awaited struct {
	// key tells it from the permit's other requests.
	key            string
	since          time.Time
	length, reason string
}

func awaitedOf(permit *addons.ResourcePermit) (awaited, bool) {
	status := &permit.Status
	switch snapshot, extension := status.Request, status.Extension; {
	case snapshot == nil:
	case status.Phase == addons.PhaseRequested:
		return awaited{"permit", permit.CreationTimestamp.Time, lengthOf(snapshot.Duration), permit.Spec.Reason}, true
	case status.Phase == addons.PhaseActive && extension != nil && !phase.ExtensionTimedOut(status, time.Now()):
		return awaited{fmt.Sprint("extension ", len(status.Extensions)), extension.Timestamp.Time, string(extension.By) + " more", extension.Reason}, true
	}
	return awaited{}, false
}
