package render

import "testing"

func TestOverlongFunctionInputIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{{ regexMatch (repeat 16385 "a") "" }}`: "would take too long",
		`{{ semver (repeat 4097 "1") }}`:         "would take too long",
		`{{ fromToml (repeat 65537 " ") }}`:      "64 KiB",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := renderSample(t, text, MissingZero)
			wantError(t, err, want)
		})
	}
}
