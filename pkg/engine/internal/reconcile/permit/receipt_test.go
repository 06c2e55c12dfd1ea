package permit

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
)

// storedReceipt is in users' clusters, so it is never edited.
const storedReceipt = `{
	"permit": {"kind": "ResourcePermit", "namespace": "web", "name": "look", "uid": "permit-uid", "family": "resource-permit", "global": true},
	"identity": "system:serviceaccount:web:granter",
	"until": "2027-01-02T03:04:05Z",
	"grants": [{
		"target": {"group": "rbac.authorization.k8s.io", "kind": "RoleBinding", "namespace": "web", "name": "look"},
		"version": "v1", "uid": "binding-uid", "created": true, "policy": {"protect": true, "orphan": true}, "since": "2027-01-02T02:04:05Z"
	}]
}`

func readReceipt(text string) (*receipt, error) {
	return decodeReceipt(&corev1.Secret{Data: map[string][]byte{"receipt.json": []byte(text)}})
}

func TestStoredReceiptOpensWhole(t *testing.T) {
	got, err := readReceipt(storedReceipt)
	if err != nil {
		t.Fatal(err)
	}
	until := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	want := []ledger.Entry{{
		Target:  ledger.Target{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding", Namespace: "web", Name: "look"},
		Parent:  ledger.Parent{Kind: "ResourcePermit", Namespace: "web", Name: "look", UID: "permit-uid", Family: marks.Permits, Global: true},
		Version: "v1", UID: "binding-uid", Created: true, Policy: ledger.Policy{Protect: true, Orphan: true},
		Manager: marks.PermitManager("permit-uid"), Identity: "system:serviceaccount:web:granter",
		Since: until.Add(-time.Hour), Until: until, State: ledger.Held, Recovered: true,
	}}
	if diff := cmp.Diff(want, got.entries(), cmpopts.EquateComparable(ledger.Entry{}.Alias)); diff != "" {
		t.Errorf("claims (-want +got):\n%s", diff)
	}
}

func TestReceiptThatLacksAValueIsDamaged(t *testing.T) {
	for _, value := range []string{`"permit-uid"`, `"binding-uid"`, `"system:serviceaccount:web:granter"`, `"2027-01-02T03:04:05Z"`} {
		if _, err := readReceipt(strings.Replace(storedReceipt, value, "null", 1)); !errors.Is(err, errDamaged) {
			t.Errorf("without %s: got %v, want %v", value, err, errDamaged)
		}
	}
}
