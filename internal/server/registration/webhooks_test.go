package registration

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

func TestWebhookConfigurationsFollowWhatHooksWant(t *testing.T) {
	cluster := fake.NewSimpleClientset(
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: ownerName}},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "tenure-someone-elses"}},
	)
	var wanted review.Webhooks
	synced := true
	keeper := Webhooks{Cluster: cluster, Hooks: []review.Hook{{
		Resource: "widgetreviews",
		Webhooks: func() review.Webhooks { return wanted },
		Synced:   func() bool { return synced },
	}}}
	validating := func(name string) review.Webhooks {
		return review.Webhooks{Validating: []admissionv1.ValidatingWebhook{{Name: name}}}
	}
	for _, step := range []struct {
		name   string
		wanted review.Webhooks
		writes []string
	}{
		{"first wanted", validating("a"), []string{"create validatingwebhookconfigurations"}},
		{"unchanged", validating("a"), nil},
		{"changed", validating("b"), []string{"update validatingwebhookconfigurations"}},
		{"of the other type", review.Webhooks{Mutating: []admissionv1.MutatingWebhook{{Name: "a"}}},
			[]string{"delete validatingwebhookconfigurations", "create mutatingwebhookconfigurations"}},
		{"no longer wanted", review.Webhooks{}, []string{"delete mutatingwebhookconfigurations"}},
	} {
		wanted = step.wanted
		cluster.ClearActions()
		if err := keeper.Sync(t.Context()); err != nil {
			t.Fatalf("%s: %v", step.name, err)
		}
		var writes []string
		for _, action := range cluster.Actions() {
			if verb := action.GetVerb(); verb != "get" && verb != "list" {
				writes = append(writes, verb+" "+action.GetResource().Resource)
			}
		}
		if diff := cmp.Diff(step.writes, writes); diff != "" {
			t.Errorf("%s (-want +got):\n%s", step.name, diff)
		}
	}

	synced = false
	cluster.ClearActions()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := keeper.Sync(ctx); !errors.Is(err, context.Canceled) || len(cluster.Actions()) > 0 {
		t.Errorf("with cold caches: got %v and %v", err, cluster.Actions())
	}
}
