package permits

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/params"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

const (
	pickerTimeout = 20 * time.Second
	maxOptions    = 5000
)

// option is one thing to choose.
type option struct {
	label string
	value any
}

// pickers lists live objects as the user.
type pickers struct{ cluster *cli.Cluster }

func (p pickers) list(ctx context.Context, picker *params.Picker) ([]option, error) {
	ctx, cancel := context.WithTimeout(ctx, pickerTimeout)
	defer cancel()
	kind := schema.FromAPIVersionAndKind(picker.APIVersion, picker.Kind)
	mapping, err := p.cluster.Mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	namespace := picker.Namespace
	switch {
	case mapping.Scope.Name() == meta.RESTScopeNameRoot || namespace == "*":
		namespace = metav1.NamespaceAll
	case namespace == "" || namespace == "request":
		namespace = p.cluster.Namespace
	}
	objects, err := p.cluster.Dynamic.Resource(mapping.Resource).Namespace(namespace).List(ctx,
		metav1.ListOptions{LabelSelector: picker.LabelSelector, FieldSelector: picker.FieldSelector, Limit: maxOptions})
	if err != nil {
		return nil, err
	}
	if objects.GetContinue() != "" {
		return nil, fmt.Errorf("there are more than %d", maxOptions)
	}
	return optionsOf(ctx, picker, objects.Items)
}

func optionsOf(ctx context.Context, picker *params.Picker, objects []unstructured.Unstructured) ([]option, error) {
	labelTemplate, labelErr := render.Parse(picker.LabelTemplate, render.MissingZero)
	valueTemplate, valueErr := render.Parse(picker.ValueTemplate, render.MissingZero)
	if err := cmp.Or(labelErr, valueErr); err != nil {
		return nil, err
	}
	var options []option
	for _, object := range objects {
		hideSecretValues(&object)
		label, labelErr := labelTemplate.Text(ctx, render.Input{Data: object.Object})
		value, valueErr := valueTemplate.Text(ctx, render.Input{Data: object.Object})
		if err := cmp.Or(labelErr, valueErr); err != nil {
			return nil, fmt.Errorf("describe %s: %w", object.GetName(), err)
		}
		options = append(options, option{cmp.Or(label, value), value})
	}
	return options, nil
}

// hideSecretValues keeps a template's author from having a requestor's rights
// copy a Secret to the screen, or into params that others can read.
func hideSecretValues(object *unstructured.Unstructured) {
	if object.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Secret") {
		return
	}
	data, _ := object.Object["data"].(map[string]any)
	for key := range data {
		data[key] = addons.Redacted
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}
