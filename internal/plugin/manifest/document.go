package manifest

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
)

// Document is one object of a file.
type Document struct {
	// Object is as the file has it, status included. It has an apiVersion and a kind. A replication, permit or
	// window has Capsule's apiVersion, even if the file says tenure.dev/v1.
	Object *unstructured.Unstructured
	// WrittenAs is the apiVersion in the file.
	WrittenAs schema.GroupVersion

	where string
}

// Where names the object's place: "app.yaml, document 2", and then ", item 3" in a List.
func (d Document) Where() string { return d.where }

// parse stops at a file's first fault. Empty documents are not counted.
func parse(file string, data []byte) ([]Document, error) {
	text, err := plainText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []Document
	number := 0
	for _, s := range split(text) {
		value, err := s.decode()
		if value == nil && err == nil {
			continue
		}
		number++
		where := fmt.Sprintf("%s, document %d", file, number)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
		found, err := flatten(value, where, schema.GroupVersionKind{})
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// flatten takes an object, a List or a bare array. The API leaves the type off the items of a typed list, so it is implied.
func flatten(value any, where string, implied schema.GroupVersionKind) ([]Document, error) {
	if items, ok := value.([]any); ok {
		var documents []Document
		for i, item := range items {
			found, err := flatten(item, fmt.Sprintf("%s, item %d", where, i+1), implied)
			if err != nil {
				return nil, err
			}
			documents = append(documents, found...)
		}
		return documents, nil
	}
	object, err := objectOf(value, implied)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", where, err)
	}
	itemKind, isList := strings.CutSuffix(object.GetKind(), "List")
	items, hasItems := object.Object["items"]
	switch {
	case itemKind != "" && (!isList || !hasItems):
		written := object.GroupVersionKind()
		object.SetGroupVersionKind(names.CapsuleKind(written))
		return []Document{{Object: object, WrittenAs: written.GroupVersion(), where: where}}, nil
	case hasItems && items == nil:
		return nil, nil
	case !object.IsList():
		return nil, fmt.Errorf("%s: items: must be a list", where)
	}
	return flatten(items, where, object.GroupVersionKind().GroupVersion().WithKind(itemKind))
}

func objectOf(value any, implied schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	content, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("not a Kubernetes object: it needs an apiVersion and a kind")
	}
	object := &unstructured.Unstructured{Object: content}
	if implied.Kind != "" && content["apiVersion"] == nil && content["kind"] == nil {
		object.SetGroupVersionKind(implied)
	}
	switch version, err := schema.ParseGroupVersion(object.GetAPIVersion()); {
	case object.GetKind() == "":
		return nil, errors.New("kind: required")
	case err != nil || version.Version == "":
		return nil, errors.New("apiVersion: required, as in v1 or apps/v1")
	}
	return object, checkMetadata(content)
}
