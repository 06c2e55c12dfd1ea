// Package kinds maps kinds to resources. It tells a kind that is not served from a failed discovery, since
// only in the first case may the engine treat the objects of that kind as gone.
package kinds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/served"
)

// missingTTL is how long a miss is trusted. It is short, so that a new CRD is found soon.
const missingTTL = 250 * time.Millisecond

// Resource is where the cluster serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// GroupKind is the kind that the resource holds, as a Target names it.
func (r Resource) GroupKind() schema.GroupKind { return r.Recorded().GroupKind() }

// Prefix is the URL path of the resource's group version.
func (r Resource) Prefix() string { return served.Prefix(r.GroupVersion()) }

// IsNotServed reports whether err says that the cluster has no such kind.
func IsNotServed(err error) bool { return meta.IsNoMatchError(err) }

// Resolver is the part of a Mapper that most callers need.
type Resolver interface {
	Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error)
}

// Mapper maps kinds to resources, from cached discovery.
type Mapper struct {
	// Own maps each of the server's own kinds, by Capsule's name for it, to the name that is served. Either name
	// resolves to the served one. Set it before the first call.
	Own map[schema.GroupVersionKind]schema.GroupVersionKind

	cache served.Cache
	// schemas maps a group version to its *schemas.
	schemas sync.Map
}

// NewMapper reads discovery through client.
func NewMapper(client rest.Interface) *Mapper {
	return &Mapper{cache: served.Cache{Client: client}}
}

// Resolve finds exactly this version of a kind.
func (m *Mapper) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	kind, own := m.ownKind(kind)
	r, err := m.find(ctx, kind.GroupVersion(), func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if r == nil && err == nil && own {
		// Its objects are still in the store, so they must not count as gone.
		err = fmt.Errorf("the cluster does not reach Tenure's %s under %s at present", kind.Kind, kind.GroupVersion())
	}
	if r == nil {
		return Resource{}, cmp.Or[error](err, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}})
	}
	return resourceOf(kind.GroupVersion(), *r), nil
}

// ResolveAnyVersion prefers the given version, and otherwise takes any that serves the kind.
func (m *Mapper) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, notServed := m.Resolve(ctx, kind)
	if !IsNotServed(notServed) {
		return resource, notServed
	}
	versions, err := m.cache.GroupVersions(ctx)
	if err != nil {
		return Resource{}, err
	}
	for _, gv := range versions {
		if gv.Group != kind.Group {
			continue
		}
		if resource, err := m.Resolve(ctx, gv.WithKind(kind.Kind)); !IsNotServed(err) {
			return resource, err
		}
		if m.list(ctx, gv, served.TTL).NotFound {
			return Resource{}, fmt.Errorf("discover %s: the cluster lists it, but does not answer for it", gv)
		}
	}
	return Resource{}, notServed
}

// Payload returns the kind of a subresource's request and response body, such as Scale. It fails if the
// subresource does not allow the verb. An empty subresource means the object itself.
func (m *Mapper) Payload(ctx context.Context, resource Resource, subresource, verb string) (schema.GroupVersionKind, error) {
	name := path.Join(resource.Resource, subresource)
	switch r, err := m.find(ctx, resource.GroupVersion(), func(r metav1.APIResource) bool { return r.Name == name }); {
	case r == nil:
		return schema.GroupVersionKind{}, cmp.Or(err, fmt.Errorf("%s has no subresource %q", resource.Resource, subresource))
	case !slices.Contains(r.Verbs, verb):
		return schema.GroupVersionKind{}, fmt.Errorf("%s does not allow %s", name, verb)
	case r.Version != "":
		return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}, nil
	default:
		return resource.GroupVersion().WithKind(r.Kind), nil
	}
}

// Listable returns every kind that can be listed, once, in its preferred
// version. If some groups could not be read, it returns the rest with an error.
func (m *Mapper) Listable(ctx context.Context) ([]Resource, error) {
	return m.ListableIn(ctx, func(schema.GroupVersion) bool { return true })
}

// ListableIn is Listable for some group versions only.
func (m *Mapper) ListableIn(ctx context.Context, matches func(schema.GroupVersion) bool) ([]Resource, error) {
	versions, err := m.cache.GroupVersions(ctx)
	versions = slices.DeleteFunc(versions, func(gv schema.GroupVersion) bool { return !matches(gv) })
	errs := []error{err}
	var resources []Resource
	seen := map[schema.GroupKind]bool{}
	for _, gv := range versions {
		listed := m.list(ctx, gv, missingTTL)
		errs = append(errs, listed.Err)
		for _, r := range listed.Resources {
			resource := resourceOf(gv, r)
			if !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") && !seen[resource.GroupKind()] && !m.isNamesake(resource) {
				seen[resource.GroupKind()] = true
				resources = append(resources, resource)
			}
		}
	}
	return resources, errors.Join(errs...)
}

// IsAbsent reports whether err, the answer to a request for one object of the
// resource, says that this object does not exist. A 404 for the whole path
// does not, and makes the mapper look again.
func (m *Mapper) IsAbsent(resource Resource, err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	if details := status.Status().Details; details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err) {
		return true
	}
	m.cache.Forget(resource.GroupVersion())
	return false
}

func resourceOf(gv schema.GroupVersion, r metav1.APIResource) Resource {
	return Resource{GroupVersionResource: gv.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced}
}

// find returns the first resource that matches. If there is none, it returns nil and any discovery error.
func (m *Mapper) find(ctx context.Context, gv schema.GroupVersion, matches func(metav1.APIResource) bool) (*metav1.APIResource, error) {
	var listed served.Listing
	for _, ttl := range []time.Duration{served.TTL, missingTTL} {
		listed = m.list(ctx, gv, ttl)
		if i := slices.IndexFunc(listed.Resources, matches); i >= 0 {
			return &listed.Resources[i], nil
		}
	}
	return nil, listed.Err
}

// list ignores cancellation, because other reconcilers share the request and its cached result.
func (m *Mapper) list(ctx context.Context, gv schema.GroupVersion, ttl time.Duration) served.Listing {
	return m.cache.List(context.WithoutCancel(ctx), gv, ttl)
}
