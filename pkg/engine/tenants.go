package engine

import (
	"context"
	"errors"
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

// directory returns a Directory of Capsule's Tenants or of our own, whichever count.
func (c Config) directory(namespaces *directory.Namespaces, cluster kubernetes.Interface, own externalversions.SharedInformerFactory) (*directory.Directory, error) {
	if !c.Names.BesideCapsule() {
		return directory.New(namespaces, own.Capsule().V1beta2())
	}
	client, err := dynamic.NewForConfig(bounded(c.Cluster))
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return directory.NewBesideCapsule(namespaces, beside.Reader{Client: cluster.Discovery().RESTClient()}, client)
}

// addDirectory returns the term's Directory, which keeps its memory in the store.
func (t *term) addDirectory(ctx context.Context) (*directory.Directory, error) {
	d, err := t.directory(t.namespaces, t.cluster, t.ownInformers)
	if err != nil {
		return nil, err
	}
	if d.Capsule != nil {
		for _, informer := range []cache.SharedIndexInformer{d.TenantInformer, d.OwnerInformer, d.ConfigurationInformer} {
			if err := informer.SetTransform(trim); err != nil {
				return nil, err
			}
			t.parts = append(t.parts, part{run: informer.RunWithContext})
		}
	}
	key := path.Join(t.StorePrefix, "tenant-source")
	answer, err := t.Store.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	memory := directory.Memory{InUse: func() sets.Set[string] { return tenantsInUse(ctx, t.applier.Ledger) }, Save: func(record []byte) {
		// If this fails, the next leader works the record out again.
		if _, err := t.Store.Put(ctx, key, string(record)); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The source of the Tenants could not be stored")
		}
	}}
	if len(answer.Kvs) > 0 {
		memory.Stored = answer.Kvs[0].Value
	}
	return d, d.Remember(memory)
}

// tenantsInUse returns the Tenants that have an executor or a replication's objects. A Tenant that it left out would
// count as deleted, so it waits for the whole ledger. If ctx ends first, nothing more is stored or pruned.
func tenantsInUse(ctx context.Context, book *ledger.Ledger) sets.Set[string] {
	book.AwaitWhole(ctx)
	tenants := sets.New[string]()
	for _, parent := range book.Parents() {
		switch parent.Family {
		case marks.Tenants:
			tenants.Insert(parent.Name)
		case marks.Replications:
			for _, entry := range book.OfParent(parent.UID) {
				tenants.Insert(entry.Destination.Tenant)
			}
		}
	}
	return tenants.Delete("", replica.NoTenant)
}

// fillFromCapsule fills the caches of a Directory whose informers are never started.
func fillFromCapsule(ctx context.Context, d *directory.Directory) error {
	tenants, err := beside.List[capsule.Tenant](ctx, *d.Capsule, beside.Tenants)
	if err != nil {
		return fmt.Errorf("the Tenants are unknown: %w", err)
	}
	owners, ownersErr := d.Capsule.Owners(ctx)
	configuration, err := d.Capsule.Configuration(ctx)
	errs := []error{ownersErr, err}
	for _, tenant := range tenants.Items {
		errs = append(errs, addTrimmed(d.TenantInformer, tenant))
	}
	for _, owner := range owners {
		errs = append(errs, addTrimmed(d.OwnerInformer, owner))
	}
	if configuration != nil {
		errs = append(errs, addTrimmed(d.ConfigurationInformer, configuration))
	}
	return errors.Join(errs...)
}

func addTrimmed(informer cache.SharedIndexInformer, object any) error {
	trimmed, err := trim(object)
	return errors.Join(err, informer.GetIndexer().Add(trimmed))
}
