package replication

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
)

func TestNothingIsPrunedForATenantThatIsAwaited(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.apply("copies", raw("x"))
		f.did("apply ConfigMap a/x", "apply ConfigMap b/x")
		store[capsule.Tenant](f, f.Directory.TenantInformer, "shop", nil)
		f.must(f.Directory.Remember(directory.Memory{
			Stored: []byte(`{"source":"crd"}`), Save: func([]byte) {}, InUse: func() sets.Set[string] { return sets.New("shop") },
		}))
		f.restart()
		f.apply("others", "tenantSelector: {matchLabels: {name: lab}}, "+raw("z"))
		f.did("apply ConfigMap c/z")
	})
}
