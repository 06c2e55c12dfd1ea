package tenants

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
)

func TestRefusalMeansNoTenantsOnlyWhereTenureServesThem(t *testing.T) {
	for resource, fails := range map[string]bool{"selftenantreviews": false, "tenants": true} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"resources": [{"name": %q}]}`, resource)
		}))
		t.Cleanup(server.Close)
		config := &rest.Config{Host: server.URL}
		cluster := &cli.Cluster{Kube: kubernetes.NewForConfigOrDie(config), Tenure: versioned.NewForConfigOrDie(config)}
		if tenants, err := owned(t.Context(), cluster, nil); (err != nil) != fails || len(tenants) > 0 {
			t.Errorf("with %s in discovery: got %v and %v", resource, tenants, err)
		}
	}
}
