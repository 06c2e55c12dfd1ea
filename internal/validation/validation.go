// Package validation decides whether an API object is well formed, and what its
// author should be warned about. It needs no cluster, so the server and the
// command line give the same answers. Objects must be defaulted first.
//
// Errors never quote a template or a raw item, since either may hold a secret.
package validation

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxErrors bounds the errors reported for one list, and so the work spent on it.
const maxErrors = 50

// each validates the entries of a list. One over the limit is refused unread.
func each[T any](list []T, limit int, path *field.Path, validate func(*T, *field.Path) field.ErrorList) field.ErrorList {
	if len(list) > limit {
		return field.ErrorList{field.TooMany(path, len(list), limit)}
	}
	var errs field.ErrorList
	for i := range list {
		if errs = append(errs, validate(&list[i], path.Index(i))...); len(errs) >= maxErrors {
			return errs[:maxErrors]
		}
	}
	return errs
}

func invalid(value string, path *field.Path, problems []string) field.ErrorList {
	var errs field.ErrorList
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// required validates a string that must be set, and pass check.
func required(value string, path *field.Path, check func(string) []string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return invalid(value, path, check(value))
}

func anyText(string) []string { return nil }

func oneOf[T ~string](value T, path *field.Path, allowed ...T) field.ErrorList {
	switch {
	case slices.Contains(allowed, value):
		return nil
	case value == "":
		return field.ErrorList{field.Required(path, "")}
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}

// Selector validates a label selector, which may be nil.
func Selector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	errs := metav1validation.ValidateLabelSelector(selector, metav1validation.LabelSelectorValidationOptions{}, path)
	return errs[:min(len(errs), maxErrors)]
}

// Conditions validates status.conditions.
func Conditions(conditions []metav1.Condition) field.ErrorList {
	return metav1validation.ValidateConditions(conditions, field.NewPath("status", "conditions"))
}
