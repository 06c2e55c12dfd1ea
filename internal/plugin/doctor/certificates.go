package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
)

// expiryNotice is well inside the time in which a running server renews its certificate.
const expiryNotice = 30 * 24 * time.Hour

const renew = "A running server renews the certificates that it made. Replace the files if they are your own."

func (e *exam) checkCertificates(ctx context.Context) {
	if e.registration == nil {
		e.add(unknown, "CA bundle and serving certificate", "the APIService was not read", "Run this as someone who may get APIServices.")
		return
	}
	authorities, err := certutil.ParseCertsPEM(e.registration.Spec.CABundle)
	if err != nil {
		e.add(fault, "CA bundle", fmt.Sprintf("APIService %s has none that can be read", e.registration.Name), restoredByServer)
		return
	}
	e.checkExpiry("CA bundle", slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }))

	const subject = "serving certificate"
	service := e.registration.Spec.Service
	name := service.Name + "-serving-certificate"
	secret, err := e.Kube.CoreV1().Secrets(service.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch where := fmt.Sprintf("Secret %s/%s", service.Namespace, name); {
	case apierrors.IsNotFound(err):
		e.add(unknown, subject, "there is no "+where, "If the server runs with --tls-cert-file, check that file. Otherwise start the server.")
	case err != nil:
		e.unchecked(subject, "get "+where, err)
	default:
		leaf, err := verify(secret.Data[corev1.TLSCertKey], authorities, service.Name+"."+service.Namespace+".svc", e.now)
		switch {
		case err == nil:
			e.checkExpiry(subject, leaf)
		case slices.Contains(e.silent, reviews):
			e.add(fault, subject, fmt.Sprintf("%s: %v", where, err), "Start the server, which replaces it. Delete the Secret to replace the CA too.")
		default:
			e.add(unknown, subject, fmt.Sprintf("the server answers with another than that in %s (%v)", where, err),
				"If the server runs with --tls-cert-file, check that file and delete the Secret. Otherwise wait a minute.")
		}
	}
}

// verify judges a certificate as kube-apiserver does.
func verify(certificate []byte, authorities []*x509.Certificate, host string, now time.Time) (*x509.Certificate, error) {
	chain, err := certutil.ParseCertsPEM(certificate)
	if err != nil {
		return nil, err
	}
	_, err = chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: pool(authorities), Intermediates: pool(chain[1:]), CurrentTime: now})
	return chain[0], err
}

func pool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func (e *exam) checkExpiry(subject string, certificate *x509.Certificate) {
	switch left, day := certificate.NotAfter.Sub(e.now), certificate.NotAfter.Format(time.DateOnly); {
	case left < 0:
		e.add(fault, subject, "expired on "+day, renew)
	case left < expiryNotice:
		e.add(warning, subject, "expires on "+day, renew)
	default:
		e.add(ok, subject, "valid until "+day, "")
	}
}
