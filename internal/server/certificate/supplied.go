package certificate

import (
	"context"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/clock"
)

// Supplied is a certificate that the operator provides in files.
type Supplied struct {
	CertFile string
	CAFile   string
	Service  types.NamespacedName
	Clock    clock.PassiveClock
}

// Refresh returns the CA bundle, if kube-apiserver would accept the certificate
// with it. Its own check of an APIService skips that: with a wrong certificate
// the API is called available and every request fails.
func (s Supplied) Refresh(context.Context) (caBundle []byte, err error) {
	authorities, err := certutil.CertsFromFile(s.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read --tls-ca-file: %w", err)
	}
	// The bundle is published, so a key in the same file must stay behind.
	var files material
	if files.caBundle, err = certutil.EncodeCertificates(authorities...); err != nil {
		return nil, err
	}
	if files.cert, err = os.ReadFile(s.CertFile); err != nil {
		return nil, fmt.Errorf("read --tls-cert-file: %w", err)
	}
	if err := files.verify(s.Service, s.Clock.Now()); err != nil {
		return nil, fmt.Errorf("--tls-cert-file must be valid for %s and signed by --tls-ca-file: %w", serviceHost(s.Service), err)
	}
	return files.caBundle, nil
}
