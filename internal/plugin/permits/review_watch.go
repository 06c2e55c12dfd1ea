package permits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// feed prints each request for a review once.
type feed struct {
	*review
	// shown has the request that was last printed for each permit that still waits.
	shown map[types.UID]string
	// widths are those of the columns so far. They only grow, since earlier rows cannot be redrawn.
	widths []int
}

// watchWaiting prints what waits for a review, and then each new request, until it is interrupted.
func (r *review) watchWaiting(ctx context.Context, args []string) error {
	if len(args) > 0 || r.approve || r.deny || r.message != "" || r.terms() != nil {
		return errors.New("--watch is for the list, and decides on no permit")
	}
	cluster, err := r.env.Connect()
	if err != nil {
		return err
	}
	namespace, where := cluster.Namespace, "namespace "+cluster.Namespace
	if r.everywhere {
		namespace, where = metav1.NamespaceAll, "every namespace"
	}
	client := permitsIn(cluster, namespace)
	// The informer below outlasts an outage by trying again for ever, so a missing right must be found first.
	all, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return explain(err)
	}
	trial, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: all.ResourceVersion})
	if err != nil {
		return explain(err)
	}
	trial.Stop()
	r.env.Err.Printf("Watching for requests in %s. Press Ctrl-C to stop.\n", cli.Text(where))

	f := &feed{review: r, shown: map[types.UID]string{}}
	slices.SortStableFunc(all.Items, func(a, b addons.ResourcePermit) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for i := range all.Items {
		if err := f.show(&all.Items[i]); err != nil {
			return err
		}
	}
	_, err = watchtools.UntilWithSync(ctx, listWatch(client, ""), &addons.ResourcePermit{}, nil, func(event watch.Event) (bool, error) {
		permit, ok := event.Object.(*addons.ResourcePermit)
		if !ok {
			return false, nil
		}
		if event.Type == watch.Deleted {
			delete(f.shown, permit.UID)
			return false, nil
		}
		return false, f.show(permit.DeepCopy())
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *feed) show(permit *addons.ResourcePermit) error {
	request, waits := awaitedOf(permit)
	// An automatic permit passes through Requested with no review.
	if !waits || permit.Status.Request.Approvals.Auto && permit.Status.Phase == addons.PhaseRequested {
		delete(f.shown, permit.UID)
		return nil
	}
	if f.shown[permit.UID] == request.key {
		return nil
	}
	f.shown[permit.UID] = request.key
	if f.format != "" {
		if f.format == cli.YAML {
			f.env.Out.Printf("---\n")
		}
		return f.format.Print(f.env.Out, printable(f.env, permit))
	}
	row := []string{
		permit.Namespace, permit.Name, permit.Spec.Template.Name, permit.Spec.Requestor.Name, request.length,
		request.since.Local().Format("Jan _2 15:04"), cmp.Or(request.reason, "<none>"),
	}
	if f.widths == nil {
		f.widths = make([]int, len(row))
		f.print([]string{"NAMESPACE", "NAME", "TEMPLATE", "REQUESTOR", "FOR", "SINCE", "REASON"}, row)
	} else {
		f.print(row)
	}
	return nil
}

func (f *feed) print(rows ...[]string) {
	for _, row := range rows {
		for i := range row {
			row[i] = cli.Text(row[i])
			f.widths[i] = max(f.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row[:len(row)-1] {
			if i > 0 || f.everywhere {
				fmt.Fprintf(&line, "%-*s   ", f.widths[i], cell)
			}
		}
		reason := row[len(row)-1]
		if f.env.Out.Terminal {
			reason = clip(reason, f.env.Out.Width()-utf8.RuneCountInString(line.String()))
		}
		f.env.Out.Printf("%s%s\n", line.String(), reason)
	}
}
