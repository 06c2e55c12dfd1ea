package store

import (
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/utils/clock"
)

func TestFullStoreRefusesWritesAndHeals(t *testing.T) {
	ctx, value := t.Context(), strings.Repeat("v", 100<<10)
	e, err := StartEmbeddedWithQuota(ctx, t.TempDir(), 2<<20)
	must(t, err)
	defer e.Close()
	client, err := Connect(ctx, transportOf(e), "/tenure")
	must(t, err)
	defer func() { must(t, client.Close()) }()
	free := int64(1 << 40)
	j := &janitor{Embedded: e, clock: clock.RealClock{}, freeDisk: func(string) (int64, error) { return free, nil }}
	write := func(key string) error {
		_, err := client.Put(ctx, key, value)
		e.etcd.Server.Backend().ForceCommit()
		return err
	}

	// History alone, of three times the quota, never fills the store.
	for range 60 {
		must(t, write("same"))
		must(t, j.sweep(ctx))
	}

	for i := 0; err == nil && i < 100; i++ {
		must(t, j.sweep(ctx))
		err = write(fmt.Sprint("live/", i))
	}
	refused(t, err, "database space exceeded")
	refused(t, j.sweep(ctx), "raise --data-quota-bytes")
	refused(t, write("same"), "database space exceeded")
	_, err = client.Delete(ctx, "live/", clientv3.WithPrefix())
	must(t, err)
	must(t, j.sweep(ctx))
	must(t, write("same"))

	free = diskReserve - 1
	refused(t, j.sweep(ctx), "128 MiB free")
	refused(t, write("same"), "database space exceeded")
	if contents(t, client)["same"] != value {
		t.Error("a full store does not answer reads")
	}
	free = 1 << 40
	must(t, j.sweep(ctx))
	must(t, write("same"))
}
