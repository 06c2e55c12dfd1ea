package load

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/kinds"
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
	if got, want := (Query{}).Excluding("a", "x", "y").Excluding("b").Selector, "a notin (x,y),!b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestResultKnowsWhenItIsStale(t *testing.T) {
	found, other := types.NamespacedName{Namespace: "a", Name: "found"}, types.NamespacedName{Namespace: "a", Name: "other"}
	result := &Result{
		Query:    Query{Resource: kinds.Resource{Namespaced: true}, Selector: "pick"},
		versions: map[types.NamespacedName]string{found: "1"},
	}
	live := func(version, label string) metav1.Object {
		return &metav1.ObjectMeta{ResourceVersion: version, Labels: map[string]string{label: ""}}
	}
	for name, tc := range map[string]struct {
		name    types.NamespacedName
		live    metav1.Object
		current bool
	}{
		"unchanged":          {found, live("1", "pick"), true},
		"edited":             {found, live("2", "pick"), false},
		"deleted":            {found, nil, false},
		"no longer selected": {found, live("2", "skip"), false},
		"still absent":       {other, nil, true},
		"appeared":           {other, live("2", "pick"), false},
		"never selected":     {other, live("2", "skip"), true},
	} {
		if got := result.Current(tc.name, tc.live); got != tc.current {
			t.Errorf("%s: got %t, want %t", name, got, tc.current)
		}
	}
}

func TestNothingIsReadAsTheServer(t *testing.T) {
	if _, err := (Loader{}).Read(t.Context(), Query{Identity: identity.Server}); err == nil {
		t.Error("the read was allowed")
	}
}
