package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	permits "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	apply "github.com/tenure-k8s/tenure/pkg/generated/applyconfiguration/capsule/v1beta2"
)

func TestRequestsGoToTheServedName(t *testing.T) {
	const (
		tenant = "/apis/capsule.clastix.io/v1beta2/tenants/tenantresources capsule.clastix.io/v1beta2"
		permit = "/apis/addons.projectcapsule.dev/v1beta2/namespaces/shop/resourcepermits addons.projectcapsule.dev/v1beta2"
	)
	for name, c := range map[string]struct {
		discovery int
		want      []string
	}{
		"beside Capsule": {http.StatusOK, []string{tenant, "/apis/tenure.dev/v1/namespaces/shop/tenantresources/a tenure.dev/v1", permit}},
		"no name of ours": {http.StatusNotFound, []string{
			tenant, "/apis/capsule.clastix.io/v1beta2/namespaces/shop/tenantresources/a capsule.clastix.io/v1beta2", permit,
		}},
		"server down": {http.StatusServiceUnavailable, []string{tenant}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if r.Method == http.MethodGet {
					w.WriteHeader(c.discovery)
					_, _ = fmt.Fprint(w, `{"resources": [{"name": "tenantresources"}]}`)
					return
				}
				var object metav1.PartialObjectMetadata
				_ = json.NewDecoder(r.Body).Decode(&object) // A bad body shows as a missing apiVersion.
				got = append(got, strings.TrimPrefix(r.URL.Path, "/prefix")+" "+object.APIVersion)
				_ = json.NewEncoder(w).Encode(object)
			}))
			defer server.Close()
			clients, err := NewForConfig(&rest.Config{Host: server.URL + "/prefix"})
			if err != nil {
				t.Fatal(err)
			}
			var errs [3]error
			_, errs[0] = clients.CapsuleV1beta2().Tenants().Apply(t.Context(), apply.Tenant("tenantresources"), metav1.ApplyOptions{})
			_, errs[1] = clients.CapsuleV1beta2().TenantResources("shop").Apply(t.Context(), apply.TenantResource("a", "shop"), metav1.ApplyOptions{})
			_, errs[2] = clients.AddonsV1beta2().ResourcePermits("shop").Create(t.Context(), &permits.ResourcePermit{}, metav1.CreateOptions{})
			for i, err := range errs {
				if sent := i < len(c.want); sent && err != nil || !sent && !apierrors.IsServiceUnavailable(err) {
					t.Errorf("request %d: %v", i, err)
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
