package protection

import (
	"math/bits"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

func matches(t *testing.T, c Config, set labels.Set) (count int) {
	t.Helper()
	for _, binding := range c.Bindings() {
		selector, err := metav1.LabelSelectorAsSelector(binding.Spec.MatchResources.ObjectSelector)
		if err != nil {
			t.Fatal(err)
		}
		if selector.Matches(set) {
			count++
		}
	}
	return count
}

func TestEverySetOfMarksIsBoundAndATargetOnlyOnce(t *testing.T) {
	config := Config{Families: []marks.Family{marks.Replications, marks.Tenants, marks.Permits}}
	for subset := range 1 << len(marks.Labels) {
		set := labels.Set{marks.AppManagedBy: "helm"}
		for i, key := range marks.Labels {
			if subset&(1<<i) != 0 {
				set[key] = string(marks.LegacyReplications)
			}
		}
		want := bits.OnesCount(uint(subset))
		if set.Has(marks.ManagedBy) {
			want = 1
		}
		if got := matches(t, config, set); got != want {
			t.Errorf("%v matches %d bindings, want %d", set, got, want)
		}
	}
}

func TestMarksOfOtherFamiliesAreLeftAlone(t *testing.T) {
	permits := Config{Families: []marks.Family{marks.Permits}}
	capsules := labels.Set{
		marks.CreatedBy: "resources", marks.ManagedBy: "replications", marks.ProtectedBy: "resources",
		marks.ReplicationProtection: "true", marks.LegacyCreatedBy: "a",
	}
	if got := matches(t, permits, capsules); got != 0 {
		t.Errorf("Capsule's marks match %d bindings", got)
	}
	if got := matches(t, permits, labels.Merge(capsules, labels.Set{marks.PermitProtection: "true"})); got != 1 {
		t.Errorf("a permit's mark among them matches %d bindings, want 1", got)
	}
	for _, variable := range permits.Policy().Spec.Variables {
		for _, foreign := range []string{`"resources"`, marks.ReplicationProtection, marks.LegacyCreatedBy} {
			if strings.Contains(variable.Expression, foreign) {
				t.Errorf("variable %s reads %s", variable.Name, foreign)
			}
		}
	}
	if diff := cmp.Diff([]string{"tenure-protection-replications", "tenure-protection-legacy"}, permits.UnusedBindings()); diff != "" {
		t.Errorf("unused bindings (-want +got):\n%s", diff)
	}
	if got := (Config{}).Bindings(); len(got) != 0 {
		t.Errorf("no families need %d bindings", len(got))
	}
}
