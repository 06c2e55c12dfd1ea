package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

// decideAndVet is decide for an object that was read. If only the object's marks say
// that the family created it, it checks that the object holds nothing but our content.
func (w *write) decideAndVet(ctx context.Context, seen observation) (step, error) {
	before, book := w.entry, w.applier.Ledger
	s, err := w.decide(seen)
	// The ledger may hold an intent of this very write that was refused, so w.entry stands in for it.
	if !s.Doubtful(append(w.others(), &before), book.Since()) || w.capsule.Left(seen.live) {
		return s, err
	}
	if s.Own != nil {
		// The claim is recorded only once a write has landed on the state that was checked.
		w.entry = before
	}
	if err != nil {
		return s, err
	}
	s.vetted = true
	planted, err := w.plantedField(ctx, s)
	if moved(err) {
		return s, errMoved
	}
	if err != nil || planted == "" {
		return s, err
	}
	facts := s.Facts
	facts.Own, facts.Planted = nil, planted
	s.Step, err = plan.Decide(facts)
	return s, err
}

// plantedField compares the object as the step would leave it with the object as our
// content alone would make it. Both come from dry runs, so both have the cluster's defaults.
func (w *write) plantedField(ctx context.Context, s step) (string, error) {
	live, err := w.whole(ctx, s.observation)
	if err != nil {
		return "", err
	}
	result := live
	// A false condition keeps the content as it is, unless that came from our own interrupted write.
	if s.Applies() || w.entry.State == ledger.Intended {
		if s, err = w.fit(ctx, s); err != nil {
			return "", err
		}
		if result, err = w.endpoint.dryRun(ctx, w.body(s), s.Claim.Manager, true); err != nil {
			if s.Applies() && !moved(err) && w.mustRecreate(ctx, s, err) {
				// Nothing of this object will be left.
				return "", nil
			}
			return "", err
		}
	}
	exact, err := w.endpoint.dryRunMerge(ctx, plan.Exactly(live, w.object.Content.Object))
	if fields := invalidFields(err); len(fields) > 0 && !moved(err) {
		return "." + fields[0], nil
	}
	if err != nil {
		return "", fmt.Errorf("compare the existing object with the rendered one: %w", err)
	}
	return plan.PlantedField(result, exact), nil
}

// whole returns all of the object that was seen, or errMoved if that has changed since.
func (w *write) whole(ctx context.Context, seen observation) (*unstructured.Unstructured, error) {
	if live, ok := seen.object.(*unstructured.Unstructured); ok {
		return live, nil
	}
	object, err := w.endpoint.read(ctx, wholeObject)
	if err != nil {
		return nil, err
	}
	if object == nil || object.GetResourceVersion() != seen.live.ResourceVersion {
		return nil, errMoved
	}
	return object.(*unstructured.Unstructured), nil
}
