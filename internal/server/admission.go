package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/metadata"

	"github.com/tenure-k8s/tenure/internal/server/registration"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

// admission is the webhooks of the enabled APIs. Every replica runs it.
type admission struct {
	keeper    *registration.Keeper
	informers externalversions.SharedInformerFactory
	reach     *reach
}

// newAdmission builds the hooks and serves them.
func (s *server) newAdmission(config *genericapiserver.RecommendedConfig) (*admission, error) {
	own, err := versioned.NewForConfig(s.loopback())
	if err != nil {
		return nil, err
	}
	objects, err := metadata.NewForConfig(s.cluster.config)
	if err != nil {
		return nil, err
	}
	webhooks := &registration.Webhooks{Cluster: s.cluster.client}
	a := &admission{
		keeper:    registration.NewKeeper("admission-webhooks", s.clock, s.whileNamesHold(s.unlessReviewsClash(webhooks.Sync))),
		informers: externalversions.NewSharedInformerFactory(own, 0),
	}
	a.reach = &reach{cluster: s.cluster.client.Discovery().RESTClient(), regained: a.keeper.Trigger}
	hooks, err := s.options.served().hooks(review.Environment{
		Cluster:          s.cluster.client,
		Metadata:         objects,
		ClusterInformers: config.SharedInformerFactory,
		Informers:        a.informers,
		Own:              own,
		Store:            s.store,
		StorePrefix:      s.storePrefix("admission"),
		Authorizer:       config.Authorization.Authorizer,
		ServerUsername:   s.cluster.policy.Config.ServerUsername,
		ServerNamespace:  s.options.accounts.ServerNamespace,
		OwnAPIs:          append(s.options.served().groupVersions(), review.GroupVersion),
		Clock:            s.clock,
		Resync:           a.keeper.Trigger,
		Reachable:        a.reach.probe,
		RulesOnlyWarn:    s.options.rulesOnlyWarn,
		Names:            s.options.names,
		Refusals:         s.refusals,
	}, s.capsuleHasTenants)
	if err != nil {
		return nil, fmt.Errorf("build the webhooks: %w", err)
	}
	webhooks.Hooks = append(slices.Clip(hooks), s.cluster.apiServices.Guard())
	s.cluster.apiServices.OnClash = a.keeper.Trigger
	registered := config.SharedInformerFactory.Admissionregistration().V1()
	return a, errors.Join(
		a.keeper.Watch(registered.ValidatingWebhookConfigurations().Informer(), review.ConfigurationPrefix),
		a.keeper.Watch(registered.MutatingWebhookConfigurations().Informer(), review.ConfigurationPrefix),
		a.keeper.Watch(registered.ValidatingAdmissionPolicies().Informer(), review.ConfigurationPrefix),
		a.keeper.Watch(registered.ValidatingAdmissionPolicyBindings().Informer(), review.ConfigurationPrefix),
		a.keeper.Watch(config.SharedInformerFactory.Rbac().V1().ClusterRoleBindings().Informer(), review.ProvisionerBinding),
		a.keeper.Watch(config.SharedInformerFactory.Rbac().V1().ClusterRoles().Informer(), registration.TenancyRolePrefix),
		s.api.AddReadyzChecks(a.keeper),
		review.Install(s.api, hooks),
	)
}

// unlessReviewsClash registers nothing while something else holds the review API, since the webhooks would call that.
func (s *server) unlessReviewsClash(sync func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if s.cluster.apiServices.Clash(review.GroupVersion).Other() {
			return nil
		}
		return sync(ctx)
	}
}

// runAdmission registers no webhook before the APIService that answers it.
func (s *server) runAdmission(ctx context.Context) {
	s.admission.informers.Start(ctx.Done())
	defer s.admission.informers.Shutdown()
	if await(ctx, s.apiServices.Synced()) {
		var probes sync.WaitGroup
		defer probes.Wait()
		probes.Go(func() { s.admission.reach.run(ctx) })
		s.admission.keeper.Run(ctx)
	}
}
