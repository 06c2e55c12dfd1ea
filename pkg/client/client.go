// Package client makes the generated clients work whether a cluster serves Tenure's APIs under Capsule's names
// or as tenure.dev/v1.
package client

import (
	"cmp"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/names"
	windows "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	permits "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/scheme"
	windowsclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/addons/v1alpha1"
	permitsclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/addons/v1beta2"
	capsuleclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/capsule/v1beta2"
)

// NewForConfig returns a clientset that reaches Tenure's replications, permits and windows under the names that
// the cluster serves, and notices within a minute when those change. It works with the generated informers and
// apply configurations. Beside Capsule, its Tenants are Capsule's and its replications are Tenure's.
//
// The clientset of versioned.NewForConfig always uses Capsule's names.
func NewForConfig(config *rest.Config) (versioned.Interface, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	direct, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	generated, err := versioned.NewForConfigAndClient(config, direct)
	if err != nil {
		return nil, err
	}
	renaming := &http.Client{
		Timeout:   direct.Timeout,
		Transport: &renamer{next: cmp.Or(direct.Transport, http.DefaultTransport), discovery: generated.Discovery().RESTClient()},
	}
	config.APIPath, config.NegotiatedSerializer = "/apis", serializer.NewCodecFactory(schemeWithBothNames()).WithoutConversion()
	var errs []error
	restClient := func(gv schema.GroupVersion) rest.Interface {
		config.GroupVersion = &gv
		client, err := rest.RESTClientForConfigAndClient(config, renaming)
		errs = append(errs, err)
		return client
	}
	return &clientset{
		Interface: generated,
		capsule:   capsuleclient.New(restClient(capsule.SchemeGroupVersion)),
		permits:   permitsclient.New(restClient(permits.SchemeGroupVersion)),
		windows:   windowsclient.New(restClient(windows.SchemeGroupVersion)),
	}, errors.Join(errs...)
}

type clientset struct {
	versioned.Interface
	capsule capsuleclient.CapsuleV1beta2Interface
	permits permitsclient.AddonsV1beta2Interface
	windows windowsclient.AddonsV1alpha1Interface
}

func (c *clientset) CapsuleV1beta2() capsuleclient.CapsuleV1beta2Interface { return c.capsule }
func (c *clientset) AddonsV1beta2() permitsclient.AddonsV1beta2Interface   { return c.permits }
func (c *clientset) AddonsV1alpha1() windowsclient.AddonsV1alpha1Interface { return c.windows }

// schemeWithBothNames is private, since many libraries refuse a scheme in which a type has two kinds.
func schemeWithBothNames() *runtime.Scheme {
	both := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(both))
	for gv := range names.Resources {
		for kind := range scheme.Scheme.KnownTypes(gv) {
			object, err := scheme.Scheme.New(gv.WithKind(kind))
			utilruntime.Must(err)
			both.AddKnownTypeWithName(tenure.SchemeGroupVersion.WithKind(kind), object)
		}
	}
	metav1.AddToGroupVersion(both, schema.GroupVersion{Version: "v1"})
	return both
}
