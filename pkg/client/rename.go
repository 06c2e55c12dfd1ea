package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/model/names"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

const rediscoverAfter = time.Minute

// renamer sends requests for Capsule's names to tenure.dev/v1, for the APIs that are served there.
type renamer struct {
	next      http.RoundTripper
	discovery rest.Interface

	mu         sync.Mutex
	own        names.Own
	discovered time.Time
}

func (r *renamer) RoundTrip(request *http.Request) (*http.Response, error) {
	gv, found := renamable(request.URL.Path)
	if !found {
		return r.next.RoundTrip(request)
	}
	own, err := r.names(request.Context())
	if err != nil {
		// A guess could reach Capsule's object of the same name.
		return nil, fmt.Errorf("find out which APIs are served as %s: %w", tenure.SchemeGroupVersion, err)
	}
	if own.Of(gv) != gv {
		if request, err = renamed(request, gv); err != nil {
			return nil, err
		}
	}
	return r.next.RoundTrip(request)
}

// renamable returns the group version of a path, if it is for a resource that can have our name.
func renamable(path string) (schema.GroupVersion, bool) {
	for gv, resources := range names.Resources {
		if _, rest, found := strings.Cut(path, "/apis/"+gv.String()+"/"); found {
			parts := strings.Split(rest, "/")
			if parts[0] == "namespaces" && len(parts) > 2 {
				parts = parts[2:]
			}
			return gv, slices.Contains(resources, parts[0])
		}
	}
	return schema.GroupVersion{}, false
}

func (r *renamer) names(ctx context.Context) (names.Own, error) {
	r.mu.Lock()
	own, fresh := r.own, time.Since(r.discovered) < rediscoverAfter
	r.mu.Unlock()
	if fresh {
		return own, nil
	}
	var list metav1.APIResourceList
	if err := r.discovery.Get().AbsPath("/apis", tenure.SchemeGroupVersion.String()).Do(ctx).Into(&list); err != nil && !apierrors.IsNotFound(err) {
		return own, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own, r.discovered = names.InDiscovery(&list), time.Now()
	return r.own, nil
}

// renamed copies a request, with our name in its path and in the apiVersion of its body.
func renamed(original *http.Request, from schema.GroupVersion) (*http.Request, error) {
	to := tenure.SchemeGroupVersion.String()
	request := original.Clone(original.Context())
	request.URL.Path, request.URL.RawPath = strings.Replace(request.URL.Path, "/apis/"+from.String(), "/apis/"+to, 1), ""
	if original.Body == nil {
		return request, nil
	}
	defer func() { _ = original.Body.Close() }() // It is only read.
	body, err := io.ReadAll(original.Body)
	if err != nil {
		return nil, err
	}
	// A JSON patch is no object, and a merge patch has no apiVersion.
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) == nil && string(fields["apiVersion"]) == strconv.Quote(from.String()) {
		fields["apiVersion"] = json.RawMessage(strconv.Quote(to))
		if body, err = json.Marshal(fields); err != nil {
			return nil, err
		}
	}
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return request, nil
}
