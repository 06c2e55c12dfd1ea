package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/klog/v2"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	namesKey = "names"
	// namesCheckTimeout is short, because registering must not wait for a store that is down.
	namesCheckTimeout = time.Second
)

// storedNames is what the store says about the names of the APIs.
type storedNames struct {
	choices choices
	// revision is that of the key, or 0 if there is none.
	revision int64
	// predatesNames is set if the store has objects and no choices. The release that wrote it had only Capsule's names.
	predatesNames bool
}

func readNames(ctx context.Context, kv clientv3.KV, prefix string) (storedNames, error) {
	var stored storedNames
	key := path.Join(prefix, namesKey)
	var counts []clientv3.Op
	for _, a := range apis {
		counts = append(counts, clientv3.OpGet(path.Join(prefix, a.groupVersion.Group)+"/", clientv3.WithPrefix(), clientv3.WithCountOnly()))
	}
	// One transaction, or another replica could store its choices and an object between the two reads.
	read, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), ">", 0)).Then(clientv3.OpGet(key)).Else(counts...).Commit()
	if err != nil {
		return stored, fmt.Errorf("read %s: %w", key, err)
	}
	if !read.Succeeded {
		for _, count := range read.Responses {
			stored.predatesNames = stored.predatesNames || count.GetResponseRange().Count > 0
		}
		return stored, nil
	}
	found := read.Responses[0].GetResponseRange().Kvs[0]
	stored.revision = found.ModRevision
	if err := json.Unmarshal(found.Value, &stored.choices); err != nil {
		return stored, fmt.Errorf("decode %s: %w", key, err)
	}
	return stored, nil
}

// storeNames chooses the names and stores them. If another replica stores its own first, it chooses again.
func (l apiList) storeNames(ctx context.Context, kv clientv3.KV, prefix string, flags choices, holderOf holderFunc) (choices, error) {
	key := path.Join(prefix, namesKey)
	for {
		stored, err := readNames(ctx, kv, prefix)
		if err != nil {
			return nil, err
		}
		chosen, err := l.choose(ctx, flags, stored, holderOf)
		if err != nil || maps.Equal(chosen, stored.choices) {
			return chosen, err
		}
		value, err := json.Marshal(chosen)
		if err != nil {
			return nil, err
		}
		written, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", stored.revision)).Then(clientv3.OpPut(key, string(value))).Commit()
		switch {
		case errors.Is(err, rpctypes.ErrNoSpace) && !chosen.contradicts(stored.choices):
			// The server must start on a full store, so that objects can be deleted. The next start stores the names.
			return chosen, nil
		case err != nil:
			return nil, fmt.Errorf("write %s: %w", key, err)
		case written.Succeeded:
			return chosen, nil
		}
	}
}

// settleNames fixes the names for the life of the process, and with them what is registered.
func (s *server) settleNames(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	o, served := s.options, s.options.served()
	chosen, err := served.storeNames(ctx, s.store, s.storePrefix(""), o.named, s.cluster.apiServices.Holder)
	if err != nil {
		return fmt.Errorf("choose the names of the APIs: %w", err)
	}
	s.chosen, o.names = chosen, served.own(chosen)
	klog.FromContext(ctx).Info("Chose the names of the APIs", "names", chosen)
	s.cluster.policy.Config.Families, s.cluster.policy.Config.BesideCapsule = served.families(o.names), o.names.BesideCapsule()
	return s.cluster.apiServices.Want(ctx, served.registrations(o.names))
}

// whileNamesHold stops a sync from undoing the registrations of a replica that has changed a name. This replica then
// ends, to start again under the new name. If its own flags would change the name back, it waits to be replaced.
func (s *server) whileNamesHold(sync func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		reading, cancel := context.WithTimeout(ctx, namesCheckTimeout)
		defer cancel()
		stored, err := readNames(reading, s.store, s.storePrefix(""))
		if err != nil || !stored.choices.contradicts(s.chosen) {
			return sync(ctx)
		}
		if !stored.choices.contradicts(s.options.named) {
			select {
			case s.renamed <- struct{}{}:
			default:
			}
		}
		return fmt.Errorf("another replica has changed the names of the APIs to %v", stored.choices)
	}
}

// capsuleHasTenants reports whether the Tenants that the cluster knows are not ours, by choice or in a clash.
func (s *server) capsuleHasTenants() bool {
	holder := s.cluster.apiServices.Clash(capsule.SchemeGroupVersion)
	return s.options.names.BesideCapsule() || holder.Service != "" || holder.Other() && slices.Contains(holder.CRDs, capsule.Resource("tenants").String())
}
