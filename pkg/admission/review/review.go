// Package review serves admission webhooks as create-only resources of the API
// admission.tenure.dev/v1. kube-apiserver calls them through itself, so each
// call is authenticated and authorized like any other request.
package review

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/refusal"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

// GroupVersion is the API that holds the review resources.
var GroupVersion = schema.GroupVersion{Group: "admission.tenure.dev", Version: "v1"}

// Handler decides one request. It may leave the response's UID empty.
type Handler func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse

// Hook is one review resource, and the webhooks that call it.
type Hook struct {
	// Resource is a lower-case plural, such as serviceaccountreviews.
	Resource string
	// Review answers the calls.
	Review Handler
	// SideEffects says that Review changes something, though never in a dry run.
	SideEffects bool
	// Webhooks says what should be registered now. It is asked once a minute
	// and after Environment.Resync.
	Webhooks func() Webhooks
	// Synced reports whether the hook's caches are filled. Until then the server
	// is not ready, calls get 503, and neither function above is called.
	Synced func() bool
}

// Environment is what a hook is built from, on every replica. Ask for informers
// while building: the server starts them afterwards.
type Environment struct {
	// Cluster reads from kube-apiserver, as the server.
	Cluster kubernetes.Interface
	// Metadata reads the metadata of any kind from kube-apiserver, as the server.
	Metadata metadata.Interface
	// ClusterInformers cache the cluster's kinds.
	ClusterInformers informers.SharedInformerFactory
	// Informers cache the server's own kinds. Use only those of enabled APIs.
	Informers externalversions.SharedInformerFactory
	// Own reads the server's own kinds, past the caches.
	Own versioned.Interface
	// Store is the server's etcd, in which hooks may use the keys under StorePrefix.
	Store       *clientv3.Client
	StorePrefix string
	// Authorizer says what the author of a request may do.
	Authorizer authorizer.UnconditionalAuthorizer
	// ServerUsername is the server's own identity.
	ServerUsername string
	// ServerNamespace is where the server runs.
	ServerNamespace string
	// OwnAPIs are the group versions that the server serves, the review API included.
	OwnAPIs []schema.GroupVersion
	// Names says which APIs the cluster knows as tenure.dev/v1.
	Names names.Own
	// RulesOnlyWarn says that the rules of Tenants refuse and add nothing, and warn instead.
	RulesOnlyWarn bool
	// Clock tells the time.
	Clock clock.WithTicker
	// Resync has every hook asked for its webhooks again. It does not block.
	Resync func()
	// Reachable, if set, finds out whether kube-apiserver can call the server now. After a no, Resync follows when it can.
	Reachable func(context.Context) bool
	// Refusals, if set, is told which ChangeWindows have a webhook that the cluster refuses.
	Refusals *refusal.List
}

// Allow admits a request.
func Allow() *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Allowed: true}
}

// Deny refuses a request with the error's code and message.
func Deny(err *apierrors.StatusError) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Result: &err.ErrStatus}
}
