package certificate

import (
	"bytes"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

var (
	service = types.NamespacedName{Namespace: "tenure-system", Name: "tenure"}
	start   = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
)

func renew(t *testing.T, m material, now time.Time) material {
	t.Helper()
	next, err := m.renewed(service, now)
	if err != nil {
		t.Fatal(err)
	}
	if !next.fresh(service, now) {
		t.Fatalf("renewed at %s, but not fresh: %v", now, next.verify(service, now))
	}
	return next
}

func TestRenewalNeverBreaksAReplicaThatLagsBehind(t *testing.T) {
	current := renew(t, material{}, start)
	authorities := 1
	for now := start; now.Before(start.AddDate(15, 0, 0)); now = now.Add(30 * day) {
		if current.fresh(service, now) {
			continue
		}
		next := renew(t, current, now)
		if err := (material{caBundle: next.caBundle, cert: current.cert}).verify(service, now); err != nil {
			t.Fatalf("at %s the new bundle refuses the old certificate: %v", now, err)
		}
		if !bytes.Equal(next.caKey, current.caKey) {
			authorities++
		}
		current = next
	}
	if authorities != 2 {
		t.Errorf("15 years took %d authorities, want 2", authorities)
	}
}

func TestDamagedMaterialIsReplaced(t *testing.T) {
	good, other := renew(t, material{}, start), renew(t, material{}, start)
	elsewhere, err := good.renewed(types.NamespacedName{Namespace: "default", Name: "tenure"}, start)
	if err != nil {
		t.Fatal(err)
	}
	for name, damaged := range map[string]material{
		"another Service":   elsewhere,
		"another key":       {caBundle: good.caBundle, caKey: good.caKey, cert: good.cert, key: other.key},
		"another authority": {caBundle: other.caBundle, caKey: good.caKey, cert: good.cert, key: good.key},
		"no PEM":            {caBundle: []byte("a"), caKey: []byte("b"), cert: []byte("c"), key: []byte("d")},
	} {
		t.Run(name, func(t *testing.T) {
			if damaged.fresh(service, start) {
				t.Error("it counts as fresh")
			}
			renew(t, damaged, start)
		})
	}
}
