package engine

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/tenure-k8s/tenure/internal/server/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOneReplicaHoldsTheLease(t *testing.T) {
	embedded, err := store.StartEmbedded(t.Context(), t.TempDir())
	must(t, err)
	defer embedded.Close()
	client, err := store.Connect(t.Context(), storagebackend.TransportConfig{ServerList: []string{embedded.Endpoint()}}, "/t")
	must(t, err)
	defer func() { must(t, client.Close()) }()
	config := Config{Store: client, StorePrefix: "/t", LeaseDuration: time.Minute}
	requireLost := func(when string, err error) {
		t.Helper()
		if !errors.Is(err, errLeaseLost) {
			t.Errorf("%s: got %v, want a lost lease", when, err)
		}
	}

	first, err := campaign(t.Context(), config)
	must(t, err)
	must(t, first.check())
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := campaign(brief, config); err == nil {
		t.Fatal("a second replica leads beside the first")
	}

	first.validUntil.Store(new(time.Now().Add(-time.Second)))
	requireLost("late for a renewal", first.check())
	must(t, first.renew(t.Context()))
	must(t, first.check())
	first.resign()
	requireLost("after resigning", first.check())

	crashed, err := campaign(t.Context(), config)
	must(t, err)
	defer crashed.resign()
	config.SoleReplica = true
	restarted, err := campaign(t.Context(), config)
	must(t, err)
	if restarted.fence == crashed.fence {
		t.Error("two terms share a fence")
	}

	restarted.session.Orphan()
	requireLost("once the session has ended", restarted.keep(t.Context()))
}
