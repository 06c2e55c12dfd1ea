package permit

import (
	"context"
	"errors"
	"slices"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// intent is the receipt for what the permit holds already, and for all else that the batch may write.
func (s *step) intent(ctx context.Context, batch apply.Batch) receipt {
	var entries []*ledger.Entry
	// The objects are thawed already, so this cannot fail.
	rendering, _ := batch.Render(ctx, false)
	for _, object := range rendering.Objects {
		kind := kinds.Of(object.Content)
		entry := &ledger.Entry{
			Target: apply.TargetOf(object.Content), Version: kind.Version, Parent: batch.Parent.Parent, Manager: object.Manager,
			// Without Merge, an object that has the permit's fields can only have been created by a permit.
			State: ledger.Intended, Policy: object.Policy, Created: !object.Policy.Merge,
		}
		// The kind's scope was unknown if it was not yet served when the permit was rendered.
		if resource, err := s.Kinds.Resolve(ctx, kind); err == nil && !resource.Namespaced {
			entry.Target.Namespace = ""
		}
		if known := s.Ledger.Get(entry.ID()); known != nil && known.State == ledger.Held {
			entry = known
		}
		entries = append(entries, entry)
	}
	return receiptFor(batch.Parent, entries)
}

// supplyReceipt writes the receipt of a permit that holds objects and has none, as an earlier release may have left it.
func (s *step) supplyReceipt(ctx context.Context) error {
	entries := s.Ledger.OfParent(s.permit.UID)
	if s.permit.Status.Active == nil || !slices.ContainsFunc(entries, (*ledger.Entry).Claims) {
		return nil
	}
	switch found, err := s.receipts.get(ctx, s.permit.UID); {
	case found != nil || errors.Is(err, errDamaged):
		return nil
	case err != nil:
		return err
	}
	return s.storeReceipt(ctx, receiptFor(parentOf(s.permit), entries))
}

// storeReceipt adds the start of the permit's active period, which must be set.
func (s *step) storeReceipt(ctx context.Context, r receipt) error {
	r.From = s.permit.Status.Active.From.UTC()
	return s.receipts.store(ctx, r)
}
