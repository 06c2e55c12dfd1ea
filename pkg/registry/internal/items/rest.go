// Package items serves the items subresource of any kind that has processed
// items: all of them, paged and filtered, where status holds only a summary.
package items

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

// Source lists all of a parent's items, sorted by managed.CompareItems.
type Source interface {
	Items(ctx context.Context, parent types.UID) ([]managed.ProcessedItem, error)
}

// pager is a Source that can find a page without listing all items. engine.Engine describes the method.
type pager interface {
	ItemsAfter(ctx context.Context, parent types.UID, options managed.ProcessedItemOptions, after *managed.ProcessedItem) ([]managed.ProcessedItem, int, error)
}

// REST is the items subresource.
type REST struct {
	parents rest.Getter
	// find returns what follows the query's token, up to its limit, and how many items it selects in all.
	find    func(ctx context.Context, parent runtime.Object, q *query) (items []managed.ProcessedItem, total int, err error)
	columns []store.Column[*item]
}

var (
	_ rest.GetterWithOptions = (*REST)(nil)
	_ rest.TableConvertor    = (*REST)(nil)
)

// NewREST serves the items of the objects in parents.
func NewREST(parents rest.Getter, source Source) *REST {
	return &REST{parents: parents, columns: columns, find: func(ctx context.Context, _ runtime.Object, q *query) ([]managed.ProcessedItem, int, error) {
		if source, ok := source.(pager); ok {
			return source.ItemsAfter(ctx, q.parent, q.ProcessedItemOptions, q.after)
		}
		return q.pick(source.Items(ctx, q.parent))
	}}
}

// NewParticipants serves the participants of change windows. list must sort them as a Source does.
func NewParticipants(windows rest.Getter, list func(ctx context.Context, window runtime.Object) ([]managed.ProcessedItem, error)) *REST {
	return &REST{parents: windows, columns: participantColumns, find: func(ctx context.Context, window runtime.Object, q *query) ([]managed.ProcessedItem, int, error) {
		return q.pick(list(ctx, window))
	}}
}

// New implements rest.Storage.
func (*REST) New() runtime.Object { return &managed.ProcessedItemList{} }

// Destroy implements rest.Storage.
func (*REST) Destroy() {}

// NewGetOptions implements rest.GetterWithOptions.
func (*REST) NewGetOptions() (runtime.Object, bool, string) {
	return &managed.ProcessedItemOptions{}, false, ""
}

// Get returns one page of the named parent's items.
func (r *REST) Get(ctx context.Context, name string, options runtime.Object) (runtime.Object, error) {
	parent, err := r.parents.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	uid := parent.(metav1.Object).GetUID()
	q, err := newQuery(uid, options.(*managed.ProcessedItemOptions))
	if err != nil {
		return nil, err
	}
	found, total, err := r.find(ctx, parent, q)
	if err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("list the items of %s: %w", name, err))
	}
	return q.page(found, total)
}
