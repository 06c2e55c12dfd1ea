package replica

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func TestExpandNeverWidensAQuery(t *testing.T) {
	expand := strings.NewReplacer("EMPTY", "", "TEAM", "blue").Replace
	matching := func(labels map[string]string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: labels}
	}
	for name, tc := range map[string]struct {
		reference managed.Reference
		want      Query
		wantErr   string
	}{
		"a get ignores its selector": {
			reference: managed.Reference{Namespace: "TEAM", Name: "of-TEAM", Selector: matching(map[string]string{"a": "b"})},
			want:      Query{Namespace: "blue", Name: "of-blue"},
		},
		"keys that become one both count": {
			reference: managed.Reference{Selector: matching(map[string]string{"TEAM": "a", "blue": "b"})},
			want:      Query{Selector: "blue in (a),blue in (b)"},
		},
		"empty name":          {reference: managed.Reference{Name: "EMPTY"}, wantErr: "expands to nothing"},
		"empty namespace":     {reference: managed.Reference{Namespace: "EMPTY"}, wantErr: "expands to nothing"},
		"path in a name":      {reference: managed.Reference{Name: "../a"}, wantErr: "not a valid name"},
		"path in a namespace": {reference: managed.Reference{Namespace: "a/b"}, wantErr: "not a valid namespace"},
		"empty selector key":  {reference: managed.Reference{Selector: matching(map[string]string{"EMPTY": "a"})}, wantErr: "selector"},
		"syntax in a value":   {reference: managed.Reference{Selector: matching(map[string]string{"a": "b,c"})}, wantErr: "selector"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Expand(tc.reference, expand)
			if tc.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), tc.wantErr) {
					t.Errorf("got error %v, want %q", err, tc.wantErr)
				}
			} else if err != nil || got != tc.want {
				t.Errorf("got %#v, %v, want %#v", got, err, tc.want)
			}
		})
	}
}

func TestExcludingAddsToTheSelector(t *testing.T) {
	if got, want := (Query{}).excluding("a", "x", "y").excluding("b").Selector, "a notin (x,y),!b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
