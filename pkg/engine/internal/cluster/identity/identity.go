// Package identity makes the clients through which the engine reads and writes
// as a parent's ServiceAccount, and bounds the requests that they have in flight.
package identity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
)

// Server stands for the server's own account, in place of a username.
const Server = ""

const (
	requestTimeout       = time.Minute
	maxRetryAfterSeconds = 30
	// A response is charged in steps of chargeStep bytes. It counts decodingFactor times, as text and as decoded objects.
	chargeStep, decodingFactor = 256 << 10, 2
)

// Client acts as one identity.
type Client struct {
	// Metadata answers with metadata only, whatever it sends.
	Metadata metadata.Interface
	Dynamic  dynamic.Interface
	// REST gives access to what the other two discard, such as the response to a delete.
	REST rest.Interface
}

// Clients hands out a Client per identity. They share connections and nothing else.
type Clients struct {
	config    *rest.Config
	transport http.RoundTripper

	mu      sync.Mutex
	clients map[string]*Client
}

// NewClients allows concurrency requests at a time. Every write first asks
// leading, and is not sent if that fails.
func NewClients(config *rest.Config, concurrency int, leading func() error) (*Clients, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	// Warnings may quote what was sent, so they stay out of the log.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	base, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	return &Clients{
		config:    config,
		transport: &gatedTransport{next: fence{next: base, leading: leading}, gate: fair.NewPool(fair.Split(concurrency))},
		clients:   map[string]*Client{},
	}, nil
}

// For returns the client that impersonates username, or the server's own for Server.
func (c *Clients) For(username string) (*Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if client, ok := c.clients[username]; ok {
		return client, nil
	}
	roundTripper := c.transport
	if username != Server {
		roundTripper = &impersonator{next: roundTripper, username: username}
	}
	client, err := newClient(c.config, &http.Client{Transport: roundTripper, Timeout: requestTimeout})
	if err != nil {
		return nil, fmt.Errorf("make a client for %q: %w", username, err)
	}
	c.clients[username] = client
	return client, nil
}

func newClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	metadataClient, err := metadata.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{Metadata: metadataClient, Dynamic: dynamic.New(restClient), REST: restClient}, nil
}

type extraKey struct{}

// WithExtra gives the impersonated requests under ctx this user extra. It replaces
// the usual one, with which the engine passes the protection policy.
func WithExtra(ctx context.Context, key string, values ...string) context.Context {
	return context.WithValue(ctx, extraKey{}, map[string][]string{key: values})
}

type impersonator struct {
	next     http.RoundTripper
	username string
}

func (i *impersonator) RoundTrip(request *http.Request) (*http.Response, error) {
	extra, ok := request.Context().Value(extraKey{}).(map[string][]string)
	if !ok {
		extra = map[string][]string{marks.EngineExtra: {"true"}}
	}
	return transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: i.username, Extra: extra}, i.next).RoundTrip(request)
}

type gatedTransport struct {
	next http.RoundTripper
	gate *fair.Pool
}

// RoundTrip makes a request wait for the turn of the share in its context.
// Requests with no share never wait, so their caller must bound them.
func (t *gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, ok := fair.FromContext(request.Context()); !ok {
		return t.next.RoundTrip(request)
	}
	leave, err := t.gate.Acquire(request.Context(), 1)
	if err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		// Hold the place while the client waits to retry. Otherwise another worker would take it and keep up the load.
		time.AfterFunc(retryAfter(response), leave)
		return response, nil
	}
	defer leave()
	if err != nil || request.Method != http.MethodGet {
		return response, err
	}
	return charged(request.Context(), response)
}

// charged reads a response into memory, and stops if the render that asked for it has too little left.
func charged(ctx context.Context, response *http.Response) (*http.Response, error) {
	defer func(body io.Closer) { _ = body.Close() }(response.Body)
	var body bytes.Buffer
	for {
		n, err := io.CopyN(&body, response.Body, chargeStep)
		if err := fair.Spend(ctx, n*decodingFactor); err != nil {
			return nil, err
		}
		if errors.Is(err, io.EOF) {
			response.Body = io.NopCloser(&body)
			return response, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func retryAfter(response *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // A missing or odd header counts as one second.
	return time.Duration(min(max(seconds, 1), maxRetryAfterSeconds)) * time.Second
}
