package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// A warning is a courtesy, so it may cost a write only this much.
const (
	discoveryTimeout  = 2 * time.Second
	maxDiscoveryCalls = 32
)

// unservedKinds warns about the kinds that the cluster is known not to serve.
func (a *Admission) unservedKinds(ctx context.Context, spec *v1beta2.ReplicationSpec) []string {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()

	var warnings []string
	served := map[schema.GroupVersion]*metav1.APIResourceList{}
	for _, use := range validation.Kinds(spec) {
		gv := use.Kind.GroupVersion()
		if _, asked := served[gv]; !asked && len(served) < maxDiscoveryCalls {
			served[gv] = a.discover(ctx, gv)
		}
		isKind := func(resource metav1.APIResource) bool { return resource.Kind == use.Kind.Kind }
		if list := served[gv]; list != nil && !slices.ContainsFunc(list.APIResources, isKind) {
			warnings = append(warnings, fmt.Sprintf("%s: kind %s/%s is not served by the cluster", use.Path, gv, use.Kind.Kind))
		}
	}
	return warnings
}

// discover returns nil if the cluster could not say what it serves.
func (a *Admission) discover(ctx context.Context, gv schema.GroupVersion) *metav1.APIResourceList {
	list, err := a.Cluster.Discovery().ServerResourcesForGroupVersionWithContext(ctx, gv.String())
	switch {
	case apierrors.IsNotFound(err):
		return &metav1.APIResourceList{}
	case err != nil:
		return nil
	}
	return list
}
