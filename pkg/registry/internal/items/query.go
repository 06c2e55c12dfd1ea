package items

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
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
}

type query struct {
	*managed.ProcessedItemOptions
	parent types.UID
	after  *managed.ProcessedItem
}

func newQuery(parent types.UID, options *managed.ProcessedItemOptions) (*query, error) {
	q := &query{ProcessedItemOptions: options, parent: parent}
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
	q.after = &t.After
	return q, nil
}

func (q *query) matches(item *managed.ProcessedItem) bool {
	return (q.TargetNamespace == "" || item.Namespace == q.TargetNamespace) &&
		(!q.Failed || item.Failed()) &&
		(q.after == nil || managed.CompareItems(*item, *q.after) > 0)
}

func (q *query) page(all []managed.ProcessedItem) (*managed.ProcessedItemList, error) {
	list := &managed.ProcessedItemList{Items: []managed.ProcessedItem{}}
	var remaining int64
	for i := range all {
		switch {
		case !q.matches(&all[i]):
		case q.Limit > 0 && int64(len(list.Items)) == q.Limit:
			remaining++
		default:
			list.Items = append(list.Items, all[i])
		}
	}
	if remaining == 0 {
		return list, nil
	}
	last := list.Items[len(list.Items)-1]
	last.Status = managed.ItemStatus{}
	data, err := json.Marshal(token{Parent: q.parent, After: last})
	if err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("encode the continue token: %w", err))
	}
	list.Continue = base64.RawURLEncoding.EncodeToString(data)
	list.RemainingItemCount = &remaining
	return list, nil
}
