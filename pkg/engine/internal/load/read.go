// Package load reads the objects that parents copy or give to their templates,
// always as the parent's identity.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
)

const pageSize = 500

// Query is a get if it has a name, and otherwise a list.
type Query struct {
	Identity string
	Resource kinds.Resource
	// Namespace is empty for all of them, and for a cluster-scoped kind.
	Namespace string
	Name      string
	Selector  string
}

func (q Query) String() string {
	if q.Name == "" {
		return q.Resource.Kind + " objects in " + cmp.Or(q.Namespace, "the cluster")
	}
	return q.Resource.Kind + " " + strings.TrimPrefix(q.Namespace+"/"+q.Name, "/")
}

// Result is what a query found. It is shared and must not be changed.
type Result struct {
	Query Query
	// Objects are sorted by namespace and name, and lack what only the cluster sets.
	Objects  []*unstructured.Unstructured
	versions map[types.NamespacedName]string
}

// Loader reads from the cluster.
type Loader struct {
	Clients *identity.Clients
	Kinds   *kinds.Mapper
}

// Expand turns a reference into a query that still lacks its identity and
// resource. A part that expands to nothing is an error, never a wider search.
func Expand(reference managed.Reference, expand func(string) string) (Query, error) {
	query := Query{Namespace: expand(reference.Namespace), Name: expand(reference.Name)}
	switch {
	case reference.Name != "" && query.Name == "":
		return query, fmt.Errorf("name %q expands to nothing", reference.Name)
	case reference.Namespace != "" && query.Namespace == "":
		return query, fmt.Errorf("namespace %q expands to nothing", reference.Namespace)
	case len(content.IsPathSegmentName(query.Name)) > 0:
		return query, fmt.Errorf("%q is not a valid name", query.Name)
	case query.Namespace != "" && len(validation.IsDNS1123Label(query.Namespace)) > 0:
		return query, fmt.Errorf("%q is not a valid namespace", query.Namespace)
	case query.Name != "" || reference.Selector == nil:
		return query, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: requirements(reference.Selector, expand)})
	if err != nil {
		return query, fmt.Errorf("selector: %w", err)
	}
	query.Selector = selector.String()
	return query, nil
}

// SelectorKeys returns the label keys that a reference's selector uses.
func SelectorKeys(reference managed.Reference, expand func(string) string) []string {
	var keys []string
	for _, requirement := range requirements(reference.Selector, expand) {
		keys = append(keys, requirement.Key)
	}
	return keys
}

// requirements spells matchLabels as expressions, as two of its keys may expand to one.
func requirements(selector *metav1.LabelSelector, expand func(string) string) []metav1.LabelSelectorRequirement {
	if selector == nil {
		return nil
	}
	selector = selector.DeepCopy()
	result := selector.MatchExpressions
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		result = append(result, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	for i := range result {
		result[i].Key = expand(result[i].Key)
		for j, value := range result[i].Values {
			result[i].Values[j] = expand(value)
		}
	}
	return result
}

// Resolve finds the resource of a reference's exact kind.
func (l Loader) Resolve(ctx context.Context, reference managed.Reference) (kinds.Resource, error) {
	return l.Kinds.Resolve(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
}

// Read runs a query. A named object that is absent gives an empty result; every other failure is an error.
func (l Loader) Read(ctx context.Context, query Query) (*Result, error) {
	if query.Identity == identity.Server {
		return nil, errors.New("content is never read as the server")
	}
	objects, err := l.fetch(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", query, err)
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	result := &Result{Query: query, Objects: objects, versions: make(map[types.NamespacedName]string, len(objects))}
	for _, object := range objects {
		result.versions[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = object.GetResourceVersion()
		strip(object)
	}
	return result, nil
}

func (l Loader) fetch(ctx context.Context, query Query) ([]*unstructured.Unstructured, error) {
	clients, err := l.Clients.For(query.Identity)
	if err != nil {
		return nil, err
	}
	client := clients.Dynamic.Resource(query.Resource.GroupVersionResource).Namespace(query.Namespace)
	if query.Name != "" {
		object, err := client.Get(ctx, query.Name, metav1.GetOptions{})
		if l.Kinds.IsAbsent(query.Resource, err) {
			return nil, nil
		}
		return []*unstructured.Unstructured{object}, err
	}
	var objects []*unstructured.Unstructured
	for options := (metav1.ListOptions{LabelSelector: query.Selector, Limit: pageSize}); ; {
		page, err := client.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			objects = append(objects, &page.Items[i])
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return objects, nil
		}
	}
}

func strip(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "ownerReferences", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

// Values returns the objects as a template sees them.
func (r *Result) Values() []any {
	values := make([]any, len(r.Objects))
	for i, object := range r.Objects {
		values[i] = object.Object
	}
	return values
}

// Covers reports whether the query could have found an object of this kind and name.
func (r *Result) Covers(kind schema.GroupKind, name types.NamespacedName) bool {
	q := r.Query
	return q.Resource.GroupKind() == kind && (q.Namespace == "" || q.Namespace == name.Namespace) && (q.Name == "" || q.Name == name.Name)
}

// Current reports whether the query would find a covered object as it did. live is nil if that is absent.
func (r *Result) Current(name types.NamespacedName, live metav1.Object) bool {
	if !r.Query.Resource.Namespaced {
		name.Namespace = ""
	}
	// The selector was printed from a parsed one.
	selector, _ := labels.Parse(r.Query.Selector)
	if live == nil || !selector.Matches(labels.Set(live.GetLabels())) {
		return r.versions[name] == ""
	}
	return r.versions[name] == live.GetResourceVersion()
}

// Excluding returns the query narrowed to objects that meet one more requirement.
func (q Query) Excluding(key string, values ...string) Query {
	operator := selection.NotIn
	if len(values) == 0 {
		operator = selection.DoesNotExist
	}
	// Callers pass constants.
	requirement, _ := labels.NewRequirement(key, operator, values)
	q.Selector = strings.TrimPrefix(q.Selector+","+requirement.String(), ",")
	return q
}
