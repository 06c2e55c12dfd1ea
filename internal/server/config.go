package server

import (
	"crypto/subtle"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"

	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/names"
	generatedopenapi "github.com/tenure-k8s/tenure/pkg/generated/openapi"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

// config turns the options into the generic server's configuration. It opens
// the port, and needs the store's address and the certificate.
func (o *Options) config(storeReachable func() error) (*genericapiserver.RecommendedConfig, error) {
	config := genericapiserver.NewRecommendedConfig(registry.Codecs)

	namer := openapi.NewDefinitionNamer(registry.Scheme)
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIConfig.Info.Title = "Tenure"
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIV3Config.Info.Title = "Tenure"
	registry.HideStrategicMerge(config.OpenAPIConfig, config.OpenAPIV3Config)
	registry.FitOpenAPIV2(config.OpenAPIConfig)

	if err := o.generic.ApplyTo(&config.Config); err != nil {
		return nil, err
	}
	if err := o.recommended.ApplyTo(config); err != nil {
		return nil, err
	}
	ownerOf := owners(config.SharedInformerFactory)
	drain := newDrainer(config.SecureServing.Listener)
	config.SecureServing.Listener = drain
	if delay := config.ShutdownDelayDuration; delay > 0 {
		config.AddPostStartHookOrDie("close-idle-connections", func(genericapiserver.PostStartHookContext) error {
			go func() {
				<-config.ShutdownInitiatedNotify()
				// By then the Service has turned to the other replicas.
				drain.closeIdle(<-time.After(delay / 2))
			}()
			return nil
		})
	}
	config.BuildHandlerChainFunc = func(api http.Handler, c *genericapiserver.Config) http.Handler {
		api = genericapiserver.DefaultBuildHandlerChain(withCutOff(withOwnerSlots(withNames(api, o.names), ownerOf), storeReachable), c)
		return withEngineCaller(drain.filter(api, c.ShutdownInitiatedNotify()), c.LoopbackClientConfig.BearerToken)
	}
	if proxy := config.Authentication.RequestHeaderConfig; proxy != nil {
		ca := frontProxyCA{proxy.CAContentProvider}
		config.AddReadyzChecks(ca)
		config.SecureServing.Listener = ca.hold(config.SecureServing.Listener)
	}
	return config, nil
}

// owners returns a function that names the owner of a namespace, from the cache.
func owners(factory informers.SharedInformerFactory) func(namespace string) string {
	lister := factory.Core().V1().Namespaces().Lister()
	return func(name string) string {
		namespace, _ := lister.Get(name) // An unknown namespace is its own owner.
		return fair.OwnerOf(name, namespace)
	}
}

// withNames tells the conditions that a request evaluates under which names the APIs are served.
func withNames(next http.Handler, own names.Own) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(names.NewContext(r.Context(), own)))
	})
}

// withEngineCaller marks the requests that bear this process's loopback token.
// A username would not do, since an administrator can impersonate any. It must
// be the outermost filter, because authentication removes the header.
func withEngineCaller(next http.Handler, loopbackToken string) http.Handler {
	want := []byte("Bearer " + loopbackToken)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if loopbackToken != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) == 1 {
			r = r.WithContext(caller.WithEngine(r.Context()))
		}
		next.ServeHTTP(w, r)
	})
}
