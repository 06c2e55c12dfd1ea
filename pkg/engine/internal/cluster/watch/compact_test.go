package watch

import (
	"reflect"
	"testing"
	"time"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

func TestCacheLosesNothingOfASummary(t *testing.T) {
	target := kinds.Target{Kind: "ConfigMap", Namespace: "web", Name: "note"}
	for _, mark := range []string{target.Mark(), "copied from elsewhere", ""} {
		object := &Object{
			UID: "uid", ResourceVersion: "7", Generation: 2, Created: time.Unix(100, 0), Deleting: true, OwnedByParent: true,
			Marks: marks.Set{marks.MarkManagedBy: "replications", marks.MarkTarget: mark}, Managers: []Manager{{Name: "m", Fields: "f"}},
		}
		for field, value := range reflect.ValueOf(*object).Fields() {
			if value.IsZero() {
				t.Errorf("the test does not set %s", field.Name)
			}
		}
		if got := newCompact(target, object).expand(target); !reflect.DeepEqual(got, object) {
			t.Errorf("got %+v, want %+v", got, object)
		}
	}
}
