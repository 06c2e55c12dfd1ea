package items

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// ParseOptions reads the subresource's query parameters.
func ParseOptions(values url.Values, options *managed.ProcessedItemOptions) error {
	options.Continue = values.Get("continue")
	options.TargetNamespace = values.Get("targetNamespace")
	var err error
	if text := values.Get("limit"); text != "" {
		if options.Limit, err = strconv.ParseInt(text, 10, 64); err != nil || options.Limit < 0 {
			return fmt.Errorf("limit must be a whole number, 0 or more, not %q", text)
		}
	}
	if text := values.Get("failed"); text != "" {
		if options.Failed, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf("failed must be true or false, not %q", text)
		}
	}
	return nil
}

// token marks the end of a page by the last item's sort key, not its position,
// so that items which come or go between pages shift no others.
type token struct {
	Parent types.UID             `json:"parent"`
	After  managed.ProcessedItem `json:"after"`
	// Served counts the items of all pages so far.
	Served int `json:"served,omitempty"`
}

type query struct {
	// The limit is one more than a page holds, which shows whether there is another.
	managed.ProcessedItemOptions
	parent types.UID
	after  *managed.ProcessedItem
	served int
}

func newQuery(parent types.UID, options *managed.ProcessedItemOptions) (*query, error) {
	q := &query{ProcessedItemOptions: *options, parent: parent}
	if q.Limit > 0 {
		q.Limit = min(q.Limit, math.MaxInt32) + 1
	}
	if options.Continue == "" {
		return q, nil
	}
	var t token
	data, err := base64.RawURLEncoding.DecodeString(options.Continue)
	if err != nil || json.Unmarshal(data, &t) != nil {
		return nil, apierrors.NewBadRequest("the continue token is malformed")
	}
	if t.Parent != parent {
		return nil, apierrors.NewResourceExpired("the continue token belongs to another object; list again without it")
	}
	q.after, q.served = &t.After, t.Served
	return q, nil
}

// pick answers the query from a list of all items, unless listing them has failed.
func (q *query) pick(all []managed.ProcessedItem, err error) (found []managed.ProcessedItem, total int, _ error) {
	for _, item := range all {
		if q.TargetNamespace != "" && item.Namespace != q.TargetNamespace || q.Failed && !item.Failed() {
			continue
		}
		total++
		if (q.after == nil || managed.CompareItems(item, *q.after) > 0) && (q.Limit == 0 || int64(len(found)) < q.Limit) {
			found = append(found, item)
		}
	}
	return found, total, err
}

func (q *query) page(found []managed.ProcessedItem, total int) (*managed.ProcessedItemList, error) {
	list := &managed.ProcessedItemList{Items: append([]managed.ProcessedItem{}, found...)}
	if q.Limit == 0 || int64(len(found)) < q.Limit {
		return list, nil
	}
	list.Items = list.Items[:len(found)-1]
	served := q.served + len(list.Items)
	// The count is an estimate if earlier pages have changed since they were served.
	remaining := int64(max(total-served, 1))
	last := list.Items[len(list.Items)-1]
	last.Status = managed.ItemStatus{}
	data, err := json.Marshal(token{Parent: q.parent, After: last, Served: served})
	if err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("encode the continue token: %w", err))
	}
	list.Continue = base64.RawURLEncoding.EncodeToString(data)
	list.RemainingItemCount = &remaining
	return list, nil
}
