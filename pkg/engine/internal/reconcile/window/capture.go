package window

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/fields"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

// candidate is a participant that has been found, and not yet rendered.
type candidate struct {
	action       *windowspec.Action
	resource     kinds.Resource
	object       *unstructured.Unstructured
	namespaceUID types.UID
	// originals holds the object and the subresources that have been read, as they would be without any window.
	originals map[string]*unstructured.Unstructured
}

// take makes a candidate a participant, unless its object has been deleted since the list.
func (w *preparation) take(ctx context.Context, c candidate) error {
	who := participant{
		Action: c.action.Name, Target: apply.TargetOf(c.object), Version: c.resource.Recorded().Version, UID: c.object.GetUID(), NamespaceUID: c.namespaceUID,
		listedAt: c.object.GetResourceVersion(),
	}
	if !w.isNew(&who) {
		return nil
	}
	err := w.orphaned[who.UID]
	if err == nil {
		err = w.render(ctx, c, &who)
	}
	if err == nil {
		err = w.admit(who)
	}
	if err == nil || errors.Is(err, apply.ErrGone) {
		return nil
	}
	return w.leaveOut(omission{Action: who.Action, Target: who.Target, Version: who.Version}, err)
}

func (w *preparation) render(ctx context.Context, c candidate, who *participant) (err error) {
	c.originals = map[string]*unstructured.Unstructured{"": w.rewound(c.object, "")}
	data := windowspec.Data{Target: c.originals[""].Object, Captured: map[string]any{}, Window: w.span, Active: true, Now: w.now}
	for _, capture := range c.action.Captures {
		if data.Captured[capture.Name], err = w.capture(ctx, c, capture); err != nil {
			return err
		}
	}
	if who.OnStart, err = w.renderStep(ctx, c, c.action.OnStart, data); err != nil {
		return err
	}
	if who.OnEnd, err = w.renderStep(ctx, c, c.action.OnEnd, data); err != nil || who.OnEnd == nil {
		return err
	}
	// Once the step is in the journal, no edit of the spec can correct it.
	if err := w.Kinds.CheckFields(ctx, decode(who.OnEnd.Content)); err != nil {
		return fmt.Errorf("onEnd: %w", err)
	}
	if who.OnStart != nil {
		who.Earlier, err = w.recordEarlier(ctx, c, who.OnStart)
	}
	return err
}

func (w *preparation) capture(ctx context.Context, c candidate, capture windowspec.Capture) (any, error) {
	if capture.Subresource == scale && c.showsCount() {
		count := map[string]any{}
		fields.Copy(count, c.originals[""].Object, replicasPath)
		// Anything but the count is missing here, and is read below.
		if value, _ := capture.Read(count); value != nil {
			return value, nil
		}
	}
	source, err := w.original(ctx, c, capture.Subresource)
	if err != nil {
		return nil, err
	}
	value, err := capture.Read(source)
	if err != nil {
		return nil, fmt.Errorf("capture %s: %w", capture.Name, err)
	}
	return value, nil
}

// showsCount is true of Kubernetes' own workloads, whose Scale has their spec.replicas and so need not be read.
func (c candidate) showsCount() bool {
	return c.resource.Group == "apps" && has(c.object.Object, replicasPath)
}

func (w *preparation) rewound(live *unstructured.Unstructured, subresource string) *unstructured.Unstructured {
	return rewind(live, subresource, w.holdersOf(live.GetUID()))
}

func (w *preparation) holdersOf(object types.UID) []holder {
	return slices.Concat(w.heldBefore.of(object), w.holdings.of(object))
}

// original reads each subresource once.
func (w *preparation) original(ctx context.Context, c candidate, name string) (map[string]any, error) {
	if object := c.originals[name]; object != nil {
		return object.Object, nil
	}
	if _, err := w.Kinds.Payload(ctx, c.resource, name, "get"); err != nil {
		return nil, err
	}
	object, err := w.client.Dynamic.Resource(c.resource.GroupVersionResource).Namespace(c.object.GetNamespace()).
		Get(ctx, c.object.GetName(), metav1.GetOptions{}, name)
	switch {
	case w.Kinds.IsAbsent(c.resource, err) || err == nil && object.GetUID() != "" && object.GetUID() != c.object.GetUID():
		return nil, apply.ErrGone
	case apierrors.IsForbidden(err):
		return nil, err
	case err != nil:
		// The original error is dropped. It would quote the content of a subresource that is not an object, such
		// as a log.
		return nil, fmt.Errorf("subresource %s could not be read as an object (%s)", name, cmp.Or(string(apierrors.ReasonForError(err)), "no answer"))
	case name == scale && !has(object.Object, replicasPath):
		// A Scale leaves out a zero.
		fields.Copy(object.Object, map[string]any{"spec": map[string]any{"replicas": int64(0)}}, replicasPath)
	}
	c.originals[name] = w.rewound(object, name)
	return c.originals[name].Object, nil
}

func (w *preparation) renderStep(ctx context.Context, c candidate, step *windowspec.Step, data windowspec.Data) (*patch, error) {
	if step == nil {
		return nil, nil
	}
	payload, err := w.Kinds.Payload(ctx, c.resource, step.Subresource, "patch")
	if err != nil {
		return nil, err
	}
	release, err := w.Templates.Acquire(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer release()
	content, err := step.Render(ctx, data, payload)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(content)
	return &patch{Subresource: step.Subresource, Force: step.Force, Content: encoded}, err
}

// recordEarlier notes what a start step will replace.
func (w *preparation) recordEarlier(ctx context.Context, c candidate, start *patch) (_ *earlier, err error) {
	record, step := &earlier{}, change{before: map[string]any{}, after: decode(start.Content)}
	source, paths := c.originals[""].Object, fieldpath.NewSet(replicasPath)
	if start.Subresource != scale {
		if paths, err = w.pathsSetBy(ctx, step.after, source); err == nil {
			record.Fields, err = paths.ToJSON()
		}
	} else if !c.showsCount() {
		source, err = w.original(ctx, c, scale)
	}
	if err != nil {
		return nil, err
	}
	for path := range paths.All() {
		if has(source, path) {
			fields.Copy(step.before, source, path)
		} else {
			keepParent(step.before, firstCapture(path, source, w.holdersOf(c.object.GetUID())), path)
		}
	}
	record.Held = heldBy(step, c.object.Object)
	record.Values, err = json.Marshal(step.before)
	return record, err
}

// pathsSetBy returns the fields whose value an apply of content replaces in an object.
func (w *preparation) pathsSetBy(ctx context.Context, content, object map[string]any) (*fieldpath.Set, error) {
	owned, err := w.Kinds.Paths(ctx, content)
	if err != nil {
		return nil, err
	}
	paths := owned.Leaves().Difference(fieldpath.NewSet(identityPaths...))
	// An empty map replaces an atomic one, and changes nothing in any other. Filling it shows which it is.
	filled := fields.Clone(content)
	for path := range paths.All() {
		if has(object, path) {
			fields.Copy(filled, object, path)
		}
	}
	if owned, err = w.Kinds.Paths(ctx, filled); err != nil {
		return nil, err
	}
	return paths.Intersection(owned.Leaves()), nil
}
