package permits

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	typed "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/addons/v1beta2"
)

// move is a command that asks for a phase and has nothing else to say.
type move struct {
	verb, short, outcome string
	to                   addons.Phase
	// from is for completion. The server decides what is allowed.
	from func(addons.Phase) bool
}

var moves = []move{
	{"activate", "Start an approved permit now, ahead of its start time", "is being activated", addons.PhaseActive, is(addons.PhaseApproved)},
	{"expire", "End a permit, and have its objects removed", "expired", addons.PhaseExpired, func(p addons.Phase) bool { return p != addons.PhaseExpired }},
	{"retry", "Repeat the failed preflight or activation of a permit", "is being retried", addons.PhaseRetrying, is(addons.PhaseFailed)},
}

func is(phase addons.Phase) func(addons.Phase) bool {
	return func(other addons.Phase) bool { return other == phase }
}

func (m move) command(env *cli.Env) *cobra.Command {
	var format cli.Format
	command := &cobra.Command{
		Use:               m.verb + " PERMIT",
		Short:             m.short,
		Example:           "  kubectl tenure " + m.verb + " fix-checkout -n storefront-prod",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completePermits(env, m.from),
		RunE: func(command *cobra.Command, args []string) error {
			client, permit, err := getPermit(command.Context(), env, args[0])
			if err != nil {
				return err
			}
			if permit.Status.Phase == m.to {
				return report(env, format, permit, "is already "+string(m.to))
			}
			status := statusPatch{Phase: m.to, asRequestor: m.to != addons.PhaseActive && !mayReview(command.Context(), env, permit)}
			if permit, err = send(command.Context(), client, permit, status); err != nil {
				return err
			}
			return report(env, format, permit, m.outcome)
		},
	}
	format.AddFlag(command)
	return command
}

func mayReview(ctx context.Context, env *cli.Env, permit *addons.ResourcePermit) bool {
	cluster, err := env.Connect()
	return err != nil || cluster.May(ctx, authorizationv1.ResourceAttributes{
		Verb: "patch", Group: cluster.Served(addons.SchemeGroupVersion).Group, Resource: "resourcepermits", Subresource: "status", Namespace: permit.Namespace, Name: permit.Name,
	})
}

func permitsIn(cluster *cli.Cluster, namespace string) typed.ResourcePermitInterface {
	return cluster.Tenure.AddonsV1beta2().ResourcePermits(namespace)
}

func getPermit(ctx context.Context, env *cli.Env, name string) (typed.ResourcePermitInterface, *addons.ResourcePermit, error) {
	cluster, err := env.Connect()
	if err != nil {
		return nil, nil, err
	}
	client := permitsIn(cluster, cluster.Namespace)
	// What the commands print is accepted as a name.
	permit, err := client.Get(ctx, strings.TrimPrefix(name, "resourcepermit/"), metav1.GetOptions{})
	return client, permit, explain(err)
}

// statusPatch is as much of a status as the server takes from a caller.
type statusPatch struct {
	Phase     addons.Phase     `json:"phase,omitempty"`
	Review    *addons.Review   `json:"review,omitempty"`
	Request   *addons.Snapshot `json:"request,omitempty"`
	Extension *extensionPatch  `json:"extension,omitempty"`

	asRequestor bool
}

func (s statusPatch) subresource() string {
	if s.asRequestor {
		return "requestor"
	}
	return "status"
}

// send writes a status to the permit that the user saw. It follows other
// people's writes only while they leave that permit and its snapshot as they were.
func send(ctx context.Context, client typed.ResourcePermitInterface, seen *addons.ResourcePermit, status statusPatch) (*addons.ResourcePermit, error) {
	var written *addons.ResourcePermit
	current := seen
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if current == nil {
			if current, err = client.Get(ctx, seen.Name, metav1.GetOptions{}); err != nil {
				return err
			}
			if err := checkUnchanged(seen, current, status); err != nil {
				return fmt.Errorf("resourcepermit/%s %w; nothing was changed", seen.Name, err)
			}
		}
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   statusPatch       `json:"status"`
		}{metav1.ObjectMeta{ResourceVersion: current.ResourceVersion}, status})
		if err != nil {
			return err
		}
		current = nil
		written, err = client.Patch(ctx, seen.Name, types.MergePatchType, patch, metav1.PatchOptions{}, status.subresource())
		return err
	})
	return written, explain(err)
}

func checkUnchanged(seen, current *addons.ResourcePermit, status statusPatch) error {
	switch {
	case current.UID != seen.UID:
		return errors.New("was replaced by another permit of that name")
	case !equality.Semantic.DeepEqual(current.Status.Request, seen.Status.Request):
		return errors.New("no longer has the objects or terms that were read")
	case status.Extension != nil && len(current.Status.Extensions) != len(seen.Status.Extensions):
		return errors.New("has had an extension decided meanwhile")
	case status.Review != nil && current.Status.Phase != addons.PhaseRequested:
		return fmt.Errorf("has become %s meanwhile", current.Status.Phase)
	}
	return nil
}
