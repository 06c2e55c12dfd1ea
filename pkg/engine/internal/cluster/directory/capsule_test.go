package directory

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/fake"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

// capsuleAPI answers for the CRD of Tenants and its objects, with no network.
type capsuleAPI struct {
	mu sync.Mutex
	// crd is the metadata of the CRD, or empty if there is none.
	crd       string
	tenants   []string
	forbidden bool
	events    *watch.RaceFreeFakeWatcher
	saved     []byte
}

func tenantJSON(name, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"capsule.clastix.io/v1beta2","kind":"Tenant","metadata":{"name":%q,"resourceVersion":"1"},"spec":%s}`, name, spec)
}

func (c *capsuleAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	code, body := http.StatusOK, `{"metadata":{"resourceVersion":"1"},"items":[`+strings.Join(c.tenants, ",")+`]}`
	switch {
	case c.crd == "":
		code, body = http.StatusNotFound, ""
	case strings.Contains(request.URL.Path, "customresourcedefinitions"):
		body = `{"metadata":` + c.crd + `}`
	case c.forbidden:
		code, body = http.StatusForbidden, ""
	}
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// change edits the cluster, and lets the informer catch up.
func (c *capsuleAPI) change(edit func()) {
	c.mu.Lock()
	edit()
	c.mu.Unlock()
	time.Sleep(2 * time.Minute)
	synctest.Wait()
}

func (c *capsuleAPI) deleteAll() {
	for _, text := range c.tenants {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(text)); err != nil {
			panic(err)
		}
		c.events.Delete(object)
	}
	c.tenants = nil
}

func (c *capsuleAPI) memory() Memory {
	return Memory{Stored: c.saved, Save: func(data []byte) { c.saved = data }, InUse: func() sets.Set[string] { return sets.New("shop") }}
}

// follow returns a Directory whose informer of Tenants runs.
func (c *capsuleAPI) follow(t *testing.T) *Directory {
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.events = watch.NewRaceFreeFake()
		context.AfterFunc(t.Context(), c.events.Stop)
		return true, c.events, nil
	})
	reader := beside.Reader{Client: discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: "localhost", Transport: c}).RESTClient()}
	d, err := NewBesideCapsule(nil, reader, client)
	if err != nil {
		t.Fatal(err)
	}
	return run(t, d, c)
}

func run(t *testing.T, d *Directory, c *capsuleAPI) *Directory {
	if err := d.Remember(c.memory()); err != nil {
		t.Fatal(err)
	}
	go d.TenantInformer.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), d.TenantInformer.HasSynced)
	c.change(func() {})
	return d
}

// knowledge is what a Directory says about the Tenant shop.
type knowledge struct{ Cached, Unknown, Awaited bool }

func expect(t *testing.T, when string, d *Directory, want knowledge) {
	t.Helper()
	if diff := cmp.Diff(want, knowledge{d.Tenant("shop") != nil, d.Unknown() != "", d.Awaited().Has("shop")}); diff != "" {
		t.Errorf("%s (-want +got):\n%s%s", when, diff, d.Unknown())
	}
}

func withShop() *capsuleAPI {
	return &capsuleAPI{crd: `{"uid":"first"}`, tenants: []string{tenantJSON("shop", "{}")}}
}

func TestTenantThatCapsuleDeletesIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withShop()
		d := c.follow(t)
		expect(t, "at first", d, knowledge{Cached: true})
		c.change(c.deleteAll)
		expect(t, "deleted", d, knowledge{})
		expect(t, "after a restart", c.follow(t), knowledge{})
	})
}

func TestTenantsThatCannotBeReadAreUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withShop()
		c.forbidden = true
		d := c.follow(t)
		expect(t, "forbidden", d, knowledge{Unknown: true})
		c.change(func() { c.forbidden = false })
		expect(t, "allowed", d, knowledge{Cached: true})
	})
}

func TestTenantsThatGoWithTheirCRDAreNotGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withShop()
		d := c.follow(t)
		c.change(func() { c.crd = `{"uid":"first","deletionTimestamp":"2030-01-01T00:00:00Z"}`; c.deleteAll() })
		expect(t, "while the CRD is deleted", d, knowledge{Cached: true, Unknown: true})
		c.change(func() { c.crd = "" })
		expect(t, "without the CRD", d, knowledge{Cached: true, Unknown: true})
		c.change(func() { c.crd = `{"uid":"second"}` })
		expect(t, "with a new, empty CRD", d, knowledge{Awaited: true})
		expect(t, "after a restart", c.follow(t), knowledge{Awaited: true})
	})
}

func TestTenantsAreAwaitedAfterAChangeOfName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, own := withShop(), fake.NewSimpleClientset()
		c.follow(t)
		d, err := New(nil, externalversions.NewSharedInformerFactory(own, 0).Capsule().V1beta2())
		if err != nil {
			t.Fatal(err)
		}
		expect(t, "in our own store", run(t, d, c), knowledge{Awaited: true})
		c.change(func() { err = own.Tracker().Add(beside.Decode[capsule.Tenant]([]byte(tenantJSON("shop", "{}")))) })
		if err != nil {
			t.Fatal(err)
		}
		expect(t, "imported", d, knowledge{Cached: true})
		c.change(func() { c.tenants = nil })
		expect(t, "back beside a Capsule that lacks it", c.follow(t), knowledge{Awaited: true})
	})
}

func TestTenantThatDoesNotFitHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withShop()
		c.tenants = append(c.tenants, tenantJSON("odd", `{"owners":7}`))
		d := c.follow(t)
		expect(t, "beside it", d, knowledge{Cached: true})
		if odd := d.Tenant("odd"); odd == nil || odd.Labels[marks.Unreadable] != "true" {
			t.Errorf("want it marked as unreadable, got %v", odd)
		}
	})
}
