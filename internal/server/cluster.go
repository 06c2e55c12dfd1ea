package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/server/certificate"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	"github.com/tenure-k8s/tenure/pkg/admission/protection"
)

const joinTimeout = 30 * time.Second

// cluster is the server's connection to kube-apiserver, as its own account.
type cluster struct {
	config      *rest.Config
	client      kubernetes.Interface
	apiServices *registration.APIServices
	policy      registration.Policy
	startup     *registration.Startup
}

// joinCluster checks that the server may run in this cluster and gets its
// certificate. It writes nothing until the checks have passed.
func (o *Options) joinCluster(ctx context.Context, clock clock.PassiveClock, storeReachable func() error) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()

	config, err := o.clusterConfig()
	if err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return cutOffTransport{next, storeReachable} })
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	cert := o.certificate(client, clock)
	apiServices, err := registration.NewAPIServices(config, registration.APIServiceConfig{
		Service:     apiregistrationv1.ServiceReference{Namespace: o.service().Namespace, Name: o.serviceName, Port: &o.servicePort},
		Certificate: cert,
		Clock:       clock,
	})
	if err != nil {
		return nil, err
	}

	if _, err := registration.Owner(ctx, client); err != nil {
		return nil, err
	}
	self, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("ask for the server's own username: %w", err)
	}
	if _, err := cert.Refresh(ctx); err != nil {
		return nil, err
	}
	policy := protection.Config{ServerUsername: self.Status.UserInfo.Username}
	return &cluster{
		config: config, client: client, apiServices: apiServices,
		policy:  registration.Policy{Cluster: client, Config: policy},
		startup: &registration.Startup{Cluster: client, Service: o.service(), APIs: apiServices.Registered},
	}, nil
}

func (o *Options) clusterConfig() (config *rest.Config, err error) {
	if path := o.recommended.CoreAPI.CoreAPIKubeconfigPath; path != "" {
		config, err = clientcmd.BuildConfigFromFlags("", path)
	} else {
		config, err = rest.InClusterConfig()
	}
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("--kubeconfig is required outside a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("load the cluster's configuration: %w", err)
	}
	// The cluster's priority and fairness sets the pace, not a client-side limit.
	config.QPS = -1
	return config, nil
}

// certificate chooses the source of the serving certificate, and has the
// listener use it.
func (o *Options) certificate(client kubernetes.Interface, clock clock.PassiveClock) registration.Certificate {
	serving := &o.recommended.SecureServing.ServerCert
	if file := serving.CertKey.CertFile; file != "" {
		return certificate.Supplied{CertFile: file, CAFile: o.caFile, Service: o.service(), Clock: clock}
	}
	managed := certificate.NewManaged(client.CoreV1(), o.service(), clock)
	serving.GeneratedCert = managed
	return managed
}
