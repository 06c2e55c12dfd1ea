package tenant

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// setPolicies gives "oil" one NetworkPolicy for each letter.
func (f *fixture) setPolicies(letters string) {
	specs := &capsule.ObjectSpecs{}
	for _, letter := range letters {
		specs.Items = append(specs.Items, runtime.RawExtension{Raw: []byte(`{"podSelector":{"matchLabels":{"app":"` + string(letter) + `"}}}`)})
	}
	f.editTenant(func(tenant *capsule.Tenant) { tenant.Spec.NetworkPolicies = specs })
}

var policyNoise = regexp.MustCompile(`NetworkPolicy web/capsule-oil-|-[0-9a-f]{8}$`)

// policyWrites syncs the objects of "web", and returns the writes in order, such as "apply 0".
func (f *fixture) policyWrites() (writes []string) {
	must(f.t, f.syncObjects(f.t.Context(), "web"))
	for _, action := range f.applier.Take() {
		if strings.Contains(action, "NetworkPolicy") {
			writes = append(writes, policyNoise.ReplaceAllString(action, ""))
		}
	}
	return writes
}

func TestPoliciesFollowTheTenantWithoutAGap(t *testing.T) {
	to := func(letters string) func(*fixture) { return func(f *fixture) { f.setPolicies(letters) } }
	cases := map[string]struct {
		change          func(*fixture)
		applies, prunes []string
	}{
		"no change":                       {to("abc"), nil, nil},
		"an edit is one write":            {to("axc"), []string{"apply 1"}, nil},
		"a removal prunes last":           {to("ac"), []string{"apply 1"}, []string{"prune 2"}},
		"a swap is bridged":               {to("bac"), []string{"apply 0-moving", "apply 1-moving", "apply 0", "apply 1"}, []string{"prune 0-moving", "prune 1-moving"}},
		"a failed bridge changes nothing": {func(f *fixture) { f.setPolicies("bc"); f.refuse("apply") }, nil, nil},
		"a failed write prunes nothing":   {func(f *fixture) { f.setPolicies("ac"); f.refuse("apply") }, nil, nil},
		"an invalid list prunes nothing":  {to("a!"), nil, nil},
		"warning only changes nothing":    {func(f *fixture) { f.RulesOnlyWarn = true; f.setPolicies("x") }, nil, nil},
		"a deleted Tenant keeps nothing":  {(*fixture).deleteTenant, nil, []string{"prune 0", "prune 1", "prune 2"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.setPolicies("abc")
			expect(t, "first sync", f.policyWrites(), []string{"apply 0", "apply 1", "apply 2"})
			c.change(f)
			writes := f.policyWrites()
			slices.Sort(writes[min(len(c.applies), len(writes)):])
			expect(t, "second sync", writes, append(c.applies, c.prunes...))
		})
	}
}

func TestFailingObjectIsReportedAndHoldsUpNoBinding(t *testing.T) {
	f := newFixture(t)
	f.setPolicies("a")
	f.refuse("apply NetworkPolicy")
	must(t, f.syncWeb())
	f.expectActions("bindings", applyAdmin, "apply RoleBinding web/tenure:oil:view")
	expect(t, "in progress", f.spreading(f.Directory.Tenant("oil"), []string{"web"}), true)
	f.policyWrites()
	setOwners(user("alice", "admin"))(f)
	err := f.syncWeb()
	expect(t, "names the field", strings.Contains(fmt.Sprint(err), "spec.networkPolicies: NetworkPolicy web/capsule-oil-0"), true)
	f.expectActions("revocation", pruneView)
}

func TestStrayObjectsWaitForTheirTenant(t *testing.T) {
	f, live := newFixture(t), &watch.Object{}
	live.Marks[marks.MarkTenant] = "oil"
	f.applier.unclaimed = map[ledger.Target]*watch.Object{{Group: "networking.k8s.io", Kind: "NetworkPolicy", Namespace: "web", Name: "capsule-oil-0"}: live}
	tenant := f.Directory.Tenant("oil")
	f.loseTenant()
	f.recoverHoldings(t.Context())
	must(t, f.syncWeb())
	expect(t, "while it is absent", f.policyWrites(), nil)
	must(t, f.Directory.TenantInformer.GetStore().Add(tenant))
	must(t, f.syncWeb())
	expect(t, "once it is back without the policy", f.policyWrites(), []string{"prune 0"})
}

func TestSharedQuotaIsWrittenOnceARound(t *testing.T) {
	f := newFixture(t)
	f.putNamespace("db", map[string]string{capsule.TenantLabel: "oil"})
	f.editTenant(func(tenant *capsule.Tenant) {
		tenant.Spec.ResourceQuotas = &capsule.ResourceQuotas{Items: []runtime.RawExtension{{Raw: []byte(`{"hard":{"pods":10}}`)}}}
	})
	useInDB := func(pods string) {
		must(t, f.Quotas.GetIndexer().Update(&corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: "db", Name: "capsule-oil-0", Labels: map[string]string{capsule.MemberLabel: "oil", tenantspec.ResourceQuotas.IndexLabel: "0"}},
			Status:     corev1.ResourceQuotaStatus{Used: corev1.ResourceList{"pods": resource.MustParse(pods)}},
		}))
		must(t, f.syncShares(t.Context(), "oil"))
		must(t, f.syncObjects(t.Context(), "web"))
	}
	const write = "apply ResourceQuota web/capsule-oil-0"
	useInDB("1")
	f.expectActions("the first round", write)
	useInDB("2")
	f.expectActions("before the next round is due")
	f.clock.Step(2 * sharePause)
	useInDB("3")
	f.expectActions("the next round", write)
	f.clock.Step(2 * sharePause)
	useInDB("3")
	f.expectActions("a round without a change")
}
