package windowspec

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTargetMatchesKinds(t *testing.T) {
	kinds := []schema.GroupVersionKind{
		{Version: "v1", Kind: "Pod"},
		{Version: "v1", Kind: "Node"},
		{Group: "apps", Version: "v1", Kind: "Deployment"},
		{Group: "apps", Version: "v1", Kind: "DaemonSet"},
		{Group: "apps", Version: "v2", Kind: "DaemonSet"},
		{Group: "vault.example.com", Version: "v1", Kind: "Node"},
	}
	for _, test := range []struct {
		apiVersion, kind    string
		want                string // One mark for each of kinds.
		concrete, mustExist bool
	}{
		{"", "Pod", "x.....", true, true},
		{"v1", "Node", ".x....", true, true},
		{"apps/v1", "DaemonSet", "...xx.", true, true},
		{"vault.example.com/v1", "Node", ".....x", true, true},
		{"apps", "DaemonSet", "...xx.", false, true},
		{"apps/*", "DaemonSet", "...xx.", false, false},
		{"apps", "*", "..xxx.", false, false},
		{"apps/v1", "*Set", "...x..", false, false},
		{"apps/v1", "*set", "......", false, false},
		{"apps/v*", "D*e*t", "..xxx.", false, false},
		{"v*", "*", "x.....", false, false},
		{"*.example.com", "Node", ".....x", false, false},
		{"*/v1", "*", "x.xx.x", false, false},
		{"*", "*", "x.xxxx", false, false},
	} {
		target := compile(t, func(s *spec) { s.Targets[2].APIVersion, s.Targets[2].Kind = test.apiVersion, test.kind }).Targets[2]
		var got strings.Builder
		for _, kind := range kinds {
			got.WriteString(map[bool]string{true: "x", false: "."}[target.Matches(kind)])
		}
		if got.String() != test.want || target.Concrete() != test.concrete || target.MustExist() != test.mustExist || target.IsNode() != (test.want[1] == 'x') {
			t.Errorf("%+v: matches %s, concrete %t, must exist %t, node %t", test, &got, target.Concrete(), target.MustExist(), target.IsNode())
		}
	}
}

func TestNamespaceIsSelectedByAnySelector(t *testing.T) {
	c := compile(t, func(*spec) {})
	for stage, want := range map[string]bool{"dev": true, "test": true, "prod": false} {
		if got := c.Selects(&metav1.ObjectMeta{Name: "a", Labels: map[string]string{"stage": stage}}, "tenure", noon); got != want {
			t.Errorf("stage %s: got %t", stage, got)
		}
	}
}

func TestEmptySelectorSelectsAllButReservedAndExemptNamespaces(t *testing.T) {
	c := compile(t, func(s *spec) { s.NamespaceSelectors = []metav1.LabelSelector{{}} })
	for name, want := range map[string]bool{
		"default": true, "kube-other": true, "kube-system": false, "kube-public": false, "kube-node-lease": false, "tenure": false, "late": false,
	} {
		if got := c.Selects(&metav1.ObjectMeta{Name: name}, "tenure", noon.Add(-time.Second)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	if c.Exempt("late", noon) || !c.Selects(&metav1.ObjectMeta{Name: "late"}, "tenure", noon) {
		t.Error("the exemption holds at its end")
	}
}
