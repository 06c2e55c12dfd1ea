package manual

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCodeIsNeitherHeadingNorLink(t *testing.T) {
	got := parse(strings.ReplaceAll(`# A Tenant's ~spec~
See [~this~](a.md#b), ![that](c.svg "title") and ~x[0](y)~.
~~~sh
# no [heading](d.md)
~~~
## Again
## Again
`, "~", "`"))
	want := Page{
		Blocks:  []Block{{Heading: "A Tenant's `spec`", Language: "sh", Text: "# no [heading](d.md)\n"}},
		Anchors: []string{"a-tenants-spec", "again", "again-1"},
		Links:   []string{"a.md#b", "c.svg"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
