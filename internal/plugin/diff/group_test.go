package diff

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestOutcomesAreGroupedUpToTheirOwnNamespace(t *testing.T) {
	var targets []capsule.PreviewTarget
	for _, namespace := range []string{"data", "web", "api"} {
		targets = append(targets,
			capsule.PreviewTarget{Action: capsule.PreviewCreate, Kind: "ConfigMap", Namespace: namespace, Name: "equal", Diff: "+data: x"},
			capsule.PreviewTarget{Action: capsule.PreviewCreate, Kind: "ConfigMap", Namespace: namespace, Name: namespace + "-own", Diff: "+of: " + namespace},
			capsule.PreviewTarget{Action: capsule.PreviewDelete, Kind: "ConfigMap", Namespace: namespace, Name: "old"},
		)
	}
	targets = append(targets, capsule.PreviewTarget{Action: capsule.PreviewCreate, Kind: "ConfigMap", Namespace: "odd", Name: "equal", Diff: "+data: odd"})
	var got []string
	for _, g := range grouped(targets) {
		got = append(got, fmt.Sprintf("%s %s %q %d", g.Action, g.Name, g.Diff, g.namespaces.Len()))
	}
	want := []string{`Delete old "" 3`, `Create <namespace>-own "+of: <namespace>" 3`, `Create equal "+data: x" 3`, `Create equal "+data: odd" 1`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
