package freeze

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-k8s/tenure/pkg/engine/expr"
)

// request is an admission request under review. What costs a decode or a read
// is a function, which does the work when first called.
type request struct {
	*admissionv1.AdmissionRequest
	now time.Time

	// namespace is nil for a cluster-scoped object.
	namespace func() (*corev1.Namespace, error)
	// kind is the object's, or for a subresource its parent's.
	kind func() (schema.GroupVersionKind, error)
	// metadata and payloads hold what was sent, which may be a subresource.
	metadata func() (change[*objectMeta], error)
	payloads func() (change[map[string]any], error)
	// labels are the object's, or for a subresource its parent's. The first set is the newest.
	labels     func() ([]labels.Set, error)
	matchInput func() (expr.MatchInput, error)
}

// change is a request's new and old object. Either may be nil.
type change[T any] struct{ after, before T }

// objectMeta is as much of an object as most decisions need.
type objectMeta struct {
	Metadata struct {
		Labels            labels.Set `json:"labels"`
		Finalizers        []string   `json:"finalizers"`
		DeletionTimestamp string     `json:"deletionTimestamp"`
	} `json:"metadata"`
}

func (f *freezer) newRequest(ctx context.Context, sent *admissionv1.AdmissionRequest) *request {
	r := &request{AdmissionRequest: sent, now: f.Clock.Now()}
	r.namespace = sync.OnceValues(func() (*corev1.Namespace, error) { return f.namespaceOf(ctx, r) })
	r.kind = sync.OnceValues(func() (schema.GroupVersionKind, error) { return f.kindOf(ctx, r) })
	r.metadata = sync.OnceValues(func() (change[*objectMeta], error) { return decode[*objectMeta](sent) })
	r.payloads = sync.OnceValues(func() (change[map[string]any], error) { return decode[map[string]any](sent) })
	r.labels = sync.OnceValues(func() ([]labels.Set, error) { return f.labelsOf(ctx, r) })
	r.matchInput = sync.OnceValues(r.buildMatchInput)
	return r
}

func decode[T any](sent *admissionv1.AdmissionRequest) (c change[T], err error) {
	into := func(raw []byte, object *T) error {
		if len(raw) == 0 {
			return nil
		}
		return json.Unmarshal(raw, object)
	}
	// The decoder's own message may quote the object.
	if errors.Join(into(sent.Object.Raw, &c.after), into(sent.OldObject.Raw, &c.before)) != nil {
		return c, apierrors.NewBadRequest("object and oldObject must be Kubernetes objects or null")
	}
	return c, nil
}

// isForNamespace reports whether the object is itself a Namespace.
func (r *request) isForNamespace() bool {
	return r.Resource.Group == corev1.GroupName && r.Resource.Resource == namespacesResource
}

// namespaceOf reads the cluster only for a namespace too new to be cached.
func (f *freezer) namespaceOf(ctx context.Context, r *request) (*corev1.Namespace, error) {
	if r.Namespace == "" {
		return nil, nil
	}
	namespace, err := f.namespaces.Get(r.Namespace)
	if err != nil {
		namespace, err = f.Cluster.CoreV1().Namespaces().Get(ctx, r.Namespace, metav1.GetOptions{})
	}
	if err != nil {
		return nil, unavailable("read namespace "+r.Namespace, err)
	}
	return namespace, nil
}

func (f *freezer) kindOf(ctx context.Context, r *request) (schema.GroupVersionKind, error) {
	if r.SubResource == "" {
		return schema.GroupVersionKind(r.Kind), nil
	}
	kind, err := f.catalog.kindOf(ctx, schema.GroupVersionResource(r.Resource))
	if err != nil {
		return kind, unavailable("find the kind of "+r.Resource.Resource, err)
	}
	return kind, nil
}

// labelsOf reads the parent unless it was sent, as it is with a status.
func (f *freezer) labelsOf(ctx context.Context, r *request) ([]labels.Set, error) {
	kind, err := r.kind()
	if err != nil {
		return nil, err
	}
	if kind != schema.GroupVersionKind(r.Kind) {
		parent, err := f.Metadata.Resource(schema.GroupVersionResource(r.Resource)).Namespace(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
		if err != nil {
			return nil, unavailable(fmt.Sprintf("read %s %s/%s", kind.Kind, r.Namespace, r.Name), err)
		}
		return []labels.Set{parent.Labels}, nil
	}
	sent, err := r.metadata()
	if err != nil {
		return nil, err
	}
	var sets []labels.Set
	for _, object := range []*objectMeta{sent.after, sent.before} {
		if object != nil {
			sets = append(sets, object.Metadata.Labels)
		}
	}
	return sets, nil
}

// target is what a message sees. Of a parent it shows little, since the caller
// may have rights to the subresource alone.
func (r *request) target() (map[string]any, error) {
	if r.SubResource == "" {
		sent, err := r.payloads()
		if r.Operation == admissionv1.Delete {
			return sent.before, err
		}
		return sent.after, err
	}
	kind, err := r.kind()
	if err != nil {
		return nil, err
	}
	sets, err := r.labels()
	if err != nil {
		return nil, err
	}
	shown := map[string]any{}
	if len(sets) > 0 {
		for key, value := range sets[0] {
			shown[key] = value
		}
	}
	return map[string]any{
		"apiVersion": kind.GroupVersion().String(),
		"kind":       kind.Kind,
		"metadata":   map[string]any{"name": r.Name, "namespace": r.Namespace, "labels": shown},
	}, nil
}

func (r *request) buildMatchInput() (input expr.MatchInput, err error) {
	sent, err := r.payloads()
	if err != nil {
		return input, err
	}
	input.Object, input.OldObject = sent.after, sent.before

	bare := *r.AdmissionRequest
	bare.Object, bare.OldObject = runtime.RawExtension{}, runtime.RawExtension{}
	if input.Request, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&bare); err != nil {
		return input, err
	}
	// Spelled out though empty, so that a condition can compare them without a guard.
	input.Request["name"], input.Request["namespace"], input.Request["subResource"] = r.Name, r.Namespace, r.SubResource

	namespace, err := r.namespace()
	if namespace != nil {
		typed := *namespace
		typed.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
		input.NamespaceObject, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&typed)
	}
	return input, err
}

func unavailable(action string, err error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("change windows cannot be checked: %s: %v", action, err))
}
