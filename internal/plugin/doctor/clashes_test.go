package doctor

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

func TestClashIsTheOnlyFaultAndNamesItsRemedy(t *testing.T) {
	all := []marks.Family{marks.Replications, marks.Tenants, marks.Permits}
	for name, c := range map[string]struct {
		on       api
		clash    names.Clash
		faults   []string
		families []marks.Family
	}{
		"permits are displaced":      {permits, names.Clash{}, []string{permits.name()}, all},
		"replications are displaced": {replications, names.Clash{}, []string{replications.name()}, all},
		"reviews are displaced":      {reviews, names.Clash{}, []string{reviews.name()}, all},
		"windows hide a definition":  {windows, names.Clash{Served: true}, []string{windows.name()}, all},
		"our own name is taken": {
			records, names.Clash{Serves: "replications"},
			[]string{"v1.tenure.dev (replications)", "v1.tenure.dev"}, []marks.Family{marks.Replications, marks.Permits},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.clash.Other, c.clash.Remedy = "the widgets", "make room"
			e := examWithClash(t, c.on, c.clash)
			e.readNames(t.Context())
			for _, a := range allAPIs {
				e.checkAPI(t.Context(), a, nil)
			}
			var faults []string
			for _, f := range e.Findings {
				if f.Status == fault && strings.Contains(f.Message, c.clash.Other) && strings.Contains(f.Fix, c.clash.Remedy) {
					faults = append(faults, f.Subject)
				} else if f.Status != ok {
					t.Errorf("unexpected finding: %+v", f)
				}
			}
			if diff := cmp.Diff(c.faults, faults) + cmp.Diff(c.families, e.protectionConfig().Families); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// examWithClash has the APIServices that a server registers during one clash.
func examWithClash(t *testing.T, on api, clash names.Clash) *exam {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := apiregistrationv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var services []runtime.Object
	for _, a := range allAPIs {
		service := &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: a.name()}}
		if a != on || clash.Served {
			service.Annotations = map[string]string{names.ClashAnnotation: names.Clashes{on.String(): clash}.String()}
			service.Spec.Service = &apiregistrationv1.ServiceReference{Namespace: "tenure-system", Name: "tenure"}
		}
		services = append(services, service)
	}
	return &exam{Cluster: &cli.Cluster{Dynamic: dynamicfake.NewSimpleDynamicClient(scheme, services...)}, uses: map[api]use{}}
}
