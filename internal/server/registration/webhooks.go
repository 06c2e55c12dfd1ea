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

// Webhooks registers the webhook configurations, policies and provisioners that hooks want.
type Webhooks struct {
	Cluster kubernetes.Interface
	Hooks   []review.Hook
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
	return binding.syncAround(ctx, func() error { return w.register(ctx, want, owner) })
}

func (w *Webhooks) register(ctx context.Context, want review.Configurations, owner metav1.OwnerReference) error {
	api := w.Cluster.AdmissionregistrationV1()
	return errors.Join(
		syncConfigurations(ctx, api.ValidatingWebhookConfigurations(), want.Validating, owner,
			func(live, want *admissionv1.ValidatingWebhookConfiguration) { live.Webhooks = want.Webhooks }),
		syncConfigurations(ctx, api.MutatingWebhookConfigurations(), want.Mutating, owner,
			func(live, want *admissionv1.MutatingWebhookConfiguration) { live.Webhooks = want.Webhooks }),
		syncConfigurations(ctx, api.ValidatingAdmissionPolicies(), want.Policies, owner,
			func(live, want *admissionv1.ValidatingAdmissionPolicy) { live.Spec = want.Spec }),
		syncConfigurations(ctx, api.ValidatingAdmissionPolicyBindings(), want.PolicyBindings, owner,
			func(live, want *admissionv1.ValidatingAdmissionPolicyBinding) { live.Spec = want.Spec }),
	)
}

type configurationClient[T object, L runtime.Object] interface {
	client[T]
	deleter
	List(ctx context.Context, options metav1.ListOptions) (L, error)
}

func syncConfigurations[T object, L runtime.Object](
	ctx context.Context, c configurationClient[T, L], wanted []T, owner metav1.OwnerReference, restore func(live, want T),
) error {
	var errs []error
	var names []string
	for _, want := range wanted {
		names = append(names, want.GetName())
		if err := ensure(ctx, c, want, owner, func(live T) { restore(live, want) }); err != nil {
			errs = append(errs, fmt.Errorf("register admission configuration %s: %w", want.GetName(), err))
		}
	}
	return errors.Join(append(errs, pruneConfigurations(ctx, c, names))...)
}

func pruneConfigurations[T object, L runtime.Object](ctx context.Context, c configurationClient[T, L], keep []string) error {
	all, err := c.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list admission configurations: %w", err)
	}
	return meta.EachListItem(all, func(item runtime.Object) error {
		live := item.(T)
		name := live.GetName()
		if !strings.HasPrefix(name, review.ConfigurationPrefix) || strings.HasPrefix(name, protection.PolicyName) || slices.Contains(keep, name) {
			return nil
		}
		if err := removeIfOwned(ctx, c, live); err != nil {
			return fmt.Errorf("remove admission configuration %s: %w", live.GetName(), err)
		}
		return nil
	})
}
