package apply

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DryRun decides on each object of a batch as Sync would, and has the cluster
// check the writes without making them. It records nothing, and returns an
// error for each target that would fail.
func (a *Applier) DryRun(ctx context.Context, batch Batch) []error {
	rendering, err := batch.Render(ctx, false)
	if err != nil {
		return []error{err}
	}
	writes, err := a.prepare(ctx, batch, rendering.Objects)
	if err != nil {
		return []error{err}
	}
	var errs []error
	for _, w := range writes {
		err := w.dryRun(ctx)
		for attempt := 1; errors.Is(err, errMoved) && attempt < maxAttempts; attempt++ {
			err = w.dryRun(ctx)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %s", w.wanted.Target, w.describe(err)))
		}
	}
	return errs
}

func (w *write) dryRun(ctx context.Context) error {
	if w.problem != nil {
		return w.problem
	}
	w.recall()
	seen, err := w.observe(ctx)
	if err != nil {
		return err
	}
	v, err := decide(w.facts(seen))
	if err != nil || v.action != create && v.action != update {
		return err
	}
	options := metav1.PatchOptions{FieldManager: v.claim.Manager, Force: &v.claim.Policy.Force, DryRun: []string{metav1.DryRunAll}}
	if _, err = w.endpoint.apply(ctx, w.body(seen, v), options); moved(err) {
		return errMoved
	}
	return err
}
