// Package engine applies what the API server stores to the cluster. Every
// replica has an Engine; the one that leads runs the reconcilers.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/refusal"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/permit"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/replication"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

const campaignRetry = time.Second

// Config holds what an Engine needs from its server.
type Config struct {
	// Cluster reaches the main API server as the server's own account.
	Cluster *rest.Config
	// Loopback reaches this server.
	Loopback *rest.Config
	// Store holds the ledger and the election, under StorePrefix.
	Store       *clientv3.Client
	StorePrefix string
	// StoreStampKey is written when the store is made or restored. Older ledger entries may be behind the cluster.
	StoreStampKey string
	// PermitPrefix is where Store holds the permits, each under <namespace>/<name>. Those older than the stamp came from a backup.
	PermitPrefix string
	// SoleReplica says that no other process can use the store. The engine then need not wait for the lease of a crashed predecessor.
	SoleReplica bool
	// LeaseDuration is how long a silent leader is waited for, in whole seconds and at least MinLeaseDuration.
	LeaseDuration time.Duration
	Accounts      account.Defaults
	// Concurrency bounds the requests in flight for targets and sources.
	Concurrency int
	// MaxRenderBytes bounds the memory of what is read and rendered for one destination or permit. Zero means the default.
	MaxRenderBytes int64
	// MaxTenantTargets bounds the targets of one Tenant's TenantResources and permits together. Zero means no limit.
	MaxTenantTargets int
	// MaxTenantRevisionBytes bounds the stored revisions of one Tenant's TenantResources together. Zero means no limit.
	MaxTenantRevisionBytes int64
	// Encryption, if set, is how the server encrypts its objects at rest. The revisions of a replication get the same.
	Encryption value.ResourceTransformers
	// StoreHasRoom, if set, fails while the store is too full for new targets.
	StoreHasRoom func() error
	// DefaultMaxPrune is the spec.maxPrune of replications that set none. If it is nil, those have no limit.
	DefaultMaxPrune *intstr.IntOrString
	// StrandedGrace is how long protection may stand with no claim behind it.
	StrandedGrace time.Duration
	// Replications runs the reconcilers for Tenants and replications.
	Replications bool
	// Names says which APIs the cluster knows as tenure.dev/v1.
	Names names.Own
	// CapsuleHasTenants, if set, reports whether the Tenants that the cluster knows are not ours, as in a clash.
	CapsuleHasTenants func() bool
	// RulesOnlyWarn says that the rules of Tenants refuse and add nothing, and warn instead.
	RulesOnlyWarn bool
	// Permits runs the reconciler for permits and their templates.
	Permits bool
	// Records holds the records of permits. Without it, none are kept. One Tenant's may take MaxTenantRecordBytes, unless that is zero.
	Records              permit.Records
	MaxTenantRecordBytes int64
	// WindowRefusals, if set, names the ChangeWindows whose webhooks the cluster refuses. They are not Ready.
	WindowRefusals *refusal.List
	// Windows runs the reconciler for ChangeWindows, each within the two limits.
	Windows                                      bool
	MaxWindowParticipants, MaxWindowJournalBytes int
	Clock                                        clock.WithTicker
}

// Engine runs the reconcilers while this replica leads.
type Engine struct {
	config Config
	store  ledger.Store
	// rendering is shared by passes and previews.
	rendering *fair.Rendering
	// ledger is set while this replica leads.
	ledger atomic.Pointer[ledger.Ledger]
	// mirror runs while it does not.
	mirror *ledger.Mirror
	// snapshots is held while a request reads the whole ledger from the store.
	snapshots *semaphore.Weighted
	// previewClients are made on first need, and outlast any term.
	previewClients func() (*previewClients, error)
}

// New checks the configuration, and makes no request.
func New(config Config) (*Engine, error) {
	if config.Concurrency < 1 {
		return nil, errors.New("the engine's concurrency must be at least 1")
	}
	if config.StrandedGrace < time.Second {
		return nil, errors.New("the grace for stranded protection must be at least a second")
	}
	if config.LeaseDuration < MinLeaseDuration || config.LeaseDuration%time.Second != 0 {
		return nil, fmt.Errorf("the engine's lease must last whole seconds, and at least %s", MinLeaseDuration)
	}
	store := ledger.Store{Client: config.Store, Prefix: config.StorePrefix, StampKey: config.StoreStampKey}
	return &Engine{
		config: config, store: store, mirror: &ledger.Mirror{Store: store, Watcher: config.Store},
		snapshots:      semaphore.NewWeighted(1),
		rendering:      fair.NewRendering(cmp.Or(config.MaxRenderBytes, fair.DefaultRenderBytes)),
		previewClients: sync.OnceValues(func() (*previewClients, error) { return newPreviewClients(config) }),
	}, nil
}

// Run campaigns, leads, and campaigns again, until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	for lease := e.followUntilElected(ctx); lease != nil; lease = e.followUntilElected(ctx) {
		klog.FromContext(ctx).Info("Leading the engine")
		leading.Set(1)
		err := e.lead(ctx, lease)
		leading.Set(0)
		if lease.resign(); !pause(ctx, err) {
			break
		}
	}
	return nil
}

// followUntilElected keeps the mirror running meanwhile. It returns nil if ctx ends first.
func (e *Engine) followUntilElected(ctx context.Context) *lease {
	following, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	group.Go(func() { e.mirror.Run(following) })
	for {
		if lease, err := campaign(ctx, e.config); err == nil || !pause(ctx, err) {
			return lease
		}
	}
}

// pause waits before the next campaign, and reports whether there is to be one.
func pause(ctx context.Context, cause error) bool {
	if ctx.Err() == nil {
		klog.FromContext(ctx).Error(cause, "The engine is not running, and will campaign again")
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(campaignRetry):
		return true
	}
}

// Revisions lists the stored revisions of a replication, oldest first. Any replica can answer.
func (e *Engine) Revisions(ctx context.Context, object metav1.Object) ([]capsule.Revision, error) {
	parent := ledger.Parent{UID: object.GetUID(), Global: object.GetNamespace() == ""}
	notes, err := e.store.Notes(ctx, parent.UID)
	if err != nil {
		return nil, err
	}
	return replication.Encryption{ResourceTransformers: e.config.Encryption}.Revisions(ctx, parent, notes)
}
