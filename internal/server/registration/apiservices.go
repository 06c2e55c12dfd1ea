package registration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	aggregator "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/typed/apiregistration/v1"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/names"
)

const (
	// startedAnnotation changes with each start of a server. Any change makes
	// kube-apiserver check the APIService at once, not at its next backoff.
	startedAnnotation = "tenure.dev/started-at"
	// automanagedLabel is on the APIService that kube-apiserver made for CRDs.
	// It reverts every change for as long as the label stays.
	automanagedLabel = "kube-aggregator.kubernetes.io/automanaged"

	groupPriority   = 1000
	versionPriority = 100
)

// API is a group version to register.
type API struct {
	schema.GroupVersion
	// Room says which settings leave the group version to something else.
	Room string
	// Annotations are kept on its APIService.
	Annotations map[string]string
	// Successor, on an unserved API, is the name that it has now.
	Successor schema.GroupVersion
}

// Name is the name of the API's APIService.
func (a API) Name() string {
	return a.Version + "." + a.Group
}

// Certificate yields the current CA bundle.
type Certificate interface {
	Refresh(ctx context.Context) (caBundle []byte, err error)
}

// Wanted says what to register.
type Wanted struct {
	APIs []API
	// Unserved are switched off with another API, or have another name now. They are unregistered if this server registered them.
	Unserved []API
}

// APIServiceConfig says where kube-apiserver finds the server.
type APIServiceConfig struct {
	Service     apiregistrationv1.ServiceReference
	Certificate Certificate
	Clock       clock.PassiveClock
}

// APIServices registers the server's APIs. It never unregisters one that it serves: the
// garbage collector and the namespace controller would take its objects for gone.
type APIServices struct {
	// OnClash, if set, is called when a clash begins or ends. Set it before the first Sync.
	OnClash func()

	config   APIServiceConfig
	wanted   Wanted
	cluster  kubernetes.Interface
	metadata metadata.Interface
	crds     apiextensions.ApiextensionsV1Interface
	services aggregator.APIServiceInterface
	// announced is set once every APIService has been told of this process.
	announced bool
	fights    fights

	mu      sync.Mutex
	clashes map[schema.GroupVersion]Holder
}

// NewAPIServices does no I/O.
func NewAPIServices(cluster *rest.Config, config APIServiceConfig) (*APIServices, error) {
	a := &APIServices{config: config}
	var err error
	if a.cluster, err = kubernetes.NewForConfig(cluster); err != nil {
		return nil, err
	}
	if a.metadata, err = metadata.NewForConfig(cluster); err != nil {
		return nil, err
	}
	if a.crds, err = apiextensions.NewForConfig(cluster); err != nil {
		return nil, err
	}
	client, err := aggregator.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	a.services = client.APIServices()
	return a, nil
}

// NewInformer returns an informer on the metadata of all APIServices.
func (a *APIServices) NewInformer() cache.SharedInformer {
	resource := apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")
	return metadatainformer.NewFilteredMetadataInformer(a.metadata, resource, "", 0, nil, nil).Informer()
}

// Want sets what Sync registers, and looks for clashes. Call it once, before Sync. It writes nothing.
func (a *APIServices) Want(ctx context.Context, wanted Wanted) error {
	a.wanted = wanted
	return a.survey(ctx)
}

// Sync registers each API that is free, with the current CA bundle. Call it
// only while the server listens, and from one goroutine.
func (a *APIServices) Sync(ctx context.Context) error {
	caBundle, err := a.config.Certificate.Refresh(ctx)
	if err != nil {
		return err
	}
	owner, err := Owner(ctx, a.cluster)
	if err != nil {
		return err
	}
	if err := a.survey(ctx); err != nil {
		return err
	}
	var errs []error
	for _, api := range a.Registered() {
		errs = append(errs, a.register(ctx, api, caBundle, owner))
	}
	errs = append(errs, a.retire(ctx))
	err = errors.Join(errs...)
	a.announced = a.announced || err == nil
	return err
}

func (a *APIServices) register(ctx context.Context, api API, caBundle []byte, owner metav1.OwnerReference) error {
	annotations := map[string]string{names.ClashAnnotation: a.published().String()}
	maps.Copy(annotations, api.Annotations)
	want := &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: api.Name(), Annotations: maps.Clone(annotations)},
		Spec: apiregistrationv1.APIServiceSpec{
			Group:                api.Group,
			Version:              api.Version,
			Service:              &a.config.Service,
			CABundle:             caBundle,
			GroupPriorityMinimum: groupPriority,
			VersionPriority:      versionPriority,
		},
	}
	err := ensure(ctx, a.services, want, author{owner: owner, fights: &a.fights}, func(live *apiregistrationv1.APIService) {
		live.Spec = want.Spec
		delete(live.Labels, automanagedLabel)
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, key, value)
		}
		if !a.announced {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, startedAnnotation, a.config.Clock.Now().UTC().Format(time.RFC3339Nano))
		}
	})
	if err != nil {
		return fmt.Errorf("register APIService %s: %w", api.Name(), err)
	}
	return nil
}

// retire unregisters the unserved APIs. A former name waits until its successor is available: while it stands,
// discovery fails, so the namespace controller finishes no namespace without having seen our objects in it.
func (a *APIServices) retire(ctx context.Context) error {
	var errs []error
	for _, api := range a.wanted.Unserved {
		if successor := (API{GroupVersion: api.Successor}); !api.Successor.Empty() && !a.Clash(api.Successor).Other() {
			live, err := a.services.Get(ctx, successor.Name(), metav1.GetOptions{})
			if err != nil {
				errs = append(errs, fmt.Errorf("read APIService %s: %w", successor.Name(), err))
				continue
			}
			// The change of its condition brings the next sync.
			if !helper.IsAPIServiceConditionTrue(live, apiregistrationv1.Available) {
				continue
			}
		}
		errs = append(errs, a.unregister(ctx, api))
	}
	return errors.Join(errs...)
}

func (a *APIServices) unregister(ctx context.Context, api API) error {
	live, err := a.services.Get(ctx, api.Name(), metav1.GetOptions{})
	if err == nil {
		err = removeIfOwned(ctx, a.services, live)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("unregister APIService %s: %w", api.Name(), err)
	}
	return nil
}
