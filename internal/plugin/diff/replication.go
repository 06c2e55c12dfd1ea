package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/plugin/manifest"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// replication is one replication in a file.
type replication struct {
	kind, where string
	request     capsule.ReplicationPreview
	rollout     *capsule.Rollout
}

func (r *replication) String() string {
	return r.kind + " " + strings.TrimPrefix(r.request.Namespace+"/"+r.request.Name, "/")
}

func replicationIn(document manifest.Document) (*replication, error) {
	r := &replication{kind: document.Object.GetKind(), where: document.Where()}
	var metadata metav1.ObjectMeta
	var err error
	if r.kind == capsule.TenantResourceKind {
		var object capsule.TenantResource
		err = document.Into(&object)
		metadata, r.request.Spec.TenantResource, r.rollout = object.ObjectMeta, &object.Spec, object.Spec.Rollout
	} else {
		var object capsule.GlobalTenantResource
		err = document.Into(&object)
		object.Namespace = ""
		metadata, r.request.Spec.GlobalTenantResource, r.rollout = object.ObjectMeta, &object.Spec, object.Spec.Rollout
	}
	switch want := capsule.SchemeGroupVersion.String(); {
	case document.Object.GetAPIVersion() != want:
		return nil, fmt.Errorf("%s: apiVersion: a %s must have %s", r.where, r.kind, want)
	case err != nil:
		return nil, err
	case metadata.Name == "":
		return nil, fmt.Errorf("%s: metadata.name is required", r.where)
	}
	r.request.ObjectMeta = metav1.ObjectMeta{Name: metadata.Name, Namespace: metadata.Namespace, Labels: metadata.Labels, Annotations: metadata.Annotations}
	return r, nil
}

// place gives a TenantResource its namespace, as kubectl apply would.
func (r *replication) place(flag, fallback string) error {
	if r.kind != capsule.TenantResourceKind {
		return nil
	}
	if own := r.request.Namespace; own != "" && flag != "" && own != flag {
		return fmt.Errorf("%s: metadata.namespace is %q, but -n is %q", r.where, own, flag)
	}
	r.request.Namespace = cmp.Or(r.request.Namespace, fallback)
	return nil
}

func (r *replication) ask(ctx context.Context, cluster *cli.Cluster, progress *cli.Screen) (answer, error) {
	preview, err := r.preview(ctx, cluster, progress)
	if err != nil {
		return answer{}, fmt.Errorf("%s: %w", r.where, err)
	}
	return answer{preview, statusOf(preview.Status.Targets), func(out *cli.Screen) { printPreview(out, r.String(), r.rollout, preview.Status) }}, nil
}

// preview joins the pages into one answer, and shows its progress on a terminal.
func (r *replication) preview(ctx context.Context, cluster *cli.Cluster, progress *cli.Screen) (*capsule.ReplicationPreview, error) {
	show := func(text string) {
		if progress.Terminal {
			progress.Printf("\r\x1b[K%.*s", progress.Width()-1, cli.Text(text))
		}
	}
	defer show("")
	show("Previewing " + r.String())
	var targets []capsule.PreviewTarget
	for request := r.request; ; {
		page, err := r.post(ctx, cluster, &request)
		if err != nil {
			return nil, err
		}
		targets = append(targets, page.Status.Targets...)
		if request.Spec.Continue = page.Status.Continue; request.Spec.Continue == "" {
			page.SetGroupVersionKind(cluster.Served(capsule.SchemeGroupVersion).WithKind("ReplicationPreview"))
			page.Status.Targets = targets
			return page, nil
		}
		show(fmt.Sprintf("Previewed %d of %d destinations of %s", page.Status.Done, page.Status.Total, r))
	}
}

func (r *replication) post(ctx context.Context, cluster *cli.Cluster, request *capsule.ReplicationPreview) (page *capsule.ReplicationPreview, err error) {
	if client := cluster.Tenure.CapsuleV1beta2(); r.kind == capsule.TenantResourceKind {
		page, err = client.TenantResources(request.Namespace).Preview(ctx, request.Name, request, metav1.CreateOptions{})
	} else {
		page, err = client.GlobalTenantResources().Preview(ctx, request.Name, request, metav1.CreateOptions{})
	}
	// A replication that does not exist is no error, so unless the namespace is missing, the API is.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if details := status.Status().Details; details == nil || details.Kind != "namespaces" {
			return nil, fmt.Errorf("the cluster serves no previews in %s: Tenure is not installed, or has replications switched off", capsule.SchemeGroupVersion)
		}
	}
	return page, err
}
