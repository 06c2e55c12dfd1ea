package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	genericapiserver "k8s.io/apiserver/pkg/server"
)

// maxBodyBytes leaves room for an object and its old version, of 3 MiB each.
const maxBodyBytes = 8 << 20

var reviewKind = admissionv1.SchemeGroupVersion.WithKind("AdmissionReview")

// Install serves the hooks and their discovery, behind the server's
// authentication and authorization. They are plain handlers rather than REST
// storage, so a review is not itself admitted, and the objects in it stay out
// of the audit log.
func Install(server *genericapiserver.GenericAPIServer, hooks []Hook) error {
	mux := server.Handler.NonGoRestfulMux
	resources := []metav1.APIResource{}
	for _, hook := range hooks {
		mux.UnlistedHandle(hook.path(), endpoint{hook})
		resources = append(resources, metav1.APIResource{
			Name:         hook.Resource,
			SingularName: strings.TrimSuffix(hook.Resource, "s"),
			Group:        reviewKind.Group,
			Version:      reviewKind.Version,
			Kind:         reviewKind.Kind,
			Verbs:        metav1.Verbs{"create"},
		})
	}
	aggregated, err := endpoints.ConvertGroupVersionIntoToDiscovery(resources)
	if err != nil {
		return fmt.Errorf("describe %s: %w", GroupVersion, err)
	}
	server.AggregatedDiscoveryGroupManager.AddGroupVersion(GroupVersion.Group, apidiscoveryv2.APIVersionDiscovery{
		Version:   GroupVersion.Version,
		Resources: aggregated,
		Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
	})

	version := metav1.GroupVersionForDiscovery{GroupVersion: GroupVersion.String(), Version: GroupVersion.Version}
	group := metav1.APIGroup{Name: GroupVersion.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version}
	server.DiscoveryGroupManager.AddGroup(group)
	list := discovery.APIResourceListerFunc(func() []metav1.APIResource { return resources })
	mux.Handle(path.Join(genericapiserver.APIGroupPrefix, group.Name), discovery.NewAPIGroupHandler(server.Serializer, group))
	mux.Handle(path.Join(genericapiserver.APIGroupPrefix, version.GroupVersion), discovery.NewAPIVersionHandler(server.Serializer, GroupVersion, list))
	return nil
}

func (h Hook) path() string {
	return path.Join(genericapiserver.APIGroupPrefix, GroupVersion.String(), h.Resource)
}

// endpoint speaks the webhook protocol for one hook.
type endpoint struct{ hook Hook }

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	response, err := e.answer(r)
	if err != nil {
		status := responsewriters.ErrorToAPIStatus(err)
		responsewriters.WriteRawJSON(int(status.Code), status, w)
		return
	}
	review := admissionv1.AdmissionReview{Response: response}
	review.SetGroupVersionKind(reviewKind)
	responsewriters.WriteRawJSON(http.StatusOK, review, w)
}

func (e endpoint) answer(r *http.Request) (*admissionv1.AdmissionResponse, error) {
	if r.Method != http.MethodPost {
		return nil, apierrors.NewMethodNotSupported(schema.GroupResource{Group: GroupVersion.Group, Resource: e.hook.Resource}, r.Method)
	}
	request, err := readRequest(r)
	if err != nil {
		return nil, err
	}
	if !e.hook.Synced() {
		return nil, apierrors.NewServiceUnavailable("the caches of " + e.hook.Resource + " are not filled yet")
	}
	response := *e.hook.Review(r.Context(), request)
	response.UID = request.UID
	return &response, nil
}

func readRequest(r *http.Request) (*admissionv1.AdmissionRequest, error) {
	var review admissionv1.AdmissionReview
	var tooLarge *http.MaxBytesError
	switch err := json.NewDecoder(r.Body).Decode(&review); {
	case errors.As(err, &tooLarge):
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit is %d bytes", tooLarge.Limit))
	case err != nil:
		return nil, apierrors.NewBadRequest("the body is not an AdmissionReview in JSON: " + err.Error())
	case review.GroupVersionKind() != reviewKind || review.Request == nil:
		return nil, apierrors.NewBadRequest("the body must be an admission.k8s.io/v1 AdmissionReview with a request")
	}
	return review.Request, nil
}
