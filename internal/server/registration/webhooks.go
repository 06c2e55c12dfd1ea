package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/pkg/admission/protection"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

// enforcerLabel keeps the admissions enforcer of AKS from adding to a webhook's
// selectors. A user could otherwise label a new namespace so that no webhook sees it.
const enforcerLabel = "admissions.enforcer/disabled"

// Webhooks registers the webhook configurations, policies and provisioners that hooks want.
type Webhooks struct {
	Cluster kubernetes.Interface
	Hooks   []review.Hook

	fights fights
}

// Sync makes the cluster's configurations match, and removes those of ours that
// no hook wants. It waits for the hooks' caches: a cold one would want nothing.
func (w *Webhooks) Sync(ctx context.Context) error {
	for _, hook := range w.Hooks {
		if !cache.WaitForCacheSync(ctx.Done(), hook.Synced) {
			return fmt.Errorf("wait for the caches of %s: %w", hook.Resource, ctx.Err())
		}
	}
	owner, err := Owner(ctx, w.Cluster)
	if err != nil {
		return err
	}
	want := review.Configure(w.Hooks)
	binding := provisioners{bindings: w.Cluster.RbacV1().ClusterRoleBindings(), owner: owner, wanted: want.Provisioners}
	var others error
	err = binding.syncAround(ctx, func() (checks error) {
		checks, others = w.register(ctx, want, author{owner: owner, fights: &w.fights})
		if len(want.Provisioners) > 0 {
			checks = errors.Join(checks, ensureTenancyRoles(ctx, w.Cluster.RbacV1().ClusterRoles(), owner))
		}
		return checks
	})
	return errors.Join(err, others)
}

// register returns the failures of the webhooks that check provisioners apart from all others.
func (w *Webhooks) register(ctx context.Context, want review.Configurations, by author) (checks, others error) {
	api := w.Cluster.AdmissionregistrationV1()
	validating, mutating := api.ValidatingWebhookConfigurations(), api.MutatingWebhookConfigurations()
	for _, c := range want.Validating {
		err := ensureValidating(ctx, validating, c, by)
		if slices.ContainsFunc(c.Webhooks, func(hook admissionv1.ValidatingWebhook) bool { return seesNewNamespaces(hook.Rules) }) {
			checks = errors.Join(checks, err)
		} else {
			others = errors.Join(others, err)
		}
	}
	others = errors.Join(others, pruneConfigurations(ctx, validating, want.Validating))
	for _, c := range want.Mutating {
		err := ensureMutating(ctx, mutating, c, by)
		if slices.ContainsFunc(c.Webhooks, func(hook admissionv1.MutatingWebhook) bool { return seesNewNamespaces(hook.Rules) }) {
			checks = errors.Join(checks, err)
		} else {
			others = errors.Join(others, err)
		}
	}
	return checks, errors.Join(others,
		pruneConfigurations(ctx, mutating, want.Mutating),
		syncConfigurations(ctx, api.ValidatingAdmissionPolicies(), want.Policies, by,
			func(live, want *admissionv1.ValidatingAdmissionPolicy) { live.Spec = want.Spec }),
		syncConfigurations(ctx, api.ValidatingAdmissionPolicyBindings(), want.PolicyBindings, by,
			func(live, want *admissionv1.ValidatingAdmissionPolicyBinding) { live.Spec = want.Spec }),
	)
}

func seesNewNamespaces(rules []admissionv1.RuleWithOperations) bool {
	return slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
		return slices.Contains(rule.Resources, "namespaces") && slices.Contains(rule.Operations, admissionv1.Create)
	})
}

func ensureValidating(ctx context.Context, c client[*admissionv1.ValidatingWebhookConfiguration], want *admissionv1.ValidatingWebhookConfiguration, by author) error {
	metav1.SetMetaDataLabel(&want.ObjectMeta, enforcerLabel, "true")
	return ensureConfiguration(ctx, c, want, by, func(live, want *admissionv1.ValidatingWebhookConfiguration) {
		metav1.SetMetaDataLabel(&live.ObjectMeta, enforcerLabel, "true")
		live.Webhooks = want.Webhooks
	})
}

func ensureMutating(ctx context.Context, c client[*admissionv1.MutatingWebhookConfiguration], want *admissionv1.MutatingWebhookConfiguration, by author) error {
	metav1.SetMetaDataLabel(&want.ObjectMeta, enforcerLabel, "true")
	return ensureConfiguration(ctx, c, want, by, func(live, want *admissionv1.MutatingWebhookConfiguration) {
		metav1.SetMetaDataLabel(&live.ObjectMeta, enforcerLabel, "true")
		live.Webhooks = want.Webhooks
	})
}

func ensureConfiguration[T object](ctx context.Context, c client[T], want T, by author, restore func(live, want T)) error {
	if err := ensure(ctx, c, want, by, func(live T) { restore(live, want) }); err != nil {
		return fmt.Errorf("register admission configuration %s: %w", want.GetName(), err)
	}
	return nil
}

type configurationClient[T object, L runtime.Object] interface {
	client[T]
	deleter
	List(ctx context.Context, options metav1.ListOptions) (L, error)
}

func syncConfigurations[T object, L runtime.Object](
	ctx context.Context, c configurationClient[T, L], wanted []T, by author, restore func(live, want T),
) error {
	var errs []error
	for _, want := range wanted {
		errs = append(errs, ensureConfiguration(ctx, c, want, by, restore))
	}
	return errors.Join(append(errs, pruneConfigurations(ctx, c, wanted))...)
}

func pruneConfigurations[T object, L runtime.Object](ctx context.Context, c configurationClient[T, L], keep []T) error {
	all, err := c.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list admission configurations: %w", err)
	}
	return meta.EachListItem(all, func(item runtime.Object) error {
		live := item.(T)
		name := live.GetName()
		kept := slices.ContainsFunc(keep, func(want T) bool { return want.GetName() == name })
		if !strings.HasPrefix(name, review.ConfigurationPrefix) || strings.HasPrefix(name, protection.PolicyName) || kept {
			return nil
		}
		if err := removeIfOwned(ctx, c, live); err != nil {
			return fmt.Errorf("remove admission configuration %s: %w", live.GetName(), err)
		}
		return nil
	})
}
