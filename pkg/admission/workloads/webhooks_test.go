package workloads

import (
	"slices"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/testing/policytest"
)

func TestAnUpdateDoesNotUndoTheDefaultClass(t *testing.T) {
	webhook := newTestGate(t, nil).classWebhook(ingresses, "label", "ingressClassName", []string{"global"})
	if !slices.Contains(webhook.Rules[0].Operations, registrationv1.Update) {
		t.Fatal("the webhook is not called for updates")
	}
	with := func(class string) *unstructured.Unstructured {
		spec := map[string]any{}
		if class != "" {
			spec["ingressClassName"] = class
		}
		return &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	}
	for _, c := range []struct {
		name, before, after string
		called              bool
	}{
		{"the manifest names no class", "default", "", true},
		{"the manifest names the cluster's default", "default", "global", true},
		{"another class is chosen", "default", "other", false},
		{"an older object has no class", "", "", false},
		{"an older object has the cluster's default", "global", "global", false},
	} {
		request := &admission.VersionedAttributes{
			Attributes: admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "web", "it", schema.GroupVersionResource{}, "",
				admission.Update, nil, false, &user.DefaultInfo{}),
			VersionedObject: admission.NewLazyObject(with(c.after)), VersionedOldObject: admission.NewLazyObject(with(c.before)),
		}
		if got := policytest.Matches(t, webhook.MatchConditions, request, nil); got != c.called {
			t.Errorf("%s: called is %t, want %t", c.name, got, c.called)
		}
	}
}
