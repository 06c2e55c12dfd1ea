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
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/watch"
)

// maxAttempts bounds how often a write is tried again at once because the target moved under it.
const maxAttempts = 5

// endpoint is one target, as one identity reaches it. Every request for a target is made here.
type endpoint struct {
	client   *identity.Client
	kinds    *kinds.Mapper
	resource kinds.Resource
	target   ledger.Target
	// subresource, if set, takes the patches.
	subresource string
}

func (a *Applier) endpoint(username string, resource kinds.Resource, target ledger.Target) (endpoint, error) {
	client, err := a.Clients.For(username)
	return endpoint{client: client, kinds: a.Kinds, resource: resource, target: target}, err
}

func (e endpoint) metadata() metadata.ResourceInterface {
	return e.client.Metadata.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace)
}

// readMetadata returns nil if the target is absent.
func (e endpoint) readMetadata(ctx context.Context) (metav1.Object, error) {
	object, err := e.metadata().Get(ctx, e.target.Name, metav1.GetOptions{})
	if err != nil {
		return nil, e.unlessAbsent(err)
	}
	return object, nil
}

// read returns nil if the target is absent.
func (e endpoint) read(ctx context.Context) (*unstructured.Unstructured, error) {
	object, err := e.client.Dynamic.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace).
		Get(ctx, e.target.Name, metav1.GetOptions{})
	return object, e.unlessAbsent(err)
}

func (e endpoint) unlessAbsent(err error) error {
	if e.kinds.IsAbsent(e.resource, err) {
		return nil
	}
	return err
}

func (e endpoint) apply(ctx context.Context, content map[string]any, options metav1.PatchOptions) (metav1.Object, error) {
	return e.patch(ctx, types.ApplyPatchType, content, options)
}

func (e endpoint) patch(ctx context.Context, kind types.PatchType, patch map[string]any, options metav1.PatchOptions) (metav1.Object, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if e.subresource != "" {
		subresources = append(subresources, e.subresource)
	}
	object, err := e.metadata().Patch(ctx, e.target.Name, kind, body, options, subresources...)
	if len(options.DryRun) == 0 {
		e.record(ctx, "patch", err)
	}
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
	// The object is on its way out, or is another one.
	live, readErr := e.readMetadata(ctx)
	if readErr == nil && (live == nil || live.GetUID() != uid) {
		return true, nil
	}
	return false, errors.Join(err, readErr)
}

// couldCreate reports whether content would be accepted as a new object.
// The cluster validates and admits before it finds that the name is taken.
func (e endpoint) couldCreate(ctx context.Context, content map[string]any) bool {
	_, err := e.client.Dynamic.Resource(e.resource.GroupVersionResource).Namespace(e.target.Namespace).
		Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil || apierrors.IsAlreadyExists(err)
}

// amendment is a change to tracking metadata alone. An apply could not make
// it, as that would erase the content.
type amendment struct {
	marks func(live *watch.Object) marks.Set
	// managers maps field managers to their new name, or to "" to drop them and keep their fields.
	managers func(live *watch.Object) map[string]string
}

// amend patches the object if it needs it, and returns its new state: nil if it has gone meanwhile.
func (e endpoint) amend(ctx context.Context, object metav1.Object, change amendment) (metav1.Object, error) {
	for attempt := 1; ; attempt++ {
		patch := change.patch(object)
		if len(patch) == 0 {
			return object, nil
		}
		patch["resourceVersion"] = object.GetResourceVersion()
		patched, err := e.patch(ctx, types.MergePatchType, map[string]any{"metadata": patch}, metav1.PatchOptions{FieldManager: marks.Manager})
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return patched, e.unlessAbsent(err)
		}
		current, err := e.readMetadata(ctx)
		if current == nil || current.GetUID() != object.GetUID() {
			return nil, err
		}
		object = current
	}
}

func (c amendment) patch(object metav1.Object) map[string]any {
	live := watch.Summarize(object)
	patch := map[string]any{}
	if c.marks != nil {
		changes := map[string]map[string]any{}
		for i, value := range c.marks(live) {
			switch value {
			case live.Marks[i]:
			case "":
				setMark(changes, marks.Mark(i), nil)
			default:
				setMark(changes, marks.Mark(i), value)
			}
		}
		for field, values := range changes {
			patch[field] = values
		}
	}
	if live.OwnedByParent {
		patch["ownerReferences"] = slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), watch.IsParentReference)
	}
	if c.managers != nil {
		if entries, changed := renameManagers(object.GetManagedFields(), c.managers(live)); changed {
			patch["managedFields"] = entries
		}
	}
	return patch
}

func renameManagers(entries []metav1.ManagedFieldsEntry, names map[string]string) (result []metav1.ManagedFieldsEntry, changed bool) {
	taken := map[string]bool{}
	for _, name := range names {
		taken[name] = true
	}
	for _, entry := range entries {
		name, renamed := names[entry.Manager]
		switch {
		case !watch.IsApply(entry) || !renamed && !taken[entry.Manager]:
			result = append(result, entry)
			continue
		case name != "":
			entry.Manager = name
			result = append(result, entry)
		}
		changed = true
	}
	if len(result) == 0 {
		// This is how a client asks for no managers at all.
		result = []metav1.ManagedFieldsEntry{{}}
	}
	return result, changed
}

func (e endpoint) record(ctx context.Context, verb string, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	writes.WithLabelValues(verb, result).Inc()
	klog.FromContext(ctx).V(2).Info("Wrote target", "verb", verb, "target", e.target, "result", result)
}

// refused reports whether the cluster turned a write down, so that it is known not to have landed.
func refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout
}

// moved reports whether a write's precondition failed. A wrong UID is "invalid", not a conflict.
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
