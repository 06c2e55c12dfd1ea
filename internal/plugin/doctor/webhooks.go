package doctor

import (
	"context"
	"errors"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

// configurationPrefix and a review resource name a webhook configuration.
const configurationPrefix = "tenure-"

var errServerSilent = errors.New("the server does not answer")

// hook is a review resource, and what goes wrong while its webhooks cannot be called.
type hook struct{ resource, outage string }

var (
	accountHook    = hook{"serviceaccountreviews", "accounts that are in use can be deleted"}
	namespaceHook  = hook{"namespacereviews", "users cannot change or delete namespaces"}
	assignmentHook = hook{"namespaceassignmentreviews", "users cannot create namespaces"}
	hostnameHook   = hook{"hostnamereviews", "Tenants with a hostnameCollisionScope cannot add Ingress rules"}
	defaultsHook   = hook{"tenantdefaultreviews", "objects do not get their Tenant's defaults"}
	freezeHook     = hook{"changewindowreviews", "every write that a rule covers fails"}
)

func (h hook) name() string { return configurationPrefix + h.resource }

func (e *exam) checkWebhooks(ctx context.Context) {
	if e.applies(replications, "namespace admission") && e.keepsTenancy() {
		clients, err := e.validating(ctx, namespaceHook)
		e.checkHook(namespaceHook, clients, err)
		clients, err = e.mutating(ctx, assignmentHook)
		e.checkHook(assignmentHook, clients, err)
	}
	if e.applies(permits, accountHook.name()) {
		clients, err := e.validating(ctx, accountHook)
		e.checkHook(accountHook, clients, err)
	}
	if e.applies(windows, freezeHook.name()) {
		e.checkFreezeHook(ctx)
	}
}

func (e *exam) validating(ctx context.Context, h hook) (clients []registrationv1.WebhookClientConfig, err error) {
	configuration, err := e.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, h.name(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, webhook := range configuration.Webhooks {
		clients = append(clients, webhook.ClientConfig)
	}
	return clients, nil
}

func (e *exam) mutating(ctx context.Context, h hook) (clients []registrationv1.WebhookClientConfig, err error) {
	configuration, err := e.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, h.name(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, webhook := range configuration.Webhooks {
		clients = append(clients, webhook.ClientConfig)
	}
	return clients, nil
}

func (e *exam) checkHook(h hook, clients []registrationv1.WebhookClientConfig, err error) {
	astray := func(client registrationv1.WebhookClientConfig) bool {
		s := client.Service
		return s == nil || s.Namespace != metav1.NamespaceDefault || s.Name != "kubernetes" ||
			ptr.Deref(s.Path, "") != "/apis/"+reviews.String()+"/"+h.resource
	}
	switch {
	case apierrors.IsNotFound(err) || err == nil && len(clients) == 0:
		e.add(fault, h.name(), "missing, so its rules are not enforced", restoredByServer)
	case err != nil:
		e.unchecked(h.name(), "get webhook configurations", err)
	case slices.ContainsFunc(clients, astray):
		e.add(fault, h.name(), "calls something other than Tenure", restoredByServer)
	case slices.Contains(e.silent, reviews):
		e.add(fault, h.name(), "has no server to call, so "+h.outage, "Start the server.")
	default:
		e.add(ok, h.name(), "registered", "")
	}
}

// checkFreezeHook knows that the configuration exists only while it is needed.
func (e *exam) checkFreezeHook(ctx context.Context) {
	clients, err := e.validating(ctx, freezeHook)
	if apierrors.IsNotFound(err) {
		if frozen, err := e.ruleInForce(ctx); err != nil {
			e.unchecked(freezeHook.name(), "list ChangeWindows", err)
			return
		} else if !frozen {
			e.add(ok, freezeHook.name(), "not needed, as no freeze is in force", "")
			return
		}
	}
	e.checkHook(freezeHook, clients, err)
}

func (e *exam) ruleInForce(ctx context.Context) (bool, error) {
	if slices.Contains(e.silent, windows) {
		return false, errServerSilent
	}
	list, err := e.Tenure.AddonsV1alpha1().ChangeWindows().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	for _, window := range list.Items {
		compiled, errs := windowspec.Compile(&window.Spec, field.NewPath("spec"))
		// The check of windows reports a refused webhook, which no server can restore.
		ready := meta.FindStatusCondition(window.Status.Conditions, managed.ConditionReady)
		if len(errs) > 0 || ready != nil && ready.Reason == v1alpha1.ReasonWebhookRefused || window.Spec.Suspend || window.DeletionTimestamp != nil {
			continue
		}
		state := compiled.Schedule.At(e.now)
		if slices.ContainsFunc(compiled.Rules, func(rule windowspec.Entry) bool { return rule.InForce(state, e.now) }) {
			return true, nil
		}
	}
	return false, nil
}
