// Package server assembles the process: the store, the aggregated API server,
// its registration in the cluster and the engine. It owns the order in which
// they start and stop.
package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/refusal"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	"github.com/tenure-k8s/tenure/internal/server/store"
	"github.com/tenure-k8s/tenure/pkg/admission/protection"
	addonsalpha "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

// server holds the parts of the process.
type server struct {
	options *Options
	clock   clock.WithTicker
	cluster *cluster

	store *clientv3.Client
	// embedded is nil until the embedded etcd has started, and with an external one.
	embedded atomic.Pointer[store.Embedded]
	// storeStopped is closed if the embedded etcd stops. With an external one it is nil.
	storeStopped <-chan struct{}
	reserve      *store.Reserve
	budget       *registry.Budget
	// records is nil if permits are switched off.
	records *registry.Records
	// refusals goes from admission to the engine.
	refusals *refusal.List
	// chosen holds the names that this replica started with.
	chosen choices
	// renamed is signalled when another replica has changed a name that this one should follow.
	renamed chan struct{}

	api                *genericapiserver.GenericAPIServer
	engine             *engine.Engine
	admission          *admission
	policy             *registration.Keeper
	apiServices        *registration.Keeper
	apiServiceInformer cache.SharedInformer
}

// run serves until ctx ends or a part fails. The options cannot be used again.
func run(ctx context.Context, o *Options, clock clock.WithTicker) error {
	if err := o.complete(); err != nil {
		return err
	}
	if err := o.validate(); err != nil {
		return err
	}
	s := &server{options: o, clock: clock, renamed: make(chan struct{}, 1)}
	err := s.startAndServe(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (s *server) startAndServe(ctx context.Context) (err error) {
	// Certificates follow the machine's time, by which kube-apiserver checks them.
	if s.cluster, err = s.options.joinCluster(ctx, clock.RealClock{}, s.storeReachable); err != nil {
		return err
	}

	storage := &s.options.recommended.Etcd.StorageConfig
	var embedded *store.Embedded
	if s.options.embedded() {
		if embedded, err = s.options.startEmbedded(ctx, s.cluster.client); err != nil {
			return err
		}
		defer embedded.Close()
		s.embedded.Store(embedded)
		embedded.KeepSpace(ctx)
		storage.Transport.ServerList, s.storeStopped = []string{embedded.Endpoint()}, embedded.Stopped()
	}
	if s.store, err = store.Connect(ctx, storage.Transport, storage.Prefix); err != nil {
		return err
	}
	defer func() { _ = s.store.Close() }()
	s.reserve = store.NewReserve(s.store, embedded)
	klog.FromContext(ctx).Info("Opened the store", "embedded", embedded != nil, "endpoints", storage.Transport.ServerList)

	if err := s.settleNames(ctx); err != nil {
		return err
	}
	if err := s.assemble(); err != nil {
		return err
	}
	return s.serve(ctx)
}

// assemble builds the API server, the engine and the keepers, and starts none of them.
func (s *server) assemble() error {
	config, err := s.options.config(s.storeReachable)
	if err != nil {
		return err
	}
	if err := s.newKeepers(config.SharedInformerFactory); err != nil {
		return err
	}
	config.AdmissionControl = homelessAdmission{config.AdmissionControl, s.cluster.client.CoreV1().Namespaces()}
	config.AddReadyzChecks(s.policy, s.apiServices, s.cluster.startup)
	config.AddReadyzChecks(healthz.NamedCheck("store-majority", func(*http.Request) error { return s.storeReachable() }))
	config.ReadyzChecks = withLoggedCauses(config.ReadyzChecks)
	if s.api, err = config.Complete().New("tenure", genericapiserver.NewEmptyDelegate()); err != nil {
		return err
	}
	if s.options.served().has(addons.SchemeGroupVersion) {
		if s.records, err = registry.NewRecords(config.RESTOptionsGetter); err != nil {
			return err
		}
	}
	s.refusals = refusal.NewList()
	if s.engine, err = s.newEngine(config); err != nil {
		return fmt.Errorf("build the engine: %w", err)
	}
	if s.admission, err = s.newAdmission(config); err != nil {
		return err
	}
	s.budget = registry.NewBudget(registry.BudgetConfig{
		MaxObjects:   s.options.maxTenantObjects,
		MaxBytes:     s.options.tenantBytes(),
		OwnerOf:      owners(config.SharedInformerFactory),
		StoreHasRoom: s.reserve.HasRoom,
		Store:        s.store,
		Clock:        clock.RealClock{}, // Memory is freed in the machine's time.
	})
	return s.options.served().install(s.api, &config.Config, registry.Dependencies{
		RESTOptions:       config.RESTOptionsGetter,
		Authorizer:        config.Authorization.Authorizer,
		Accounts:          s.options.accounts,
		Cluster:           s.cluster.client,
		Clock:             s.clock,
		Items:             s.engine,
		Revisions:         s.engine,
		Previews:          s.engine,
		Windows:           s.engine,
		Records:           s.records,
		AllowSelfApproval: s.options.allowSelfApproval,
		RulesOnlyWarn:     s.options.rulesOnlyWarn,
		Names:             s.options.names,
		Locks:             s.store,
		LockPrefix:        s.storePrefix("locks"),
		Budget:            s.budget,
		WindowCensus: &registry.WindowCensus{
			Cluster: s.cluster.config, ServerNamespace: s.options.accounts.ServerNamespace, Limit: s.options.maxWindowParticipants,
		},
	})
}

// storePrefix is where a part of the server keeps its own keys.
func (s *server) storePrefix(part string) string {
	return path.Join("/", s.options.recommended.Etcd.StorageConfig.Prefix, part)
}

// loopback configures a client of this replica's own API.
func (s *server) loopback() *rest.Config {
	config := rest.CopyConfig(s.api.LoopbackClientConfig)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	return config
}

func (s *server) newKeepers(factory informers.SharedInformerFactory) error {
	registered := factory.Admissionregistration().V1()
	s.policy = registration.NewKeeper("protection-policy", s.clock, s.whileNamesHold(s.cluster.policy.Sync))
	errs := []error{
		s.policy.Watch(registered.ValidatingAdmissionPolicies().Informer(), protection.PolicyName),
		s.policy.Watch(registered.ValidatingAdmissionPolicyBindings().Informer(), protection.PolicyName),
	}
	s.apiServices = registration.NewKeeper("apiservices-registered", s.clock, s.whileNamesHold(s.cluster.apiServices.Sync))
	s.apiServiceInformer = s.cluster.apiServices.NewInformer()
	wanted := s.options.served().registrations(s.options.names)
	for _, api := range slices.Concat(wanted.APIs, wanted.Unserved) {
		errs = append(errs, s.apiServices.Watch(s.apiServiceInformer, api.Name()))
	}
	return errors.Join(errs...)
}

func (s *server) newEngine(config *genericapiserver.RecommendedConfig) (*engine.Engine, error) {
	o := s.options
	return engine.New(engine.Config{
		Cluster:       rest.CopyConfig(s.cluster.config),
		Loopback:      s.loopback(),
		Store:         s.store,
		StorePrefix:   s.storePrefix("engine"),
		StoreStampKey: store.FormatKey(o.recommended.Etcd.StorageConfig.Prefix),
		PermitPrefix:  s.storePrefix("addons.projectcapsule.dev/resourcepermits") + "/",
		StoreHasRoom:  s.reserve.HasRoom,
		Encryption:    config.ResourceTransformers,
		LeaseDuration: o.leaseDuration,
		SoleReplica:   s.embedded.Load() != nil && len(o.members.all) == 0,
		Accounts:      o.accounts,
		Concurrency:   o.concurrency,
		StrandedGrace: o.strandedGrace,
		Replications:  o.served().has(capsule.SchemeGroupVersion),
		Permits:       o.served().has(addons.SchemeGroupVersion),
		Windows:       o.served().has(addonsalpha.SchemeGroupVersion),
		RulesOnlyWarn: o.rulesOnlyWarn,
		Names:         o.names,
		Records:       s.records,
		Clock:         s.clock,

		DefaultMaxPrune:        o.defaultMaxPrune,
		MaxRenderBytes:         o.maxRenderBytes,
		MaxTenantRevisionBytes: o.tenantBytes(),
		MaxTenantRecordBytes:   o.tenantBytes(),
		MaxTenantTargets:       o.maxTenantTargets,
		MaxWindowParticipants:  o.maxWindowParticipants,
		MaxWindowJournalBytes:  o.maxWindowJournalBytes,
		WindowRefusals:         s.refusals,
		CapsuleHasTenants:      s.capsuleHasTenants,
	})
}

// serve runs every part and returns when all have stopped. The engine starts
// last and stops first, since it is a client of the API.
func (s *server) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	listening, engineStopped := make(chan struct{}), make(chan struct{})
	err := errors.Join(
		s.api.AddPostStartHook("start-engine", func(genericapiserver.PostStartHookContext) error {
			close(listening)
			return nil
		}),
		s.api.AddPreShutdownHook("stop-engine", func() error {
			<-engineStopped
			return nil
		}),
	)
	if err != nil {
		return err
	}
	prepared := s.api.PrepareRun()

	group.Go(func() error { return prepared.RunWithContext(ctx) })
	for _, part := range []func(context.Context){limitGarbage, s.budget.Run, s.policy.Run, s.apiServices.Run, s.apiServiceInformer.RunWithContext, s.runAdmission, s.cluster.startup.Run} {
		group.Go(func() error {
			if await(ctx, listening) {
				part(ctx)
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(engineStopped)
		return s.runEngine(ctx)
	})
	group.Go(func() error {
		if await(ctx, s.storeStopped) {
			return errors.New("the embedded store stopped")
		}
		return nil
	})
	group.Go(func() error {
		if await(ctx, s.renamed) {
			return errors.New("another replica has changed the name of an API: this one must start again to serve it")
		}
		return nil
	})
	return group.Wait()
}

// runEngine waits for the policy, so that nothing is marked as protected before
// there is something to protect it.
func (s *server) runEngine(ctx context.Context) error {
	if !await(ctx, s.policy.Synced()) {
		return nil
	}
	klog.FromContext(ctx).Info("Starting the engine")
	if err := s.engine.Run(ctx); err != nil {
		return fmt.Errorf("run the engine: %w", err)
	}
	return nil
}

// await reports whether the channel was closed before ctx ended.
func await(ctx context.Context, closed <-chan struct{}) bool {
	select {
	case <-closed:
		return true
	case <-ctx.Done():
		return false
	}
}
