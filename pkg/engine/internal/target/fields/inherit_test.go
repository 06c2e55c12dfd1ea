package fields

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyTheContentOfALegacyCopyIsInherited(t *testing.T) {
	entry := func(manager string, operation metav1.ManagedFieldsOperationType, owned string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, FieldsV1: metav1.NewFieldsV1(owned)}
	}
	var got []string
	for _, e := range InheritLegacy([]metav1.ManagedFieldsEntry{
		entry("manager", "Update", `{"f:data":{"f:a":{}},"f:metadata":{"f:finalizers":{".":{},"v:\"x\"":{}},"f:labels":{"f:capsule.clastix.io/tenant":{}}}}`),
		entry("manager", "Update", `{"f:data":{"f:operator":{}}}`),
		entry("ours", "Apply", `{"f:data":{"f:b":{}}}`),
	}, "ours") {
		got = append(got, e.Manager+" "+string(e.Operation)+" "+string(e.FieldsV1.GetRawBytes()))
	}
	want := []string{`manager Update {"f:data":{"f:operator":{}}}`, `ours Apply {"f:data":{"f:a":{},"f:b":{}}}`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
