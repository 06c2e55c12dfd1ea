package doctor

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// checkTenantRules knows that a server whose rules only warn registers no webhook for defaults.
func (e *exam) checkTenantRules(ctx context.Context) {
	const subject = "rules of Tenants"
	names := []string{"tenure-namespace-marks", "tenure-namespace-rules"}
	for _, name := range slices.Sorted(maps.Keys(tenantspec.WorkloadPolicies(metav1.LabelSelectorRequirement{}, nil))) {
		names = append(names, "tenure-rules-"+name)
	}
	faults, onlyWarn := e.count(fault), false
	for _, name := range names {
		switch denies, err := e.denies(ctx, name); {
		case apierrors.IsNotFound(err):
			e.add(fault, "policy "+name, "it or its binding is missing, so some rules of Tenants do not hold", restoredOrSkewed)
		case err != nil:
			e.unchecked(subject, "get admission policies and their bindings", err)
			return
		case !denies:
			onlyWarn = true
		}
	}
	if onlyWarn {
		e.add(warning, subject, "they refuse nothing", "Run the server without --tenant-rules-warn-only when Tenants are ready for their rules.")
	} else if e.count(fault) == faults {
		e.add(ok, subject, "bound", "")
	}
	clients, err := e.validating(ctx, hostnameHook)
	e.checkHook(hostnameHook, clients, err)
	if !onlyWarn {
		clients, err = e.mutating(ctx, defaultsHook)
		e.checkHook(defaultsHook, clients, err)
	}
}
