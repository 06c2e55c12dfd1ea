package v1beta2

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestRandomObjectsSurviveEncodingAndCopying(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).Funcs(
		func(raw *runtime.RawExtension, c randfill.Continue) {
			raw.Raw = fmt.Appendf(nil, `{"a":[%d],"b":{"c":true}}`, c.Int63())
		},
		func(fields *UnknownFields, c randfill.Continue) {
			if c.Bool() {
				*fields = UnknownFields{"x" + c.String(0): {Raw: fmt.Appendf(nil, `{"n":%d}`, c.Int63())}}
			}
		},
		func(*metav1.ManagedFieldsEntry, randfill.Continue) {},
		func(t *metav1.Time, c randfill.Continue) { *t = metav1.Unix(1+c.Int63n(1<<32), 0) },
	)
	for _, empty := range []runtime.Object{&TenantList{}, &TenantOwnerList{}, &CapsuleConfigurationList{}, &TenantResourceList{}, &GlobalTenantResourceList{}, &managed.ProcessedItemList{}} {
		for range 200 {
			original := empty.DeepCopyObject()
			filler.Fill(original)
			data, err := json.Marshal(original)
			if err != nil {
				t.Fatal(err)
			}
			decoded := empty.DeepCopyObject()
			if err := utiljson.Unmarshal(data, decoded); err != nil {
				t.Fatal(err)
			}
			for _, got := range []runtime.Object{decoded, original.DeepCopyObject(), viaUnstructured(t, original, empty)} {
				if !equality.Semantic.DeepEqual(original, got) {
					t.Fatalf("%T changed:\n%s", original, cmp.Diff(original, got))
				}
			}
		}
	}
}

func viaUnstructured(t *testing.T, original, empty runtime.Object) runtime.Object {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(original)
	if err != nil {
		t.Fatal(err)
	}
	out := empty.DeepCopyObject()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, out); err != nil {
		t.Fatal(err)
	}
	return out
}

func TestUnknownFieldNeverShadowsADeclaredOne(t *testing.T) {
	var spec TenantSpec
	if err := json.Unmarshal([]byte(`{"Cordoned": true, "gone": null}`), &spec); err != nil {
		t.Fatal(err)
	}
	spec.Unknown["owners"] = runtime.RawExtension{Raw: []byte(`[{"kind":"User","name":"sam"}]`)}
	got, err := json.Marshal(spec)
	if want := `{"Cordoned":true,"cordoned":false,"preventDeletion":false}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
