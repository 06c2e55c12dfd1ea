package permits

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
	"github.com/tenure-k8s/tenure/pkg/engine/params"
)

// form asks for what a template needs.
type form struct {
	asker  asker
	screen *cli.Screen
	pick   func(context.Context, *params.Picker) ([]option, error)
}

// slot is a place for a value. Its Default is the last answer, once there has been one.
type slot struct {
	params.Field
	path *field.Path
}

func (s slot) question() question {
	q := question{title: s.path.String(), notes: []string{s.Description}}
	if s.Title != "" {
		q.title = s.Title + " (" + q.title + ")"
	}
	if !s.Required {
		q.title += ", optional"
	}
	return q
}

// fill returns valid params, and sets the permit's reason and duration unless it has them.
func (f *form) fill(ctx context.Context, schema *params.Schema, offer blueprint.Offer, permit *addons.ResourcePermit) (map[string]any, error) {
	if description := offer.Meta.Annotations[addons.DescriptionAnnotation]; description != "" {
		f.say(cli.Faint, description)
	}
	values, err := f.params(ctx, schema)
	if err == nil && permit.Spec.Reason == "" {
		if permit.Spec.Reason, err = f.asker.text(ctx, question{title: "Why do you need it?"}, ""); permit.Spec.Reason != "" {
			f.say(cli.Faint, "Reason: "+permit.Spec.Reason)
		}
	}
	if err == nil && permit.Spec.Duration == "" {
		err = f.duration(ctx, offer, permit)
	}
	return values, err
}

// params goes through the form again, with the answers kept, while they do not fit together.
func (f *form) params(ctx context.Context, schema *params.Schema) (map[string]any, error) {
	root := slot{Field: schema.Root()}
	for {
		values, err := f.members(ctx, root)
		if err != nil {
			return nil, err
		}
		// With nothing to ask, another round would change nothing.
		_, errs := checkParams(ctx, schema, values)
		if len(errs) == 0 || len(root.Properties(ctx, map[string]any{})) == 0 {
			return values, nil
		}
		f.complain(errs)
		root.Default = values
	}
}

func (f *form) duration(ctx context.Context, offer blueprint.Offer, permit *addons.ResourcePermit) error {
	q := question{title: "For how long?", notes: []string{"Such as 30m or 2d. Leave it empty for the template's default."}}
	if limit := offer.Spec.MaxDuration; limit.Value() > 0 {
		q.notes = []string{"At most " + string(limit) + ". Leave it empty for " + lengthOf(cmp.Or(offer.Spec.DefaultDuration, limit)) + "."}
	}
	for {
		text, err := f.asker.text(ctx, q, "")
		if err != nil {
			return err
		}
		var length durationFlag
		if text = strings.TrimSpace(text); text != "" {
			err = length.Set(text)
		}
		if permit.Spec.Duration = managed.Duration(length); err == nil {
			_, err = offer.Snapshot(permit)
		}
		if err == nil {
			return nil
		}
		f.say(cli.Red, err.Error())
	}
}

// members asks for each member that applies, looking again after every answer.
func (f *form) members(ctx context.Context, s slot) (map[string]any, error) {
	before, _ := s.Default.(map[string]any)
	object, asked := map[string]any{}, map[string]params.Field{}
	for {
		members := s.Properties(ctx, object)
		next := slices.IndexFunc(members, func(m params.Field) bool {
			// A member that was left out comes up again if a later answer requires it.
			earlier, done := asked[m.Name]
			return !done || (m.Required && !earlier.Required && object[m.Name] == nil)
		})
		if next < 0 {
			return object, nil
		}
		member := slot{members[next], s.path.Child(members[next].Name)}
		if value, ok := before[member.Name]; ok {
			member.Default = value
		}
		value, err := f.value(ctx, member)
		if err != nil {
			return nil, err
		}
		if asked[member.Name] = member.Field; value != nil {
			object[member.Name] = value
		}
	}
}

// value asks until the answer is valid. It is nil for a value that is left out.
func (f *form) value(ctx context.Context, s slot) (any, error) {
	for {
		value, err := f.answer(ctx, s)
		if err != nil || (value == nil && !s.Required) {
			return nil, err
		}
		errs := s.Check(ctx, value, s.path)
		if len(errs) == 0 {
			if _, isObject := value.(map[string]any); !isObject {
				f.say(cli.Faint, s.path.String()+": "+valueText(value))
			}
			return value, nil
		}
		f.complain(errs)
		s.Default = value
	}
}

func (f *form) complain(errs field.ErrorList) {
	for _, err := range errs {
		f.say(cli.Red, err.Error())
	}
}

func (f *form) say(colour cli.Colour, text string) {
	for _, line := range wrap(text, f.screen.Width()) {
		f.screen.Printf("%s\n", f.screen.Paint(colour, line))
	}
}
