package registry

import (
	"fmt"
	"net/http"
	"path"

	"github.com/emicklei/go-restful/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/internal/model/names"
)

// hideRenamed takes the renamed versions of an installed group out of discovery, and moves their routes to
// where OpenAPI does not find them and only the loopback clients reach them.
func hideRenamed(server *genericapiserver.GenericAPIServer, own names.Own, installed *genericapiserver.APIGroupInfo) error {
	group := metav1.APIGroup{Name: installed.PrioritizedVersions[0].Group}
	root, mux := path.Join(genericapiserver.APIGroupPrefix, group.Name), server.Handler.NonGoRestfulMux
	for _, gv := range installed.PrioritizedVersions {
		if own.Of(gv) == gv {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version})
			continue
		}
		routes, err := takeRoutes(server, path.Join(root, gv.Version))
		if err != nil {
			return err
		}
		handler := loopbackOnly(routes, gv, own.Of(gv))
		mux.UnlistedHandle(routes.RootPath(), handler)
		mux.UnlistedHandlePrefix(routes.RootPath()+"/", handler)
		server.AggregatedDiscoveryGroupManager.RemoveGroupVersion(metav1.GroupVersion(gv))
	}
	if len(group.Versions) == len(installed.PrioritizedVersions) {
		return nil
	}
	// The group's own route lists the hidden versions, and would catch their requests.
	if _, err := takeRoutes(server, root); err != nil {
		return err
	}
	server.DiscoveryGroupManager.RemoveGroup(group.Name)
	if len(group.Versions) > 0 {
		group.PreferredVersion = group.Versions[0]
		server.DiscoveryGroupManager.AddGroup(group)
		mux.Handle(root, discovery.NewAPIGroupHandler(server.Serializer, group))
	}
	return nil
}

func takeRoutes(server *genericapiserver.GenericAPIServer, root string) (*restful.WebService, error) {
	container := server.Handler.GoRestfulContainer
	for _, routes := range container.RegisteredWebServices() {
		if routes.RootPath() == root {
			return routes, container.Remove(routes)
		}
	}
	return nil, fmt.Errorf("hide %s: it has no routes", root)
}

// loopbackOnly answers other callers with 503. The APIService of the former name still leads here for a moment
// after a change, and the garbage collector would take a 404 to mean that an owner is gone.
func loopbackOnly(routes *restful.WebService, hidden, served schema.GroupVersion) http.Handler {
	container := restful.NewContainer()
	container.Router(restful.CurlyRouter{})
	container.Add(routes)
	refusal := apierrors.NewServiceUnavailable(fmt.Sprintf("this server serves %s in place of %s", served, hidden))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller.IsEngine(r.Context()) {
			container.Dispatch(w, r)
			return
		}
		responsewriters.ErrorNegotiated(refusal, Codecs, schema.GroupVersion{Version: "v1"}, w, r)
	})
}
