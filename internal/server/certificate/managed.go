// Package certificate provides the server's serving certificate, and the CA
// bundle by which kube-apiserver trusts it.
package certificate

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// Managed is a certificate that the server issues and renews itself. It lives
// in a Secret, which replicas share.
type Managed struct {
	secrets corev1client.SecretInterface
	service types.NamespacedName
	clock   clock.PassiveClock

	mu        sync.Mutex
	current   material
	listeners []dynamiccertificates.Listener
}

var _ dynamiccertificates.CertKeyContentProvider = (*Managed)(nil)

// NewManaged returns the certificate of a Service. It is empty until the first Refresh.
func NewManaged(client corev1client.SecretsGetter, service types.NamespacedName, clock clock.PassiveClock) *Managed {
	return &Managed{secrets: client.Secrets(service.Namespace), service: service, clock: clock}
}

// Refresh serves what the Secret holds, first making or renewing that if need
// be, and returns the CA bundle.
func (m *Managed) Refresh(ctx context.Context) (caBundle []byte, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	var shared material
	err = retry.OnError(retry.DefaultRetry, lostRace, func() (err error) {
		shared, err = m.syncSecret(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("keep the serving certificate in Secret %s/%s: %w", m.service.Namespace, m.Name(), err)
	}
	m.serve(shared)
	return shared.caBundle, nil
}

func (m *Managed) syncSecret(ctx context.Context) (material, error) {
	secret, err := m.secrets.Get(ctx, m.Name(), metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: m.Name()}, Type: corev1.SecretTypeTLS}
	} else if err != nil {
		return material{}, err
	}

	now, found := m.clock.Now(), materialOf(secret)
	if found.fresh(m.service, now) {
		return found, nil
	}
	renewed, err := found.renewed(m.service, now)
	if err != nil {
		return material{}, err
	}
	secret.Data = renewed.data()
	if missing {
		_, err = m.secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = m.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return material{}, err
	}
	klog.FromContext(ctx).Info("Issued a serving certificate", "secret", klog.KRef(m.service.Namespace, m.Name()))
	return renewed, nil
}

func (m *Managed) serve(next material) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if bytes.Equal(m.current.cert, next.cert) {
		return
	}
	m.current = next
	for _, listener := range m.listeners {
		listener.Enqueue()
	}
}

// Name is the name of the Secret.
func (m *Managed) Name() string {
	return m.service.Name + "-serving-certificate"
}

// CurrentCertKeyContent returns the certificate and its key as PEM.
func (m *Managed) CurrentCertKeyContent() (cert, key []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current.cert, m.current.key
}

// AddListener asks to be told when the certificate changes.
func (m *Managed) AddListener(listener dynamiccertificates.Listener) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listeners = append(m.listeners, listener)
}
