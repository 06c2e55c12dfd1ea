package identity

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/fair"
)

// recorded returns clients of a server that reports each request's method and impersonation.
func recorded(t *testing.T, leading func() error) (clients *Clients, seen func() []string) {
	t.Helper()
	requests := make(chan string, 20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Method + " " + r.Header.Get("Impersonate-User") + " " + r.Header.Get("Impersonate-Extra-Tenure.dev%2Fengine")
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(server.Close)
	clients, err := NewClients(&rest.Config{Host: server.URL}, 1, leading)
	if err != nil {
		t.Fatal(err)
	}
	return clients, func() (all []string) {
		for len(requests) > 0 {
			all = append(all, <-requests)
		}
		return all
	}
}

func send(t *testing.T, clients *Clients, username, method string) error {
	t.Helper()
	client, err := clients.For(username)
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.REST.Verb(method).AbsPath("/api").DoRaw(fair.NewContext(t.Context(), fair.Share{}))
	return err
}

func TestEachClientActsAsItsOwnIdentity(t *testing.T) {
	clients, seen := recorded(t, func() error { return nil })
	for _, username := range []string{"ann", Server, "bob", "ann"} {
		if err := send(t, clients, username, http.MethodPatch); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff([]string{"PATCH ann true", "PATCH  ", "PATCH bob true", "PATCH ann true"}, seen()); diff != "" {
		t.Error(diff)
	}
}

func TestNoWriteIsSentOnceTheLeaseHasLapsed(t *testing.T) {
	lapsed := errors.New("lapsed")
	clients, seen := recorded(t, func() error { return lapsed })
	for _, username := range []string{"ann", Server} {
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if err := send(t, clients, username, method); !errors.Is(err, lapsed) {
				t.Errorf("%s as %q: got %v", method, username, err)
			}
		}
	}
	if err := send(t, clients, "ann", http.MethodGet); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff([]string{"GET ann true"}, seen()); diff != "" {
		t.Error(diff)
	}
}

func TestLeaseIsCheckedAfterTheWaitForAPlace(t *testing.T) {
	var g *fair.Pool
	clients, _ := recorded(t, func() error {
		if g.Try(t.Context(), 1) != nil {
			return errors.New("asked before the request held a place")
		}
		return nil
	})
	g = clients.transport.(*gatedTransport).gate
	if err := send(t, clients, "ann", http.MethodPatch); err != nil {
		t.Error(err)
	}
}

type answer http.Response

func (a *answer) RoundTrip(*http.Request) (*http.Response, error) { return (*http.Response)(a), nil }

func TestThrottledRequestKeepsItsPlaceEmptyUntilItsRetry(t *testing.T) {
	for header, want := range map[string]time.Duration{"4": 4 * time.Second, "": time.Second, "86400": 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			throttled := &answer{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}}
			gated := &gatedTransport{next: throttled, gate: fair.NewPool(fair.Split(1))}
			start := time.Now()
			if _, err := gated.RoundTrip(new(http.Request).WithContext(fair.NewContext(t.Context(), fair.Share{}))); err != nil {
				t.Fatal(err)
			}
			_, _ = gated.gate.Acquire(t.Context(), 1)
			if got := time.Since(start); got != want {
				t.Errorf("Retry-After %q: the next request waited %s, want %s", header, got, want)
			}
		})
	}
}

func TestResponseLargerThanTheRendersMemoryIsNotRead(t *testing.T) {
	body := strings.NewReader(strings.Repeat("x", 8<<20))
	gated := &gatedTransport{next: &answer{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, gate: fair.NewPool(fair.Split(1))}
	err := fair.NewRendering(1<<20).Lease().Render(fair.NewContext(t.Context(), fair.Share{}), func(ctx context.Context) error {
		_, err := gated.RoundTrip((&http.Request{Method: http.MethodGet}).WithContext(ctx))
		return err
	})
	if err == nil || body.Len() < 7<<20 {
		t.Errorf("got %v, with %d bytes left unread", err, body.Len())
	}
}
