package apply

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
)

var (
	// ErrGone means that the object that a patch was made for no longer exists.
	ErrGone = errors.New("the object has gone")
	// ErrFieldConflict is in the error of a patch whose field another manager owns.
	ErrFieldConflict = errors.New("field conflict")
)

// Patch is one apply to somebody else's object. It makes no claim and leaves
// no marks, so its caller keeps the record that the ledger would.
type Patch struct {
	Identity    string
	Resource    kinds.Resource
	Subresource string
	Target      ledger.Target
	UID         types.UID
	// ResourceVersion, if the caller has just read it, spares the first try a read.
	ResourceVersion string
	Manager         string
	Force           bool
	// Yield has a patch that meets a conflict applied without the contested fields. Its error is still ErrFieldConflict.
	Yield bool
	// Content has its own apiVersion, kind, name and namespace.
	Content map[string]any
}

// Patch applies to the object with the patch's UID, and never creates one.
// Its errors hold no value from the content.
func (a *Applier) Patch(ctx context.Context, patch Patch) error {
	endpoint, err := a.endpoint(patch.Identity, patch.Resource, patch.Target)
	if err != nil {
		return err
	}
	defer a.locks.lock(patch.Target)()
	err = endpoint.patchLatest(ctx, patch)
	if patch.Yield && isFieldConflict(err) {
		err = endpoint.patchAround(ctx, patch, err)
	}
	if err == nil || errors.Is(err, ErrGone) {
		return err
	}
	hidden := errors.New(Truncate(redact(err.Error(), valuesIn(patch.Content)), maxCauseLength))
	if isFieldConflict(err) {
		return fmt.Errorf("%w: %w", ErrFieldConflict, hidden)
	}
	return hidden
}

func isFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// patchLatest tries again if the object changes between the read and the write.
func (e endpoint) patchLatest(ctx context.Context, patch Patch) error {
	for attempt := 1; ; attempt++ {
		err := e.patchOnce(ctx, patch)
		if stale := moved(err) || apierrors.IsNotFound(err); !stale || attempt == maxAttempts {
			return err
		}
		patch.ResourceVersion = ""
	}
}

func (e endpoint) patchOnce(ctx context.Context, patch Patch) error {
	if patch.ResourceVersion == "" {
		live, err := e.readMetadata(ctx)
		if err != nil {
			return err
		}
		if live == nil || live.GetUID() != patch.UID {
			return ErrGone
		}
		patch.ResourceVersion = live.GetResourceVersion()
	}
	body := withMetadata(patch.Content, marks.Set{}, map[string]any{"uid": patch.UID, "resourceVersion": patch.ResourceVersion})
	e.subresource = patch.Subresource
	_, err := e.apply(ctx, body, metav1.PatchOptions{FieldManager: patch.Manager, Force: &patch.Force})
	return err
}

// valuesIn presents the strings of a patch, other than its identity, as a Secret to redact.
func valuesIn(content map[string]any) []*unstructured.Unstructured {
	data := map[string]any{}
	var collect func(any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			data[value] = base64.StdEncoding.EncodeToString([]byte(value))
		case map[string]any:
			for _, child := range value {
				collect(child)
			}
		case []any:
			for _, child := range value {
				collect(child)
			}
		}
	}
	content = maps.Clone(content)
	metadata, _ := content["metadata"].(map[string]any)
	content["apiVersion"], content["kind"], content["metadata"] = nil, nil, []any{metadata["labels"], metadata["annotations"]}
	collect(content)
	return []*unstructured.Unstructured{{Object: map[string]any{"data": data}}}
}
