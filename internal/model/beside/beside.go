// Package beside reads Tenants, TenantOwners and the CapsuleConfiguration from Capsule's CRDs, for a server
// that leaves tenancy to Capsule. The engine and the registry both use it.
package beside

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// The resources that are read.
const (
	Tenants        = "tenants"
	Owners         = "tenantowners"
	Configurations = "capsuleconfigurations"
)

// ErrNotInstalled means that a resource has no CRD.
var ErrNotInstalled = errors.New("is not installed")

// Object is a pointer to one of the three kinds.
type Object[T any] interface {
	*T
	metav1.Object
	runtime.Object
	Default()
}

// Reader reads from the cluster, and keeps no cache.
type Reader struct {
	// Client must have no path of its own, like a discovery client's.
	Client rest.Interface
}

// Definition returns the UID of a resource's CRD. It fails while the CRD is being deleted, because Kubernetes
// deletes the objects first, and their absence then says nothing about what is wanted.
func (r Reader) Definition(ctx context.Context, resource string) (types.UID, error) {
	name := resource + "." + capsule.GroupName
	var crd metav1.PartialObjectMetadata
	data, err := r.Client.Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", name).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(data, &crd)
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("the CRD %s %w", name, ErrNotInstalled)
	case err != nil:
		return "", fmt.Errorf("read the CRD %s: %w", name, err)
	case crd.DeletionTimestamp != nil:
		return "", fmt.Errorf("the CRD %s is being deleted", name)
	}
	return crd.UID, nil
}

func (r Reader) read(ctx context.Context, path ...string) ([]byte, error) {
	return r.Client.Get().AbsPath("/apis", capsule.SchemeGroupVersion.String()).Suffix(path...).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
}

// Listing is all the objects of a resource.
type Listing[P any] struct {
	Items           []P
	ResourceVersion string
	// Definition is the UID of their CRD.
	Definition types.UID
}

// List fails unless the resource's CRD was still in place after the list was read.
func List[T any, P Object[T]](ctx context.Context, r Reader, resource string) (listing Listing[P], err error) {
	data, listErr := r.read(ctx, resource)
	if listing.Definition, err = r.Definition(ctx, resource); err != nil {
		return listing, err
	}
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if listErr == nil {
		listErr = json.Unmarshal(data, &list)
	}
	if listErr != nil {
		return listing, fmt.Errorf("list %s.%s: %w", resource, capsule.GroupName, listErr)
	}
	listing.ResourceVersion = list.Metadata.ResourceVersion
	for _, item := range list.Items {
		listing.Items = append(listing.Items, Decode[T, P](item))
	}
	return listing, nil
}

// Decode never fails, so that one object cannot hide the others. What does not fit the Go type is returned
// with its metadata alone, and marked as unreadable.
func Decode[T any, P Object[T]](data []byte) P {
	object := P(new(T))
	if utiljson.Unmarshal(data, object) == nil {
		object.Default()
		return object
	}
	// kube-apiserver has validated the metadata, so none of this fails.
	var partial metav1.PartialObjectMetadata
	_ = utiljson.Unmarshal(data, &partial)
	partial.Labels = labels.Merge(partial.Labels, labels.Set{marks.Unreadable: "true"})
	data, _ = json.Marshal(partial)
	object = new(T)
	_ = utiljson.Unmarshal(data, object)
	return object
}

// Tenant returns nil if Capsule has none of that name.
func (r Reader) Tenant(ctx context.Context, name string) (*capsule.Tenant, error) {
	data, err := r.read(ctx, Tenants, name)
	if apierrors.IsNotFound(err) {
		_, err = r.Definition(ctx, Tenants)
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("read Capsule's Tenant %s: %w", name, err)
	}
	return Decode[capsule.Tenant](data), nil
}

// HasReplication reports whether Capsule has a TenantResource, or a GlobalTenantResource if namespace is empty.
func (r Reader) HasReplication(ctx context.Context, namespace, name string) (bool, error) {
	path := []string{"globaltenantresources", name}
	if namespace != "" {
		path = []string{"namespaces", namespace, "tenantresources", name}
	}
	_, err := r.read(ctx, path...)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("look for Capsule's replication %s: %w", name, err)
	}
	return err == nil, nil
}

// Owners returns the TenantOwners. Older releases of Capsule have no such kind.
func (r Reader) Owners(ctx context.Context) ([]*capsule.TenantOwner, error) {
	listing, err := List[capsule.TenantOwner](ctx, r, Owners)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	}
	return listing.Items, err
}

// Configuration returns the one that counts, or nil.
func (r Reader) Configuration(ctx context.Context) (*capsule.CapsuleConfiguration, error) {
	data, err := r.read(ctx, Configurations, capsule.DefaultConfigurationName)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read Capsule's configuration: %w", err)
	}
	return Decode[capsule.CapsuleConfiguration](data), nil
}
