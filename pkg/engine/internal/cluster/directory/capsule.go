package directory

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	relistPause = time.Second
	cachePoll   = 10 * time.Millisecond
)

// errRelist makes an informer list again, without logging a failure.
var errRelist = apierrors.NewResourceExpired("Capsule's objects must be listed again")

// NewBesideCapsule returns a Directory of Capsule's objects. The caller runs its three informers of those. They
// sync even if Capsule cannot be read, and Unknown then says why.
func NewBesideCapsule(namespaces *Namespaces, reader beside.Reader, client dynamic.Interface) (*Directory, error) {
	d := &Directory{Namespaces: namespaces, Capsule: &reader, failures: map[string]string{}}
	d.TenantInformer = newFeed[capsule.Tenant](d, client, beside.Tenants).informer
	d.OwnerInformer = newFeed[capsule.TenantOwner](d, client, beside.Owners).informer
	d.ConfigurationInformer = newFeed[capsule.CapsuleConfiguration](d, client, beside.Configurations).informer
	return d, d.followRoster()
}

// feed fills an informer from one of Capsule's resources. While that cannot be read, the cache keeps what it has.
type feed[T any, P beside.Object[T]] struct {
	directory *Directory
	client    dynamic.ResourceInterface
	resource  string
	informer  cache.SharedIndexInformer

	// The informer calls list and watch in turn, so these need no lock.
	started, failed bool
	// listed is the last list, until the cache holds it.
	listed *beside.Listing[P]
}

func newFeed[T any, P beside.Object[T]](d *Directory, client dynamic.Interface, resource string) *feed[T, P] {
	f := &feed[T, P]{directory: d, client: client.Resource(capsule.SchemeGroupVersion.WithResource(resource)), resource: resource}
	source := &cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}
	f.informer = cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, f), P(new(T)), 0, cache.Indexers{})
	return f
}

// IsWatchListSemanticsUnSupported makes the informer call list.
func (*feed[T, P]) IsWatchListSemanticsUnSupported() bool { return true }

// list tries until it succeeds. Only the first call gives up, with an empty list, so that the informer syncs.
func (f *feed[T, P]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list := &metainternal.List{}
	err := wait.PollUntilContextCancel(ctx, relistPause, true, func(ctx context.Context) (bool, error) {
		first := !f.started
		listing, err := beside.List[T, P](ctx, *f.directory.Capsule, f.resource)
		if f.started, f.failed = true, err != nil; f.failed {
			f.fail(err)
			return first, nil
		}
		var names []string
		for _, item := range listing.Items {
			list.Items, names = append(list.Items, item), append(names, item.GetName())
		}
		if f.resource == beside.Tenants {
			f.directory.awaited.listed(listing.Definition, names)
		}
		list.ResourceVersion, f.listed = listing.ResourceVersion, &listing
		return true, nil
	})
	return list, err
}

// fail records why the resource is unknown. Only Tenants must have a CRD: the others may never have had one.
func (f *feed[T, P]) fail(err error) {
	if f.resource != beside.Tenants && errors.Is(err, beside.ErrNotInstalled) && len(f.informer.GetStore().ListKeys()) == 0 {
		err = nil
	}
	f.directory.setFailure(f.resource, err)
}

func (f *feed[T, P]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if f.failed {
		return nil, errRelist
	}
	if f.listed != nil {
		// A failure ends only when the cache is up to date again.
		if err := wait.PollUntilContextCancel(ctx, cachePoll, true, f.cached); err != nil {
			return nil, err
		}
		f.listed = nil
		f.directory.setFailure(f.resource, nil)
	}
	source, err := f.client.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for event := range source.ResultChan() {
			event = f.translate(ctx, event)
			select {
			case events <- event:
			case <-proxy.StopChan():
				return
			}
			if event.Type == watch.Error {
				return
			}
		}
	}()
	return proxy, nil
}

func (f *feed[T, P]) cached(context.Context) (bool, error) {
	return len(f.informer.GetStore().ListKeys()) == len(f.listed.Items) && !slices.ContainsFunc(f.listed.Items, func(item P) bool {
		held := P(lookup[T](f.informer, item.GetName()))
		return held == nil || held.GetResourceVersion() != item.GetResourceVersion()
	}), nil
}

// translate decodes an event. It turns a deletion into an error if the CRD's own deletion may have caused it.
func (f *feed[T, P]) translate(ctx context.Context, event watch.Event) watch.Event {
	object, ok := event.Object.(*unstructured.Unstructured)
	if !ok || event.Type == watch.Error {
		return event
	}
	data, err := object.MarshalJSON()
	if err == nil && (event.Type == watch.Deleted || object.GetDeletionTimestamp() != nil) {
		_, err = f.directory.Capsule.Definition(ctx, f.resource)
	}
	if err != nil {
		f.fail(err)
		return watch.Event{Type: watch.Error, Object: &errRelist.ErrStatus}
	}
	return watch.Event{Type: event.Type, Object: beside.Decode[T, P](data)}
}
