package engine

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const (
	readyPoll = 50 * time.Millisecond
	// readyPatience is how long a request waits for a ledger in memory, before it reads the store itself.
	readyPatience = 10 * time.Second
)

// readable returns a ledger that is up to date, and that the caller must only read.
func (e *Engine) readable(ctx context.Context) (book *ledger.Ledger, err error) {
	err = wait.PollUntilContextTimeout(ctx, readyPoll, readyPatience, true, func(ctx context.Context) (bool, error) {
		if book = e.ledger.Load(); book != nil {
			return true, nil
		}
		var err error
		book, err = e.mirror.Current(ctx)
		return err == nil, ignore(err, ledger.ErrNotMirrored)
	})
	if err != nil {
		return e.snapshot(ctx)
	}
	return book, nil
}

// snapshot reads the store for one request. Requests take turns, since each copy is as large as the ledger.
func (e *Engine) snapshot(ctx context.Context) (*ledger.Ledger, error) {
	if err := e.snapshots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.snapshots.Release(1)
	return ledger.Snapshot(ctx, e.store)
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// Items lists all of a parent's processed items, sorted. Any replica can answer.
func (e *Engine) Items(ctx context.Context, parent types.UID) ([]managed.ProcessedItem, error) {
	items, _, err := e.ItemsAfter(ctx, parent, managed.ProcessedItemOptions{}, nil)
	return items, err
}

// ItemsAfter is like Items, for those that the options select and that follow after, which may be nil. It ignores
// the continue token. total is how many the options would select with no limit and from the start.
func (e *Engine) ItemsAfter(
	ctx context.Context, parent types.UID, options managed.ProcessedItemOptions, after *managed.ProcessedItem,
) (items []managed.ProcessedItem, total int, err error) {
	book, err := e.readable(ctx)
	if err != nil {
		return nil, 0, err
	}
	items, total = book.Page(ledger.Filter{Parent: parent, Namespace: options.TargetNamespace, Failed: options.Failed}, after, int(options.Limit))
	return items, total, nil
}
