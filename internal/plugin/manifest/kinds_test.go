package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestKindsInOurGroupsMustBeServed(t *testing.T) {
	for object, want := range map[string]string{
		"capsule.clastix.io/v1beta2, kind: Tenant":               "<nil>",
		"example.com/v1, kind: Tenant":                           "<nil>",
		"capsule.clastix.io/v1beta2, kind: GlobalTenantResourse": `f, document 1: kind: "GlobalTenantResourse" is not served`,
		"capsule.clastix.io/v1beta1, kind: Tenant":               "must have capsule.clastix.io/v1beta2",
		"addons.projectcapsule.dev/v1beta2, kind: ChangeWindow":  "must have addons.projectcapsule.dev/v1alpha1",
		"capsule.clastix.io/v1beta2, kind: ResourcePool":         "a kind of Capsule's",
		"tenure.dev/v1, kind: ChangeWindow":                      "<nil>",
		"tenure.dev/v1, kind: ChangeWindov":                      "GlobalTenantResource",
		"tenure.dev/v1, kind: Tenant":                            "must have capsule.clastix.io/v1beta2",
	} {
		documents, err := parse("f", []byte("{apiVersion: "+object+"}"))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(documents[0].CheckKind()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", object, got, want)
		}
	}
}

func TestOurNameIsReadAsCapsulesAndRemembered(t *testing.T) {
	documents, err := parse("f", []byte("{apiVersion: tenure.dev/v1, kind: ResourcePermitList, items: [{metadata: {name: a}}]}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := documents[0]; got.Object.GetAPIVersion() != "addons.projectcapsule.dev/v1beta2" || got.WrittenAs.String() != "tenure.dev/v1" {
		t.Errorf("got %s, written as %s", got.Object.GetAPIVersion(), got.WrittenAs)
	}
}
