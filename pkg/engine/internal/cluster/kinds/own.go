package kinds

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
)

// Of returns an object's kind as the ledger, receipts and journals record it. For one of the server's own kinds
// that is Capsule's name, so a claim stays the same claim when the name of an API or the manifest's apiVersion changes.
func Of(object *unstructured.Unstructured) schema.GroupVersionKind {
	return names.CapsuleKind(object.GroupVersionKind())
}

// Recorded is the resource's kind as Of returns it.
func (r Resource) Recorded() schema.GroupVersionKind {
	return names.CapsuleKind(r.GroupVersion().WithKind(r.Kind))
}

// ownKind returns the served name of one of the server's own kinds, given either name. It returns any other kind as it is.
func (m *Mapper) ownKind(kind schema.GroupVersionKind) (_ schema.GroupVersionKind, own bool) {
	if name, own := m.Own[names.CapsuleKind(kind)]; own {
		return name, true
	}
	return kind, false
}

// isNamesake reports whether a resource is somebody else's, and has the name that one of the server's own kinds is recorded under.
func (m *Mapper) isNamesake(resource Resource) bool {
	for recorded, name := range m.Own {
		if recorded.GroupKind() == resource.GroupKind() && name.Group != resource.Group {
			return true
		}
	}
	return false
}

// AsServed returns content with the apiVersion that the cluster accepts for it. It does not change its argument.
func (m *Mapper) AsServed(content map[string]any) map[string]any {
	given := (&unstructured.Unstructured{Object: content}).GroupVersionKind()
	if name, _ := m.ownKind(given); name != given {
		content = maps.Clone(content)
		content["apiVersion"] = name.GroupVersion().String()
	}
	return content
}
