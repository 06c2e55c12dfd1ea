package cli

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

const discoveryTimeout = 10 * time.Second

// discoverNames takes every name to be ours if the server does not answer. A request then fails for the same
// reason, where a guess at Capsule's name could reach Capsule.
func (c *Cluster) discoverNames() names.Own {
	var list metav1.APIResourceList
	err := c.Kube.Discovery().RESTClient().Get().AbsPath("/apis", tenure.SchemeGroupVersion.String()).
		Timeout(discoveryTimeout).Do(context.Background()).Into(&list)
	if err != nil && !apierrors.IsNotFound(err) {
		return names.Own{Replications: true, Permits: true, Windows: true}
	}
	return names.InDiscovery(&list)
}

// Served returns the name under which the cluster serves one of Tenure's APIs, given Capsule's name for it.
func (c *Cluster) Served(gv schema.GroupVersion) schema.GroupVersion {
	if _, renamable := names.Resources[gv]; !renamable || c.names == nil {
		return gv
	}
	return c.names().Of(gv)
}

// ServedResource is like Served, for a resource of replications, permits or windows.
func (c *Cluster) ServedResource(resource schema.GroupVersionResource) schema.GroupVersionResource {
	return c.Served(resource.GroupVersion()).WithResource(resource.Resource)
}

// Served is Cluster.Served, for a command that has connected.
func (e *Env) Served(gv schema.GroupVersion) schema.GroupVersion {
	cluster, err := e.Connect()
	if err != nil {
		return gv
	}
	return cluster.Served(gv)
}
