package engine

import (
	"testing"
	"time"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

func TestTenantsInUseAreNotTakenFromPartOfTheLedger(t *testing.T) {
	store := ledger.Store{Client: restored(t, "format-1/backup"), Prefix: "/tenure/engine"}
	whole, err := ledger.Snapshot(t.Context(), store)
	must(t, err)
	want := tenantsInUse(t.Context(), whole)

	book, err := ledger.Open(t.Context(), store, ledger.Fence{Key: "/leader"})
	must(t, err)
	read := make(chan error, 1)
	time.AfterFunc(50*time.Millisecond, func() { read <- book.ReadRest(t.Context()) })
	if got := tenantsInUse(t.Context(), book); want.Len() == 0 || !got.Equal(want) {
		t.Errorf("got the Tenants %v, want %v", got, want)
	}
	must(t, <-read)
}
