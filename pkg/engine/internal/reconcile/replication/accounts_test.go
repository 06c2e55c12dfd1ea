package replication

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// configure stores a configuration, and returns the function that lets the cache see it.
func (f *fixture) configure(namespace, name string) (catchUp func()) {
	c := &capsule.CapsuleConfiguration{ObjectMeta: metav1.ObjectMeta{Name: capsule.DefaultConfigurationName}}
	c.Spec.Impersonation = &capsule.Impersonation{GlobalDefaultServiceAccount: name, GlobalDefaultServiceAccountNamespace: namespace}
	f.must(f.client.Tracker().Add(c))
	return func() {
		f.must(f.Directory.ConfigurationInformer.GetStore().Add(c))
		f.configurationChanged(nil, c)
		f.wait(time.Second)
	}
}

func TestNothingRunsAsADefaultAccountThatWasJustReplaced(t *testing.T) {
	scenario(t, func(f *fixture) {
		catchUp := f.configure("ops", "narrow")
		f.apply("r", raw("note"))
		f.did()
		catchUp()
		f.equal("identity", f.Ledger.InSlot("r", ledger.Slot{Namespace: "a"})[0].Identity, "system:serviceaccount:ops:narrow")
	})
}

func TestInvalidDefaultAccountStopsOnlyThoseThatNameNone(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.configure("", "narrow")()
		f.apply("r", raw("note"))
		f.did()
		f.equal("says why", strings.Contains(f.ready("r"), "globalDefaultServiceAccountNamespace"), true)
		f.apply("named", "serviceAccount: {namespace: ops, name: named}, "+raw("note"))
		f.wait(time.Second)
		f.equal("destinations", len(f.Ledger.Slots("named")) > 0, true)
	})
}
