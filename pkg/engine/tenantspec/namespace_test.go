package tenantspec

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func TestNamespaceLabelsSettleInOneStep(t *testing.T) {
	for _, c := range []struct {
		name, list, own, want string
		invalid               bool
	}{
		{name: "tags", list: `{labels: {"{{namespace}}": "{{ tenant.name }}"}}`, want: "cordoned=oil"},
		{name: "first entry wins", list: `{labels: {a: one}}, {labels: {a: two, b: two}}`, own: "a=own", want: "a=one,b=two"},
		{name: "selected by an own label", list: `{namespaceSelector: {matchLabels: {env: dev}}, labels: {a: one}}`, own: "env=dev", want: "a=one,env=dev"},
		{name: "not selected", list: `{namespaceSelector: {matchLabels: {env: dev}}, labels: {a: one}}`, own: "a=own", want: "a=own"},
		{name: "selected by name", list: `{namespaceSelector: {matchLabels: {projectcapsule.dev/name: cordoned}}, labels: {a: one}}`, want: "a=one"},
		{name: "selected by the lack of what it sets", list: `{namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}, labels: {a: one}}`, want: "a=one"},
		{name: "selected by an earlier entry", list: `{labels: {a: one}}, {namespaceSelector: {matchLabels: {a: one}}, labels: {b: two}}`, want: "a=one,b=two"},
		{name: "not selected by a later entry", list: `{namespaceSelector: {matchLabels: {a: one}}, labels: {b: two}}, {labels: {a: one}}`, want: "a=one"},
		{name: "tag makes a reserved key", list: `{labels: {"projectcapsule.dev/{{namespace}}": "true", a: one}}`, want: "a=one", invalid: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			tenant := &capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "oil"}}
			if err := yaml.Unmarshal([]byte("["+c.list+"]"), &tenant.Spec.NamespaceOptions.AdditionalMetadataList); err != nil {
				t.Fatal(err)
			}
			own, err := labels.ConvertSelectorToLabelsMap(c.own)
			if err != nil {
				t.Fatal(err)
			}
			first, err := NamespaceMetadata(tenant, &metav1.ObjectMeta{Name: "cordoned", Labels: own}, false)
			if got := labels.Set(first.Labels).String(); got != c.want || (err != nil) != c.invalid {
				t.Errorf("got %q and the error %v, want %q", got, err, c.want)
			}
			second, _ := NamespaceMetadata(tenant, &metav1.ObjectMeta{Name: "cordoned", Labels: first.Labels, Annotations: first.Annotations}, false)
			if diff := cmp.Diff(first, second); diff != "" {
				t.Errorf("a second step changed (-first +second):\n%s", diff)
			}
		})
	}
}
