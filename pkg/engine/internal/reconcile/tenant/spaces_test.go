package tenant

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func TestSpacesChangeOnlyWithTheirNamespaces(t *testing.T) {
	f := newFixture(t)
	f.giveLabels(map[string]string{"level": "restricted"})
	expect(t, "Ready before a sync", f.syncTenant().Spaces[0].Conditions[0].Status, metav1.ConditionUnknown)
	f.settleWeb(1)
	spaces := f.syncTenant().Spaces
	expect(t, "Ready", spaces[0].Conditions[0].Status, metav1.ConditionTrue)
	expect(t, "metadata", spaces[0].Metadata, &capsule.AdditionalMetadata{Labels: map[string]string{"level": "restricted"}})

	f.clock.Step(time.Hour)
	f.members.tried.Clear()
	f.own.ClearActions()
	expect(t, "spaces after a restart", f.syncTenant().Spaces, spaces)
	expect(t, "writes", len(f.own.Actions()), 0)

	f.members.record("web", "oil", errRefused)
	ready := f.syncTenant().Spaces[0].Conditions[0]
	expect(t, "failure", ready.Message, errRefused.Error())
	expect(t, "time of the failure", ready.LastTransitionTime.Time, f.clock.Now())
}

func TestSpacesOfALargeTenantAreBounded(t *testing.T) {
	f := newFixture(t)
	for i := range 5000 {
		name := fmt.Sprintf("%063d", i)
		must(t, f.Directory.NamespaceInformer.GetStore().Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{capsule.TenantLabel: "oil"},
			Annotations: map[string]string{tenantspec.AnnotationMarks.Kept: "note", "note": strings.Repeat("x", 10000)},
		}}))
	}
	f.members.record("web", "oil", errRefused)
	status := f.syncTenant()
	expect(t, "entries", len(status.Spaces), maxSpaces)
	expect(t, "last entry", status.Spaces[maxSpaces-1].Name, "web")
	encoded, err := json.Marshal(status)
	if must(t, err); len(encoded) > 768<<10 {
		t.Errorf("the status has %d bytes", len(encoded))
	}
}
