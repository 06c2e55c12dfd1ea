package kinds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/tenure-k8s/tenure/internal/model/served"
)

// schemas caches what the cluster publishes about the kinds of one group version.
type schemas struct {
	mu        sync.Mutex
	converter managedfields.TypeConverter
	err       error
	at        time.Time
}

// Paths returns the fields that an apply of content would own. If the cluster publishes no schema that fits the
// content, every list counts as one field and no map does.
func (m *Mapper) Paths(ctx context.Context, content map[string]any) (*fieldpath.Set, error) {
	object := &unstructured.Unstructured{Object: m.AsServed(content)}
	for _, ttl := range []time.Duration{served.TTL, time.Second} {
		converter, err := m.converter(ctx, object.GroupVersionKind().GroupVersion(), ttl)
		if err != nil {
			return nil, err
		}
		if parsed, err := converter.ObjectToTyped(object); err == nil {
			return parsed.ToFieldSet()
		}
	}
	parsed, err := managedfields.NewDeducedTypeConverter().ObjectToTyped(object)
	if err != nil {
		return nil, err
	}
	return parsed.ToFieldSet()
}

// CheckFields returns an error if an apply of content would be refused for a field that its kind does not have, or
// for a value of the wrong type. The error quotes no value. A kind with no published schema passes.
func (m *Mapper) CheckFields(ctx context.Context, content map[string]any) error {
	object := &unstructured.Unstructured{Object: m.AsServed(content)}
	if object.GroupVersionKind() == autoscalingv1.SchemeGroupVersion.WithKind("Scale") {
		// Its schema is published with the kinds that have one, and not in its own group.
		if runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, &autoscalingv1.Scale{}, true) != nil {
			return errors.New("a Scale takes only spec.replicas, as a whole number")
		}
		return nil
	}
	var faults typed.ValidationErrors
	for _, ttl := range []time.Duration{served.TTL, time.Second} {
		converter, err := m.converter(ctx, object.GroupVersionKind().GroupVersion(), ttl)
		if err != nil {
			return err
		}
		if _, err := converter.ObjectToTyped(object); !errors.As(err, &faults) {
			return nil
		}
	}
	first := slices.MinFunc(faults, func(a, b typed.ValidationError) int { return cmp.Compare(a.Path, b.Path) })
	return fmt.Errorf("%s is not a field of a %s, or has a value of the wrong type", first.Path, object.GetKind())
}

func (m *Mapper) converter(ctx context.Context, gv schema.GroupVersion, ttl time.Duration) (managedfields.TypeConverter, error) {
	cached, _ := m.schemas.LoadOrStore(gv, &schemas{})
	s := cached.(*schemas)
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.at); age >= ttl || s.err != nil && age >= missingTTL {
		if s.converter, s.err = m.readSchemas(context.WithoutCancel(ctx), gv); s.err != nil {
			s.err = fmt.Errorf("read the OpenAPI schema of %s: %w", gv, s.err)
		}
		s.at = time.Now()
	}
	return s.converter, s.err
}

func (m *Mapper) readSchemas(ctx context.Context, gv schema.GroupVersion) (managedfields.TypeConverter, error) {
	// The rest of the document is larger and slow to decode.
	var document struct {
		Components struct {
			Schemas map[string]*spec.Schema `json:"schemas"`
		} `json:"components"`
	}
	body, err := m.cache.Client.Get().AbsPath("/openapi/v3", served.Prefix(gv)).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return managedfields.NewTypeConverter(document.Components.Schemas, false)
}
