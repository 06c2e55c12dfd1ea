package apply

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// maxAttempts bounds how often a write is repeated at once because its target changed meanwhile.
const maxAttempts = 5

// endpoint sends the requests for one target as one identity.
type endpoint struct {
	client   *identity.Client
	kinds    *kinds.Mapper
	resource kinds.Resource
	target   ledger.Target
	// shown is the target as logs may name it.
	shown ledger.Target
	// subresource, if set, takes the patches.
	subresource string
	// answers says how much of the object a patch returns.
	answers detail
}

// endpoint refuses a target whose name would lead a request to another object.
func (a *Applier) endpoint(username string, resource kinds.Resource, target ledger.Target) (endpoint, error) {
	if err := resource.CheckPath(target); err != nil {
		return endpoint{}, err
	}
	client, err := a.Clients.For(username)
	return endpoint{client: client, kinds: a.Kinds, resource: resource, target: target, shown: target}, err
}

func (e endpoint) metadata() metadata.ResourceInterface {
	return e.client.Metadata.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace)
}

// detail is how much of an object a read returns.
type detail bool

const metadataOnly, wholeObject detail = false, true

func (e endpoint) dynamic() dynamic.ResourceInterface {
	return e.client.Dynamic.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace)
}

// read returns nil if the target is absent. A whole object is an *unstructured.Unstructured.
func (e endpoint) read(ctx context.Context, detail detail) (object metav1.Object, err error) {
	if detail == wholeObject {
		object, err = e.dynamic().Get(ctx, e.target.Name, metav1.GetOptions{})
	} else {
		object, err = e.metadata().Get(ctx, e.target.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, e.unlessAbsent(err)
	}
	return object, nil
}

// dryRun returns the whole object as an apply would leave it.
func (e endpoint) dryRun(ctx context.Context, content map[string]any, manager string, force bool) (*unstructured.Unstructured, error) {
	body, err := encode(e.kinds.AsServed(content))
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: manager, Force: &force, DryRun: []string{metav1.DryRunAll}}
	return e.dynamic().Patch(ctx, e.target.Name, types.ApplyPatchType, body, options)
}

// mode says whether a write is made or only tried.
type mode bool

const forReal, asDryRun mode = false, true

// send applies content. A dry run returns an *unstructured.Unstructured.
func (e endpoint) send(ctx context.Context, mode mode, content map[string]any, manager string, force bool) (metav1.Object, error) {
	if mode == forReal {
		return e.apply(ctx, content, metav1.PatchOptions{FieldManager: manager, Force: &force})
	}
	object, err := e.dryRun(ctx, content, manager, force)
	if err != nil {
		return nil, err
	}
	return object, nil
}

// dryRunMerge returns the whole object as a merge patch would leave it.
func (e endpoint) dryRunMerge(ctx context.Context, patch map[string]any) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(e.kinds.AsServed(patch))
	if err != nil {
		return nil, err
	}
	return e.dynamic().Patch(ctx, e.target.Name, types.MergePatchType, body, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
}

func (e endpoint) unlessAbsent(err error) error {
	if e.kinds.IsAbsent(e.resource, err) {
		return nil
	}
	return err
}

func (e endpoint) apply(ctx context.Context, content map[string]any, options metav1.PatchOptions) (metav1.Object, error) {
	// An apply with an unknown field fails anyway. The API server would parse the body again to find repeated keys, which a map cannot have.
	options.FieldValidation = metav1.FieldValidationIgnore
	return e.patch(ctx, types.ApplyPatchType, content, options)
}

func (e endpoint) patch(ctx context.Context, kind types.PatchType, patch any, options metav1.PatchOptions) (metav1.Object, error) {
	if content, isObject := patch.(map[string]any); isObject {
		patch = e.kinds.AsServed(content)
	}
	body, err := encode(patch)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if e.subresource != "" {
		subresources = append(subresources, e.subresource)
	}
	var object metav1.Object
	if e.answers == wholeObject {
		object, err = e.dynamic().Patch(ctx, e.target.Name, kind, body, options, subresources...)
	} else {
		object, err = e.metadata().Patch(ctx, e.target.Name, kind, body, options, subresources...)
	}
	e.record(ctx, "patch", err)
	if err != nil {
		return nil, err
	}
	return object, nil
}

// delete removes the object with this UID and no other. It reports whether that object is gone.
func (e endpoint) delete(ctx context.Context, uid types.UID) (gone bool, err error) {
	options, err := json.Marshal(metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     &metav1.Preconditions{UID: &uid},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil {
		return false, err
	}
	result := e.client.REST.Delete().AbsPath(e.resource.Prefix()).NamespaceIfScoped(e.target.Namespace, e.resource.Namespaced).
		Resource(e.resource.Resource).Name(e.target.Name).SetHeader("Content-Type", "application/json").Body(options).Do(ctx)
	err = e.unlessAbsent(result.Error())
	e.record(ctx, "delete", err)
	if err != nil && !apierrors.IsConflict(err) {
		return false, err
	}
	var answer metav1.PartialObjectMetadata
	body, _ := result.Raw()
	if err == nil && json.Unmarshal(body, &answer) == nil && answer.DeletionTimestamp == nil {
		return true, nil
	}
	// Either a finalizer holds the object, or it has been replaced by one with another UID.
	live, readErr := e.read(ctx, metadataOnly)
	if readErr == nil && (live == nil || live.GetUID() != uid) {
		return true, nil
	}
	return false, errors.Join(err, readErr)
}

// couldCreate reports whether content would be accepted as a new object.
// The cluster validates and admits before it finds that the name is taken.
func (e endpoint) couldCreate(ctx context.Context, content map[string]any) bool {
	_, err := e.dynamic().Create(ctx, &unstructured.Unstructured{Object: e.kinds.AsServed(content)}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil || apierrors.IsAlreadyExists(err)
}

func (e endpoint) record(ctx context.Context, verb string, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	writes.WithLabelValues(verb, result).Inc()
	klog.FromContext(ctx).V(2).Info("Wrote target", "verb", verb, "target", e.shown, "result", result)
}

// refused reports whether the API server rejected a write, so that it certainly did not land.
func refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}

// moved reports whether a precondition of a write failed. The API server reports a wrong UID as "invalid", not as a conflict.
func moved(err error) bool {
	if apierrors.IsConflict(err) {
		return !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
	}
	return slices.Contains(invalidFields(err), "metadata.uid")
}

// invalidFields lists the fields that failed validation. An admission policy's
// denial is "invalid" too, but names none.
func invalidFields(err error) []string {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	var fields []string
	for _, cause := range status.Status().Details.Causes {
		if cause.Field != "" {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}
