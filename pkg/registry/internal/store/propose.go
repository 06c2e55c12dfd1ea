package store

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/tenure-k8s/tenure/pkg/registry/internal/access"
)

// Propose takes the question of a preview through the authorization, preparation and validation of the write that it
// asks about. fill gives the proposal its spec and defaults. stored is nil if the object does not exist.
func Propose[T Object](ctx context.Context, parents *REST[T], authorizer authorizer.UnconditionalAuthorizer, resource schema.GroupVersionResource,
	name string, question metav1.Object, fill func(T) error,
) (proposed T, stored runtime.Object, err error) {
	if question.GetName() != "" && question.GetName() != name {
		return proposed, nil, apierrors.NewBadRequest(fmt.Sprintf("metadata.name is %q, but the URL names %q", question.GetName(), name))
	}
	if info, ok := request.RequestInfoFrom(ctx); ok {
		// Roles name the resource as it is served.
		resource.Group, resource.Version = info.APIGroup, info.APIVersion
	}
	question.SetName(name)
	question.SetNamespace(request.NamespaceValue(ctx))
	verb, subject := "update", types.NamespacedName{Namespace: question.GetNamespace(), Name: name}
	switch stored, err = parents.Get(ctx, name, &metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		// A create is never authorized by name.
		proposed, stored, verb, subject.Name = parents.New().(T), nil, "create", ""
	case err != nil:
		return proposed, nil, err
	default:
		proposed = stored.DeepCopyObject().(T)
	}
	if allowed, err := access.Write(ctx, authorizer, verb, resource, subject); err != nil {
		return proposed, nil, err
	} else if !allowed {
		return proposed, nil, apierrors.NewForbidden(resource.GroupResource(), name,
			fmt.Errorf("user %q cannot %s it, and so cannot preview that", access.Author(ctx).GetName(), verb))
	}
	proposed.SetName(name)
	proposed.SetNamespace(question.GetNamespace())
	proposed.SetLabels(labels.Merge(proposed.GetLabels(), question.GetLabels()))
	proposed.SetAnnotations(labels.Merge(proposed.GetAnnotations(), question.GetAnnotations()))
	switch err = fill(proposed); {
	case err != nil:
	case stored == nil:
		rest.FillObjectMetaSystemFields(proposed)
		err = rest.BeforeCreate(parents.CreateStrategy, ctx, proposed)
	case proposed.GetDeletionTimestamp() != nil:
		err = apierrors.NewConflict(resource.GroupResource(), name, errors.New("it is being deleted, so no spec would be applied"))
	default:
		err = rest.BeforeUpdate(parents.UpdateStrategy, ctx, proposed, stored)
	}
	return proposed, stored, err
}
