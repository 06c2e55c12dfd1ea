package doctor

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestExpiryWarnsBeforeItIsAFault(t *testing.T) {
	for left, want := range map[time.Duration]status{-time.Second: fault, expiryNotice - time.Second: warning, expiryNotice: ok} {
		e := &exam{now: time.Now()}
		e.checkExpiry("certificate", &x509.Certificate{NotAfter: e.now.Add(left)})
		if got := e.Findings[0].Status; got != want {
			t.Errorf("with %s left: got %s, want %s", left, got, want)
		}
	}
}

func TestCertificateNeedsItsNameAndItsAuthority(t *testing.T) {
	const host = "tenure.tenure-system.svc"
	issue := func() ([]byte, []*x509.Certificate) {
		certificate, _, err := certutil.GenerateSelfSignedCertKey(host, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		chain, err := certutil.ParseCertsPEM(certificate)
		if err != nil {
			t.Fatal(err)
		}
		return certificate, chain[1:]
	}
	certificate, authority := issue()
	_, stranger := issue()
	if _, err := verify(certificate, authority, host, time.Now()); err != nil {
		t.Error(err)
	}
	if _, err := verify(certificate, authority, "other.tenure-system.svc", time.Now()); err == nil {
		t.Error("a certificate for another name passed")
	}
	if _, err := verify(certificate, stranger, host, time.Now()); err == nil {
		t.Error("a certificate of another authority passed")
	}
}

func TestSamplesPreferAFailedItem(t *testing.T) {
	items := []managed.ProcessedItem{
		{Kind: "Secret", Namespace: "a"},
		{Kind: "Secret", Namespace: "b", Status: managed.ItemStatus{Status: metav1.ConditionFalse}},
		{Kind: "ConfigMap", Namespace: "b"},
		{Kind: "ConfigMap", Namespace: "c"},
	}
	if diff := cmp.Diff(items[1:3], samples(items)); diff != "" {
		t.Error(diff)
	}
}
