package replication

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// A warning is a courtesy, so it may cost a write only this much.
const (
	discoveryTimeout  = 2 * time.Second
	maxDiscoveryCalls = 32
	// recentDiscovery lets the writes of one large apply share an answer.
	recentDiscovery = time.Second
)

// unservedKinds warns about the kinds that the cluster is known not to serve.
func (a *Admission) unservedKinds(ctx context.Context, spec *v1beta2.ReplicationSpec) []string {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()

	var warnings []string
	began, asked := time.Now(), sets.New[schema.GroupVersion]()
	for _, use := range validation.Kinds(spec) {
		gv := use.Kind.GroupVersion()
		if !asked.Has(gv) && asked.Len() >= maxDiscoveryCalls {
			continue
		}
		asked.Insert(gv)
		isKind := func(resource metav1.APIResource) bool { return resource.Kind == use.Kind.Kind }
		if slices.ContainsFunc(a.Discovery.List(ctx, gv, recentDiscovery).Resources, isKind) {
			continue
		}
		// Only an answer from during this request counts, so a kind that was just installed gets no warning.
		if listed := a.Discovery.List(ctx, gv, time.Since(began)); listed.Err == nil && !slices.ContainsFunc(listed.Resources, isKind) {
			warnings = append(warnings, fmt.Sprintf("%s: kind %s/%s is not served by the cluster", use.Path, gv, use.Kind.Kind))
		}
	}
	return warnings
}
