package registration

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
)

func TestServerThatNeverAnsweredLeavesNoConditionBehind(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	patches := make(chan string, 2)
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPatch {
			if strings.HasPrefix(r.URL.Path, "/apis/") {
				stop()
			}
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	}))
	defer cluster.Close()
	startup := &Startup{
		Cluster: kubernetes.NewForConfigOrDie(&rest.Config{Host: cluster.URL}),
		Service: types.NamespacedName{Namespace: "home", Name: "tenure"},
		APIs:    func() []API { return []API{{GroupVersion: schema.GroupVersion{Group: "tenure.dev", Version: "v1"}}} },
	}
	if startup.Check(nil) == nil {
		t.Error("ready before the Service was marked")
	}
	startup.Run(ctx)
	if err := startup.Check(nil); err != nil {
		t.Errorf("readiness waits for the APIs, which wait for it: %v", err)
	}
	close(patches)
	if first, last := <-patches, <-patches; !strings.Contains(first, `"status":"True"`) || last != removeCondition {
		t.Errorf("got the patches %q and %q", first, last)
	}
}

func TestReplicasThatWaitMarkTheServiceOnce(t *testing.T) {
	cluster := fake.NewSimpleClientset(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "tenure"}})
	for replica := range int64(3) {
		startup := &Startup{Cluster: cluster, Service: types.NamespacedName{Namespace: "home", Name: "tenure"}}
		if err := startup.mark(t.Context(), metav1.Unix(1+replica, 0)); err != nil {
			t.Fatal(err)
		}
	}
	patches := 0
	for _, action := range cluster.Actions() {
		if action.GetVerb() == "patch" {
			patches++
		}
	}
	if patches != 1 {
		t.Errorf("got %d patches, want 1", patches)
	}
}
