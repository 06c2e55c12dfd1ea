package v1alpha1

import "cmp"

// Default fills in the fields that were left out.
func (w *ChangeWindow) Default() {
	spec := &w.Spec
	spec.EndConflictPolicy = cmp.Or(spec.EndConflictPolicy, EndConflictRetry)
	for i := range spec.Schedules {
		spec.Schedules[i].TimeZone = cmp.Or(spec.Schedules[i].TimeZone, "UTC")
	}
	for i := range spec.Targets {
		spec.Targets[i].APIVersion = cmp.Or(spec.Targets[i].APIVersion, "v1")
	}
	for i := range spec.Admission {
		rule := &spec.Admission[i]
		rule.When, rule.Action = cmp.Or(rule.When, WhenActive), cmp.Or(rule.Action, RuleDeny)
	}
}
