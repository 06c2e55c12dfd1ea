package params

import (
	"strings"
	"testing"
)

func TestOverlongPartsOfASchemaAreRefused(t *testing.T) {
	rule := func(n int) string { return `{"rule":"true` + strings.Repeat(" ", n-len("true")) + `"}` }
	rules := func(list string) string { return `{"x-kubernetes-validations":[` + list + `]}` }
	for want, schema := range map[string]string{
		"4096":  `{"pattern":"` + strings.Repeat("a", 4097) + `"}`,
		"8192":  rules(rule(8193)),
		"65536": rules(join(9, func(int) string { return rule(8000) })),
		"128":   `{"minimum":1` + strings.Repeat("0", 128) + `}`,
	} {
		t.Run(want, func(t *testing.T) {
			_, errs := Compile([]byte(schema), schemaPath)
			wantText(t, errs, want)
		})
	}
}
