package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/admission/protection"
)

const restoredOrSkewed = restoredByServer + " Use the plugin of the server's version."

func (e *exam) checkProtection(ctx context.Context) {
	if e.uses[replications] == undecided || e.uses[permits] == undecided {
		e.add(unknown, protection.PolicyName, "cannot tell which APIs it has to guard", "Run this as someone who may get APIServices.")
		return
	}
	config := e.protectionConfig()
	e.checkPolicy(ctx, config)
	e.checkBindings(ctx, config)
	if e.keepsTenancy() {
		e.checkCordons(ctx)
		e.checkTenantRules(ctx)
	}
}

// protectionConfig includes the APIs that a clash keeps from being served, since the server still guards their targets.
func (e *exam) protectionConfig() protection.Config {
	config := protection.Config{BesideCapsule: e.own.BesideCapsule()}
	if e.uses[replications] != disabled {
		config.Families = append(config.Families, marks.Replications)
		if !config.BesideCapsule {
			config.Families = append(config.Families, marks.Tenants)
		}
	}
	if e.uses[permits] != disabled {
		config.Families = append(config.Families, marks.Permits)
	}
	return config
}

func (e *exam) checkPolicy(ctx context.Context, config protection.Config) {
	const subject = "policy " + protection.PolicyName
	live, err := e.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, protection.PolicyName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		e.add(fault, subject, "missing, so nothing is protected", restoredByServer)
		return
	} else if err != nil {
		e.unchecked(subject, "get ValidatingAdmissionPolicies", err)
		return
	}
	config.ServerUsername = serverUsername(config, live)
	if !equality.Semantic.DeepEqual(live.Spec, config.Policy().Spec) {
		e.add(fault, subject, "differs from what the server registers", restoredOrSkewed)
		return
	}
	e.serverUsername = config.ServerUsername
	e.add(ok, subject, "as the server registers it", "")
}

// serverUsername reads from a policy the one part that differs between installations.
func serverUsername(config protection.Config, live *registrationv1.ValidatingAdmissionPolicy) string {
	if len(live.Spec.MatchConditions) == 0 {
		return ""
	}
	config.ServerUsername = "SERVER-USERNAME"
	before, _, _ := strings.Cut(config.Policy().Spec.MatchConditions[0].Expression, config.ServerUsername)
	username, _, _ := strings.Cut(strings.TrimPrefix(live.Spec.MatchConditions[0].Expression, before), `"`)
	return username
}

func (e *exam) checkBindings(ctx context.Context, config protection.Config) {
	wanted, faults := config.Bindings(), e.count(fault)
	for _, want := range wanted {
		live, err := e.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(ctx, want.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			e.add(fault, "binding "+want.Name, "missing, so some objects are not protected", restoredByServer)
		case err != nil:
			e.unchecked("bindings", "get ValidatingAdmissionPolicyBindings", err)
			return
		case !equality.Semantic.DeepEqual(live.Spec, want.Spec):
			e.add(fault, "binding "+want.Name, "differs from what the server registers", restoredOrSkewed)
		}
	}
	if e.count(fault) == faults {
		e.add(ok, "bindings", fmt.Sprintf("all %d in place", len(wanted)), "")
	}
}

func (e *exam) checkCordons(ctx context.Context) {
	name := namespaceHook.name()
	denies, err := e.denies(ctx, name)
	switch subject := "policy " + name; {
	case apierrors.IsNotFound(err):
		e.add(fault, subject, "it or its binding is missing, so cordons do not hold", restoredByServer)
	case err != nil:
		e.unchecked(subject, "get admission policies and their bindings", err)
	case !denies:
		e.add(fault, subject, "its binding denies nothing, so cordons do not hold", restoredByServer)
	default:
		e.add(ok, subject, "bound", "")
	}
}

// denies reads a policy and the binding of the same name.
func (e *exam) denies(ctx context.Context, name string) (bool, error) {
	client := e.Kube.AdmissionregistrationV1()
	if _, err := client.ValidatingAdmissionPolicies().Get(ctx, name, metav1.GetOptions{}); err != nil {
		return false, err
	}
	binding, err := client.ValidatingAdmissionPolicyBindings().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	return binding.Spec.PolicyName == name && slices.Contains(binding.Spec.ValidationActions, registrationv1.Deny), nil
}
