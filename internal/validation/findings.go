package validation

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// Findings are the parts of a Tenant or of a configuration that have no effect.
type Findings struct {
	// Invalid holds the faults of fields that were left out for them.
	Invalid field.ErrorList
	// Ignored names the fields and annotations that Capsule has and Tenure does not enforce.
	Ignored []string
	// Unknown names the fields that neither has, each with the nearest name if one is near.
	Unknown []string
	// UnknownInItems names those inside a quota, limit range or network policy, which goes to the cluster as written.
	UnknownInItems []string
	// OnlyWarn may be set by a caller whose server enforces no rule. Warnings then names the rules too.
	OnlyWarn bool

	// rules names the valid rules.
	rules []string
}

// Warnings returns one sentence for each sort of finding, or none if everything is in force.
func (f Findings) Warnings() []string {
	var faults []string
	for _, err := range f.Invalid {
		faults = append(faults, printable(err.Field+": "+err.ErrorBody(), 300))
	}
	warnings := slices.Concat(
		listWarning("these values are invalid, so their fields are not enforced: ", faults),
		listWarning("these fields are stored, but not enforced: ", slices.Clone(f.Ignored)),
		listWarning("these fields are unknown, and have no effect: ", slices.Clone(f.Unknown)),
		listWarning("these fields are unknown, so the cluster may refuse their whole items: ", slices.Clone(f.UnknownInItems)),
	)
	if f.OnlyWarn {
		warnings = append(warnings, listWarning("the server runs with --tenant-rules-warn-only, so these fields do not bind: ", slices.Clone(f.rules))...)
	}
	return warnings
}

// NewlyInvalid returns the faults that read finds in obj and not in old, which is nil for a new object.
// A fault that is already stored must not block other edits, such as a cordon or the removal of an owner.
func NewlyInvalid[T, S any](read func(*T) (S, Findings), obj, old *T) field.ErrorList {
	_, now := read(obj)
	if old == nil || len(now.Invalid) == 0 {
		return now.Invalid
	}
	_, before := read(old)
	return slices.DeleteFunc(now.Invalid, func(err *field.Error) bool {
		return slices.ContainsFunc(before.Invalid, func(stored *field.Error) bool { return reflect.DeepEqual(stored, err) })
	})
}

// section is a part of a spec whose fields are tagged lenient.
type section struct {
	*Findings
	path    *field.Path
	unknown v1beta2.UnknownFields
	// holdsRules says that the fields bind the Tenant's users.
	holdsRules bool
}

// read settles one lenient field. It takes the value from the section's unknown fields if decoding left it
// there, and unsets it if it is invalid.
func read[T any](s section, name string, value *T, validate func(T, *field.Path) field.ErrorList) {
	path := s.path.Child(name)
	var errs field.ErrorList
	if raw, found := s.unknown[name]; found && reflect.ValueOf(*value).IsZero() {
		errs = decode(raw.Raw, value, path)
	}
	if len(errs) == 0 && !reflect.ValueOf(*value).IsZero() {
		if errs = validate(*value, path); len(errs) == 0 && s.holdsRules {
			s.rules = append(s.rules, path.String())
		}
	}
	if len(errs) > 0 {
		s.Invalid = append(s.Invalid, errs[:min(len(errs), maxErrors)]...)
		reflect.ValueOf(value).Elem().SetZero()
	}
}

// decode says what is wrong in the terms of a manifest, and not in Go's.
func decode(raw []byte, into any, path *field.Path) field.ErrorList {
	err := utiljson.Unmarshal(raw, into)
	if err == nil {
		return nil
	}
	detail := err.Error()
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		detail = "must be " + describeType(mismatch.Type) + ", but is of type " + mismatch.Value
		if mismatch.Field != "" {
			path = path.Child(mismatch.Field)
		}
	}
	return field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, detail)}
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map"
	}
	return "a whole number"
}
