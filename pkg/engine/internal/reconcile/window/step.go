package window

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
)

// run sends one step. It holds the object's lock until other windows can see the outcome, so that two windows that
// open or close at once take turns.
func (p *pass) run(ctx context.Context, t task) result {
	if t.patch == nil {
		return result{task: t}
	}
	defer p.Applier.Lock(t.who.Target)()
	if t.part != apply.Whole && len(p.holdings.of(t.who.UID)) > 1 {
		// A shared field passes to another window in the same step that writes it.
		if t.part == apply.CountOnly {
			return result{task: t, err: errSkipped}
		}
		t.part = apply.Whole
	}
	began := time.Now()
	err := p.send(ctx, t)
	switch {
	case t.part == apply.CountOnly:
		return result{task: t, err: err}
	case err == nil:
	case kinds.IsNotServed(err) || p.namespaceGone(ctx, t.who):
		err = apply.ErrGone
	case errors.Is(err, apply.ErrFieldConflict) && p.yields(t):
		err = errSkipped
	}
	r := result{task: t, err: err}
	if !r.failed() {
		p.holdings.advance(p.window.Name, t.index, p.outcome(r))
	}
	recordExecution(r, time.Since(began))
	return r
}

// yields reports whether a step leaves another manager's values as they are.
func (p *pass) yields(t task) bool {
	return t.phase == ending && p.window.Spec.EndConflictPolicy == addons.EndConflictSkip
}

func (p *pass) send(ctx context.Context, t task) error {
	who := t.who
	resource, err := p.Kinds.ResolveAnyVersion(ctx, who.kind())
	if err != nil {
		return err
	}
	patches, err := p.patchesOf(t)
	if err != nil {
		return err
	}
	if t.phase == ending {
		ctx = identity.WithExtra(ctx, addons.ExecutionExtra, string(p.window.UID), marks.WindowRestore)
	}
	var skipped error
	for _, patch := range patches {
		if resource.Recorded().Version != who.Version && patch.Subresource != scale {
			return fmt.Errorf("the patch was made for %s, which is no longer served", who.kind().GroupVersion())
		}
		patch.Identity, patch.Resource, patch.Target, patch.UID = p.journal.Identity, resource, who.Target, who.UID
		patch.Manager, patch.Yield = managerName(p.store.window, who.Action), p.yields(t)
		patch.Part, patch.Managers = t.part, t.managers
		if err := p.Applier.Patch(ctx, patch); patch.Yield && errors.Is(err, apply.ErrFieldConflict) {
			skipped = err
		} else if err != nil {
			return err
		}
	}
	return skipped
}

func (p *pass) patchesOf(t task) ([]apply.Patch, error) {
	if t.phase == ending {
		return restoring(t.who, p.holdings.of(t.who.UID), p.Clock.Now())
	}
	start, err := t.patch.decode()
	start.ResourceVersion, start.DryRun, start.Last = t.who.listedAt, t.dryRun, t.who.OnEnd == nil && !t.dryRun
	return []apply.Patch{start}, err
}

// managerName differs by action, so that two actions on one object do not erase each other's fields.
func managerName(window types.UID, action string) string {
	sum := sha256.Sum256([]byte(action))
	return fmt.Sprintf("%s%s-%x", marks.WindowManagerPrefix, window, sum[:4])
}

// namespaceGone reports whether the participant's namespace is terminating, deleted or replaced. The
// ServiceAccount's RoleBinding is deleted with the namespace, so a patch there fails with 403, not 404.
func (p *pass) namespaceGone(ctx context.Context, who *participant) bool {
	namespace, err := p.Metadata.Client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).
		Get(ctx, who.Target.Namespace, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && (namespace.DeletionTimestamp != nil || namespace.UID != who.NamespaceUID)
}
