package registration

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/names"
)

var clashing = metrics.NewGaugeVec(&metrics.GaugeOpts{
	Name: "tenure_api_clash", Help: "Whether something else holds the name of an API, or has CRDs that the API hides.", StabilityLevel: metrics.ALPHA,
}, []string{"group_version"})

func init() { legacyregistry.MustRegister(clashing) }

// Holder says who has a group version in the cluster.
type Holder struct {
	// Ours is its APIService, if a server registered that.
	Ours *apiregistrationv1.APIService
	// Service is the other server that serves it, if there is one.
	Service string
	// CRDs are those that serve it, or would if Ours did not hide them.
	CRDs []string
}

// Other reports whether something else than this server has the group version. A name that the server has
// registered stays its own: a CRD that came later has never been reachable there, and the server's objects have.
func (h Holder) Other() bool { return h.Ours == nil && h.contested() }

func (h Holder) contested() bool { return h.Service != "" || len(h.CRDs) > 0 }

// String names that other holder.
func (h Holder) String() string {
	if h.Service != "" {
		return "the Service " + h.Service
	}
	return "the CustomResourceDefinitions " + strings.Join(h.CRDs, ", ")
}

// Holder reads who has a group version now.
func (a *APIServices) Holder(ctx context.Context, gv schema.GroupVersion) (Holder, error) {
	crds, err := a.listCRDs(ctx)
	if err != nil {
		return Holder{}, err
	}
	return a.holder(ctx, gv, crds)
}

func (a *APIServices) holder(ctx context.Context, gv schema.GroupVersion, crds []metav1.PartialObjectMetadata) (holder Holder, err error) {
	name := API{GroupVersion: gv}.Name()
	live, err := a.services.Get(ctx, name, metav1.GetOptions{})
	switch ours := a.config.Service; {
	case apierrors.IsNotFound(err):
	case err != nil:
		return holder, fmt.Errorf("read APIService %s: %w", name, err)
	case Owned(live):
		holder.Ours = live
	case live.Spec.Service != nil && (live.Spec.Service.Namespace != ours.Namespace || live.Spec.Service.Name != ours.Name):
		holder.Service = live.Spec.Service.Namespace + "/" + live.Spec.Service.Name
	}
	holder.CRDs, err = a.crdsServing(ctx, gv, crds)
	return holder, err
}

// Clash returns who has one of the server's APIs, if that was contested at the last sync. Any goroutine may call it.
func (a *APIServices) Clash(gv schema.GroupVersion) Holder {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.clashes[gv]
}

// Registered returns the server's APIs that nothing else holds. Any goroutine may call it.
func (a *APIServices) Registered() []API {
	return slices.DeleteFunc(slices.Clone(a.wanted.APIs), func(api API) bool { return a.Clash(api.GroupVersion).Other() })
}

// published returns the clashes as clients are told of them.
func (a *APIServices) published() names.Clashes {
	clashes := names.Clashes{}
	for _, api := range a.wanted.APIs {
		if holder := a.Clash(api.GroupVersion); holder.contested() {
			clashes[api.String()] = names.Clash{
				Other: holder.String(), Served: !holder.Other(), Remedy: api.Room, Serves: api.Annotations[names.Annotation],
			}
		}
	}
	return clashes
}

// survey finds the clashes, and reports those that have changed. It leaves them as they were if a read fails.
func (a *APIServices) survey(ctx context.Context) error {
	crds, err := a.listCRDs(ctx)
	if err != nil {
		return err
	}
	found, changed := map[schema.GroupVersion]Holder{}, false
	for _, api := range a.wanted.APIs {
		holder, err := a.holder(ctx, api.GroupVersion, crds)
		if err != nil {
			return err
		}
		if holder.contested() {
			found[api.GroupVersion] = holder
		}
		before := a.Clash(api.GroupVersion)
		news := holder.Other() != before.Other() || holder.String() != before.String()
		reportClash(ctx, api, holder, news)
		changed = changed || news
	}
	a.mu.Lock()
	a.clashes = found
	a.mu.Unlock()
	if changed && a.OnClash != nil {
		a.OnClash()
	}
	return nil
}

func reportClash(ctx context.Context, api API, holder Holder, news bool) {
	gauge := clashing.WithLabelValues(api.String())
	if !holder.contested() {
		gauge.Set(0)
		return
	}
	gauge.Set(1)
	message := "An API hides the objects of other definitions"
	if holder.Other() {
		message = "An API is not served, because something else holds its name. Its stored objects are still acted on"
	}
	if news {
		klog.FromContext(ctx).Error(nil, message, "api", api.String(), "other", holder.String(), "remedy", api.Room)
	}
}

// listCRDs lists only metadata, since a cluster's schemas can run to many megabytes.
func (a *APIServices) listCRDs(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	all, err := a.metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list CustomResourceDefinitions: %w", err)
	}
	return all.Items, nil
}

// crdsServing names those of the CRDs that serve a group version. It reads only the group's own.
func (a *APIServices) crdsServing(ctx context.Context, gv schema.GroupVersion, crds []metav1.PartialObjectMetadata) ([]string, error) {
	var names []string
	for _, item := range crds {
		if _, group, _ := strings.Cut(item.Name, "."); group != gv.Group {
			continue
		}
		crd, err := a.crds.CustomResourceDefinitions().Get(ctx, item.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("read CustomResourceDefinition %s: %w", item.Name, err)
		}
		if err == nil && apihelpers.HasServedCRDVersion(crd, gv.Version) {
			names = append(names, item.Name)
		}
	}
	return names, nil
}
