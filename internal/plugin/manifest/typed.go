package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
)

var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// Into decodes the object as its author wrote it, without what a server added,
// and applies the type's defaults. An unknown field is an error.
func (d Document) Into(typed runtime.Object) error {
	content := authored(d.Object)
	unknown, err := decodeStrictly(content, typed)
	if err != nil {
		fault := findFault(content, reflect.TypeOf(typed).Elem())
		return fmt.Errorf("%s: %w", d.where, fault)
	}
	for i, err := range unknown {
		unknown[i] = fmt.Errorf("%s: %w", d.where, err)
	}
	if len(unknown) > 0 {
		return errors.Join(unknown...)
	}
	if defaulter, ok := typed.(interface{ Default() }); ok {
		defaulter.Default()
	}
	return nil
}

func authored(object *unstructured.Unstructured) map[string]any {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, name := range serverMetadata {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return object.Object
}

// checkMetadata is needed because Unstructured reads faulty metadata as empty: one unquoted label would hide all labels.
func checkMetadata(content map[string]any) error {
	metadata := map[string]any{"metadata": content["metadata"]}
	if _, err := decodeStrictly(metadata, &metav1.PartialObjectMetadata{}); err != nil {
		return findFault(metadata, reflect.TypeFor[metav1.PartialObjectMetadata]())
	}
	return nil
}

func decodeStrictly(content, into any) (unknown []error, err error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return strictjson.UnmarshalStrict(data, into)
}

// findFault names the field that keeps content from decoding. The decoder gives
// no index, no map key and, for times and durations, no field at all.
func findFault(content map[string]any, target reflect.Type) error {
	path, err := narrow(content, nil, func(value any) error {
		_, err := decodeStrictly(value, reflect.New(target).Interface())
		return err
	})
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = errors.New("must be " + expected(mismatch.Type))
	} else if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		err = errors.New("must be base64")
	} else if _, ok := errors.AsType[*time.ParseError](err); ok {
		err = errors.New("must be an RFC 3339 time, such as 2027-01-04T08:00:00Z")
	}
	return fmt.Errorf("%s: %w", describe(path), err)
}

// narrow descends to the smallest part of a value that fails alone. try decodes an object that has only its argument at path.
func narrow(value any, path *field.Path, try func(any) error) (*field.Path, error) {
	switch value := value.(type) {
	case map[string]any:
		if err := try(map[string]any{}); err != nil {
			return path, err
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if alone := func(part any) error { return try(map[string]any{key: part}) }; alone(value[key]) != nil {
				return narrow(value[key], path.Child(key), alone)
			}
		}
	case []any:
		if err := try([]any{}); err != nil {
			return path, err
		}
		alone := func(part any) error { return try([]any{part}) }
		if i := slices.IndexFunc(value, func(item any) bool { return alone(item) != nil }); i >= 0 {
			return narrow(value[i], path.Index(i), alone)
		}
	}
	return path, try(value)
}

func expected(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[[]byte]():
		return "a string (put numbers, yes and no in quotes)"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Map, kind == reflect.Struct:
		return "an object"
	case strings.HasPrefix(kind.String(), "int"):
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	default:
		return "a number"
	}
}
