package diff

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// proposal is a replication or a window in a file.
type proposal interface {
	// place settles its namespace, from that of -n and that of the context.
	place(flag, fallback string) error
	ask(ctx context.Context, cluster *cli.Cluster, progress *cli.Screen) (answer, error)
}

// answer is what the server says that a proposal would do.
type answer struct {
	object runtime.Object
	status cli.ExitStatus
	print  func(*cli.Screen)
}

// read passes over other kinds, since replications and windows are kept beside their accounts and sources.
func (o *options) read() ([]proposal, error) {
	documents, err := o.files.Read(o.env.In)
	if err != nil {
		return nil, err
	}
	// A window always has something to patch, so beside replications it would hide whether those change anything.
	withWindows := o.windows || !slices.ContainsFunc(documents, isReplication)
	var proposals []proposal
	for _, document := range documents {
		var p proposal
		switch err = document.CheckKind(); {
		case err != nil:
		case isReplication(document):
			p, err = replicationIn(document)
		case isWindow(document) && withWindows:
			p, err = windowIn(document)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		proposals = append(proposals, p)
		o.documents = append(o.documents, document)
	}
	if len(proposals) == 0 {
		return nil, errors.New("the files hold no TenantResource or GlobalTenantResource, and no ChangeWindow; for other kinds use kubectl diff")
	}
	if others := len(documents) - len(proposals); others > 0 {
		o.env.Err.Printf("Left out %s of other kinds. Previews see the cluster as it is now.\n", cli.Count(others, "object"))
	}
	if !withWindows && slices.ContainsFunc(documents, isWindow) {
		o.env.Err.Printf("Add --windows to see what the ChangeWindows among them would patch.\n")
	}
	return proposals, nil
}

func isReplication(document manifest.Document) bool {
	kind := document.Object.GetKind()
	return kind == capsule.TenantResourceKind || kind == capsule.GlobalTenantResourceKind
}

func isWindow(document manifest.Document) bool {
	return document.Object.GetKind() == v1alpha1.ChangeWindowKind
}

// warnOfOtherNames tells the user of each manifest that kubectl would not send to Tenure.
func (o *options) warnOfOtherNames(cluster *cli.Cluster) {
	for _, document := range o.documents {
		if served := cluster.Served(document.Object.GroupVersionKind().GroupVersion()); served != document.WrittenAs {
			o.env.Err.Printf("Warning: %s: this previews it as %s, the name that Tenure has here. Change its apiVersion before you apply it.\n", cli.Text(document.Where()), served)
		}
	}
}
