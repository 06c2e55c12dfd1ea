package tenant

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
)

func TestExecutorOfAnAwaitedTenantKeepsItsRights(t *testing.T) {
	f := newFixture(t)
	must(t, f.ensureExecutor())
	f.applier.Take()
	f.loseTenant()
	must(t, f.Directory.Remember(directory.Memory{
		Stored: []byte(`{"source":"crd"}`), Save: func([]byte) {}, InUse: func() sets.Set[string] { return sets.New("oil") },
	}))
	must(t, f.sync(t.Context(), "oil"))
	f.expectActions("before the import")
}
