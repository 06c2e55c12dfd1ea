package namespaces

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyReferencesToOurKindsAreRemoved(t *testing.T) {
	g := newTestGate(t, nil, tenant("a", "alice"))
	owned := member("x", "a")
	owned.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "capsule.clastix.io/v1beta1", Kind: "Tenant", Name: "a"},
		{APIVersion: "example.com/v1", Kind: "Tenant", Name: "a"},
		{APIVersion: "addons.projectcapsule.dev/v1alpha1", Kind: "ChangeWindow", Name: "night"},
	}
	const removals = `{"op":"remove","path":"/metadata/ownerReferences/2"},{"op":"remove","path":"/metadata/ownerReferences/0"}]`
	updated := g.handler(g.mutate)(t.Context(), call("anyone", member("x", "a"), owned))
	if string(updated.Patch) != "["+removals || len(updated.Warnings) != 2 {
		t.Errorf("an update got the patch %s and the warnings %q", updated.Patch, updated.Warnings)
	}
	owned.Labels = nil
	created := g.handler(g.mutate)(t.Context(), call("alice "+users, nil, owned))
	if patch := string(created.Patch); !strings.Contains(patch, "/metadata/labels") || !strings.HasSuffix(patch, removals) {
		t.Errorf("a create got the patch %s", patch)
	}
}
