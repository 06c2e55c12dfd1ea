package store

import (
	"bytes"
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/tenure-k8s/tenure/internal/model/caller"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// Strategy is what sets one kind apart.
type Strategy[T Object] interface {
	// Spec returns the spec. The generation rises when its JSON changes.
	Spec(obj T) any
	// CopySpec gives dst the spec of src.
	CopySpec(dst, src T)
	// CopyStatus gives dst the status of src.
	CopyStatus(dst, src T)

	// Prepare sets what the server decides on a write to the main endpoint.
	// old is nil on a create.
	Prepare(ctx context.Context, obj, old T)
	// Validate checks a new object or a changed spec; old is nil on a create.
	// An unchanged spec is not checked again, so a stricter release can still
	// take the finalizers off what an earlier one stored.
	Validate(ctx context.Context, obj, old T) field.ErrorList
	// Warnings are shown to the author of a valid object.
	Warnings(ctx context.Context, obj T) []string

	// PrepareStatus restores what this caller may not change through the status endpoint.
	PrepareStatus(ctx context.Context, obj, old T)
	// ValidateStatus checks a write to the status endpoint.
	ValidateStatus(obj T) field.ErrorList
}

// mainStrategy is the generic registry's strategy for the main endpoint.
type mainStrategy[T Object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	resource Resource[T]
}

func (s mainStrategy[T]) NamespaceScoped() bool                       { return s.resource.Namespaced }
func (mainStrategy[T]) AllowCreateOnUpdate(context.Context) bool      { return false }
func (mainStrategy[T]) AllowUnconditionalUpdate(context.Context) bool { return false }
func (mainStrategy[T]) Canonicalize(runtime.Object)                   {}

func (s mainStrategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.resetFields(fieldpath.MakePathOrDie("status"))
}

func (s mainStrategy[T]) resetFields(paths ...fieldpath.Path) map[fieldpath.APIVersion]*fieldpath.Set {
	return map[fieldpath.APIVersion]*fieldpath.Set{
		fieldpath.APIVersion(s.resource.Name.GroupVersion().String()): fieldpath.NewSet(paths...),
		fieldpath.APIVersion(tenure.SchemeGroupVersion.String()):      fieldpath.NewSet(paths...),
	}
}

func (s mainStrategy[T]) PrepareForCreate(ctx context.Context, obj runtime.Object) {
	var none T
	created := obj.(T)
	created.SetGeneration(1)
	s.resource.Strategy.CopyStatus(created, s.resource.New())
	s.resource.Strategy.Prepare(ctx, created, none)
}

func (s mainStrategy[T]) PrepareForUpdate(ctx context.Context, obj, old runtime.Object) {
	updated, stored := obj.(T), old.(T)
	keepTypeMeta(obj, old)
	s.resource.Strategy.CopyStatus(updated, stored)
	s.resource.Strategy.Prepare(ctx, updated, stored)
	if !sameJSON(s.resource.Strategy.Spec(updated), s.resource.Strategy.Spec(stored)) {
		updated.SetGeneration(stored.GetGeneration() + 1)
	}
}

func (s mainStrategy[T]) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	var none T
	if errs := s.validate(ctx, obj.(T), none); len(errs) > 0 {
		return errs
	}
	return s.validateReadable(obj, nil)
}

func (s mainStrategy[T]) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	if specChanged(obj, old) {
		if errs := s.validate(ctx, obj.(T), old.(T)); len(errs) > 0 {
			return errs
		}
	}
	return s.validateReadable(obj, old)
}

// validate spends no work on a spec that is too large.
func (s mainStrategy[T]) validate(ctx context.Context, obj, old T) field.ErrorList {
	if errs := validateSize(s.resource.Strategy.Spec(obj)); len(errs) > 0 {
		return errs
	}
	return s.resource.Strategy.Validate(ctx, obj, old)
}

func (s mainStrategy[T]) WarningsOnCreate(ctx context.Context, obj runtime.Object) []string {
	return s.resource.Strategy.Warnings(ctx, obj.(T))
}

func (s mainStrategy[T]) WarningsOnUpdate(ctx context.Context, obj, _ runtime.Object) []string {
	if caller.IsEngine(ctx) || obj.(T).GetDeletionTimestamp() != nil {
		return nil // Only finalizers are changing, and nobody is reading.
	}
	return s.resource.Strategy.Warnings(ctx, obj.(T))
}

// specChanged reports on an update that PrepareForUpdate has seen.
func specChanged(obj, old runtime.Object) bool {
	return obj.(metav1.Object).GetGeneration() != old.(metav1.Object).GetGeneration()
}

// sameJSON compares stored forms. Unlike semantic equality it tells a missing
// list from an empty one wherever the API does.
func sameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// keepTypeMeta hides a difference that only conversion made. The registry would
// take it for a change, stamp managedFields, and store a repeated apply anew.
func keepTypeMeta(obj, old runtime.Object) {
	obj.GetObjectKind().SetGroupVersionKind(old.GetObjectKind().GroupVersionKind())
}
