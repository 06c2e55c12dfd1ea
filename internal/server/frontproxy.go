package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	frontProxyPoll    = 10 * time.Millisecond
	frontProxyTimeout = 5 * time.Second
)

// frontProxyCA is the authority of kube-apiserver's client certificate. Unless
// it is given as a file, it is loaded from the cluster after the port opens, and
// until then proxied requests would count as anonymous.
type frontProxyCA struct {
	source interface{ CurrentCABundleContent() []byte }
}

// Name names the readiness check.
func (frontProxyCA) Name() string {
	return "front-proxy-ca"
}

// Check fails until the authority is known.
func (ca frontProxyCA) Check(*http.Request) error {
	if len(ca.source.CurrentCABundleContent()) == 0 {
		return errors.New("no requestheader-client-ca-file was read from ConfigMap kube-system/extension-apiserver-authentication")
	}
	return nil
}

// hold keeps the first connections waiting until the authority is known. It
// gives up after a while, so that the readiness check can say what is wrong.
func (ca frontProxyCA) hold(listener net.Listener) net.Listener {
	loaded := func(context.Context) (bool, error) { return ca.Check(nil) == nil, nil }
	return heldListener{Listener: listener, wait: sync.OnceFunc(func() {
		_ = wait.PollUntilContextTimeout(context.Background(), frontProxyPoll, frontProxyTimeout, true, loaded)
	})}
}

type heldListener struct {
	net.Listener
	wait func()
}

func (l heldListener) Accept() (net.Conn, error) {
	l.wait()
	return l.Listener.Accept()
}
