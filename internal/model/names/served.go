package names

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// OfKind returns a kind as the cluster knows it. Unlike Of, it leaves Tenants and other kinds that have no name of ours as they are.
func (o Own) OfKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	if CapsuleKind(tenure.SchemeGroupVersion.WithKind(kind.Kind)) != kind {
		return kind
	}
	return o.Of(kind.GroupVersion()).WithKind(kind.Kind)
}

// APIVersion is OfKind for the two fields of a reference.
func (o Own) APIVersion(apiVersion, kind string) string {
	given := schema.FromAPIVersionAndKind(apiVersion, kind)
	if served := o.OfKind(given); served != given {
		return served.GroupVersion().String()
	}
	return apiVersion
}

type contextKey struct{}

// NewContext carries the names to the expressions that are evaluated under ctx.
func NewContext(ctx context.Context, own Own) context.Context {
	return context.WithValue(ctx, contextKey{}, own)
}

// FromContext returns what NewContext was given, or else Capsule's names.
func FromContext(ctx context.Context) Own {
	own, _ := ctx.Value(contextKey{}).(Own)
	return own
}
