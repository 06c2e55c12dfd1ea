package permits

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/engine/params"
)

// maxNesting is where a form stops descending and takes JSON, as a schema may recurse without end.
const maxNesting = 16

// answer asks once, in the way that suits the value.
func (f *form) answer(ctx context.Context, s slot) (any, error) {
	q := s.question()
	options := f.options(ctx, s.Field, &q)
	switch shallow := strings.Count(s.path.String(), ".") < maxNesting; {
	case len(options) > 0:
		return f.choose(ctx, s, q, options)
	case shallow && s.Is("array"):
		return f.array(ctx, s, q)
	case shallow && len(s.Properties(ctx, map[string]any{})) > 0:
		if wanted, err := f.wanted(ctx, s, q); !wanted {
			return nil, err
		}
		return f.members(ctx, s)
	}
	return f.typed(ctx, s, q)
}

// options lists what there is to choose from. If a picker has nothing, the question says why.
func (f *form) options(ctx context.Context, of params.Field, q *question) []option {
	var options []option
	switch {
	case of.Picker != nil:
		var err error
		if options, err = f.pick(ctx, of.Picker); err != nil {
			q.notes = append(q.notes, fmt.Sprintf("Cannot list %s objects, so type the value: %v", of.Picker.Kind, err))
		} else if len(options) == 0 {
			q.notes = append(q.notes, fmt.Sprintf("Found no %s to choose, so type the value.", of.Picker.Kind))
		}
	case len(of.Choices) == 0 && slices.Equal(of.Types, []string{"boolean"}):
		options = []option{{"no", false}, {"yes", true}}
	default:
		for _, choice := range of.Choices {
			options = append(options, option{valueText(choice), choice})
		}
	}
	return options
}

func (f *form) choose(ctx context.Context, s slot, q question, options []option) (any, error) {
	if !s.Required {
		options = slices.Insert(options, 0, option{label: "(leave out)"})
	}
	labels, initial := labelsOf(options), max(0, indexOf(options, s.Default))
	if !s.Closed && !slices.Equal(s.Types, []string{"boolean"}) {
		labels = append(labels, "(type another value)")
	}
	chosen, err := f.asker.one(ctx, q, labels, initial)
	if err != nil {
		return nil, err
	}
	if chosen == len(options) {
		return f.typed(ctx, s, q)
	}
	return options[chosen].value, nil
}

func (f *form) typed(ctx context.Context, s slot, q question) (any, error) {
	var text string
	if s.Default != nil {
		text = valueText(s.Default)
	}
	for {
		var err error
		if text, err = f.asker.text(ctx, q, text); err != nil || (text == "" && !s.Required) {
			return nil, err
		}
		value, err := parseValue(s.Field, text)
		if err == nil {
			return value, nil
		}
		f.say(cli.Red, s.path.String()+": "+err.Error())
	}
}

// wanted asks whether to fill in an object that may be left out.
func (f *form) wanted(ctx context.Context, s slot, q question) (bool, error) {
	if s.Required {
		return true, nil
	}
	initial := 0
	if s.Default != nil {
		initial = 1
	}
	chosen, err := f.asker.one(ctx, q, []string{"(leave out)", "fill in"}, initial)
	return err == nil && chosen == 1, err
}

func (f *form) array(ctx context.Context, s slot, q question) (any, error) {
	before, _ := s.Default.([]any)
	var items []any
	var err error
	// What went wrong with a picker shows on each item instead.
	if options := f.options(ctx, s.Item(0), &question{}); len(options) > 0 && !s.IsTuple() {
		items, err = f.chooseMany(ctx, q, options, before)
	} else {
		items, err = f.eachItem(ctx, s, before)
	}
	if err != nil || (len(items) == 0 && !s.Required) {
		return nil, err
	}
	return append([]any{}, items...), nil
}

func (f *form) chooseMany(ctx context.Context, q question, options []option, before []any) ([]any, error) {
	var initial []int
	for _, item := range before {
		if i := indexOf(options, item); i >= 0 {
			initial = append(initial, i)
		}
	}
	chosen, err := f.asker.many(ctx, q, labelsOf(options), initial)
	var items []any
	for _, i := range chosen {
		items = append(items, options[i].value)
	}
	return items, err
}

// eachItem asks for items until one is left out.
func (f *form) eachItem(ctx context.Context, s slot, before []any) ([]any, error) {
	var items []any
	for i := 0; ; i++ {
		item := slot{s.Item(i), s.path.Index(i)}
		item.Description = strings.TrimSpace(s.Description + "\n" + item.Description + "\nThe list ends at the first item that you leave out.")
		if item.Default = nil; i < len(before) {
			item.Default = before[i]
		}
		value, err := f.value(ctx, item)
		if value == nil {
			return items, err
		}
		items = append(items, value)
	}
}

func labelsOf(options []option) []string {
	labels := make([]string, len(options))
	for i, o := range options {
		labels[i] = o.label
	}
	return labels
}

func indexOf(options []option, value any) int {
	return slices.IndexFunc(options, func(o option) bool { return valueText(o.value) == valueText(value) })
}
