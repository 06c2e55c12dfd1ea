package render

import (
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-k8s/tenure/pkg/engine/render/internal/guard"
)

const extraDocument = "x\n---\n" + header + "z: z"

// untrusted offers text as $.u.v, and in other forms beside it.
func untrusted(text string) Input {
	data := sampleData()
	data["snippet"] = "{a: b}"
	data["u"] = object{
		"v": strings.Clone(text), "encoded": base64.StdEncoding.EncodeToString([]byte(text)),
		"keyed": map[string]string{strings.Clone(text): "x"}, "list": []any{strings.Clone(text)},
	}
	return Input{Data: data, Untrusted: [][]string{{"u"}, {"absent", "path"}}}
}

func TestUntrustedTextCannotLeaveItsScalar(t *testing.T) {
	for _, tc := range []struct{ body, text string }{
		{"a: {{ .u.v }}", extraDocument},
		{"a: {{ .u.v }}", "x\n---"},
		{"a: {{ .u.v }}", "x\nb: c"},
		{"a: {{ .u.v }}", "x\rb: c"},
		{"a: {{ .u.v }}", "x\u2028b: c"},
		{"a: {{ .u.v }}", "x #" + secret},
		{"a: {{ .u.v }} # mine", "x #y"},
		{"a: {{ .u.v }}", "#x"},
		{"a: {{ .u.v }}", "[x]"},
		{"a: {{ .u.v }}", "{}"},
		{"a: {{ .u.v }}", "!!str x"},
		{"a: {{ .u.v }}", "&x y"},
		{"b: &b c\na: {{ .u.v }}", "*b"},
		{"a: {{ .u.v }}\nb: c\nd: {{ .u.v }}", `"`},
		{"a:\n- {{ .u.v }}", "x\n- y"},
		{"a:\n- {{ .u.v }}", "x: y"},
		{"a:\n- {{ .u.v }}\n- b", "#x"},
		{"a: [{{ .u.v }}]", "x, y"},
		{"{{ .u.v }}: {b: c}", "<<"},
		{"# {{ .u.v }}", "x\nb: c"},
		{"a: |\n  x {{ .u.v }}: y", "\nb"},
		{`a: "{{ .u.v }}"`, "x\"\nb: \"c"},
		{`a: "{{ .u.v }}n"`, `\`},
		{"a: '{{ .u.v }}'", "x'\nb: 'c"},
		{"a: {{ squote .u.v }}", "x'\nb: 'c"},
		{"a: ['{{ toJson .u.v }}']", "x', 'y"},
		{"a: ['{{ quote .u.v }}']", "x', 'y"},
		{"a: [{{ toYaml .u.v }}]", "x, y"},
		{"a: {{ .u.list }}", "x"},
		{"a: {{ .u.v | upper | trim | default 1 }}", "x\nb: c"},
		{`{{ printf "a: %s" .u.v }}`, extraDocument},
		{`a: {{ printf .u.v }}`, extraDocument},
		{`a: {{ print .u.v | trunc 999 }}`, extraDocument},
		{"a: {{ b64dec .u.encoded }}", "x\nb: c"},
		{`a: {{ .u.v | replace "_" "\n" | replace "." ": " }}`, "x_b.c"},
		{"a: {{ now.Format .u.v }}", "x\nb: c"},
		{`a: {{ .u.v | toJson | fromJson }}`, extraDocument},
		{`a: {{ join "," .u.list }}`, extraDocument},
		{`a: {{ splitList "," .u.v | first }}`, extraDocument},
		{`{{ $d := dict }}{{ $_ := merge $d (deepCopy .u) }}a: {{ get $d "v" }}`, extraDocument},
		{`{{ range $k, $_ := .u.keyed }}a: {{ $k }}{{ end }}`, extraDocument},
		{`{{ define "t" }}a: {{ index . "v" }}{{ end }}{{ $u := .u }}{{ template "t" $u }}`, extraDocument},
	} {
		t.Run(tc.body, func(t *testing.T) {
			got, err := mustParse(t, header+tc.body+"\n", MissingZero).Objects(t.Context(), untrusted(tc.text))
			if !errors.Is(err, guard.ErrEscaped) {
				t.Fatalf("%q gave %v, %v", tc.text, got, err)
			}
			wantError(t, err, "output:")
		})
	}
}

func TestUntrustedTextInsideItsScalarPasses(t *testing.T) {
	for _, tc := range []struct {
		body, text string
		want       any
	}{
		{"a: {{ .u.v }}", "team/a@b.example:80", "team/a@b.example:80"},
		{"a: {{ .u.v }} # mine", "Zoë's team, EU", "Zoë's team, EU"},
		{"a: {{ .u.v }}", "", nil},
		{"a: {{ .u.v }}", "-1", int64(-1)},
		{"# for {{ .u.v }}\na: b", "x #y", "b"},
		{`a: "<{{ .u.v }}>"`, "x: #y", "<x: #y>"},
		{"a: |{{ .u.v | nindent 2 }}", "x\n---\n# y", "x\n---\n# y\n"},
		{`{{ printf "a: {b: %s}" .u.v }}`, "x", object{"b": "x"}},
		{`{{ printf "a: {b: %q}" .u.v }}`, "x}", object{"b": "x}"}},
		{`a: [{{ join ", " (concat .u.list .u.list) }}]`, "x y", []any{"x y", "x y"}},
		{`a: {{ .u.v | fromJson | toJson }}`, `["x y"]`, []any{"x y"}},
		{"a: |{{ toYaml .u.keyed | trim | nindent 2 }}", "{x}", "'{x}': x\n"},
		{"a: {{ .snippet }}", "{a: b}", object{"a": "b"}},
		{"a: {{ ternary .snippet .u.v true }}", "x y", object{"a": "b"}},
		{"{{ if .u.v }}a: [b]{{ end }}", extraDocument, []any{"b"}},
	} {
		t.Run(tc.body, func(t *testing.T) { wantField(t, tc.body, tc.text, tc.want) })
	}
}

func wantField(t *testing.T, body, text string, want any) {
	t.Helper()
	expected := configMap()
	expected["a"] = want
	got, err := mustParse(t, header+body+"\n", MissingZero).Objects(t.Context(), untrusted(text))
	if diff := cmp.Diff([]object{expected}, got); err != nil || diff != "" {
		t.Errorf("%s with %q: %v %s", body, text, err, diff)
	}
}

func hostileTexts(count int) []string {
	pieces := []string{"x", "b: c", "\n", "\n---\n", "\n- ", " ", "  ", " #", `"`, "'", `\`, "[", "]", "{", "}", ",", "&a", "*a", "!", "|", "é", "<<", "? "}
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, count)
	for i := range texts {
		for range 1 + random.IntN(5) {
			texts[i] += pieces[random.IntN(len(pieces))]
		}
	}
	return texts
}

func TestQuotedAndSerialisedTextAlwaysPasses(t *testing.T) {
	for _, text := range hostileTexts(300) {
		wantField(t, "a: {{ quote .u.v }}", text, text)
		wantField(t, "a: {{ toJson .u.keyed }}", text, object{text: "x"})
		wantField(t, "a: {{ toJson .u.list | quote | fromJson | fromJsonArray | toPrettyJson }}", text, []any{text})
		// Sprout's toYaml does not write every text with white space at its ends correctly.
		if text != strings.TrimSpace(text) {
			continue
		}
		wantField(t, "a: {{ toYaml .u.list | nindent 2 }}", text, []any{text})
		if text != "<<" { // It would be written as a merge key.
			wantField(t, "a: {{ toYaml .u.keyed | nindent 2 }}", text, object{text: "x"})
		}
	}
}

func TestBareTextFailsOrStaysOneScalar(t *testing.T) {
	for _, form := range []string{"{{ .u.v }}", `"{{ .u.v }}"`, "'{{ .u.v }}'", "|\n  {{ .u.v }}"} {
		parsed := mustParse(t, header+"a: "+form+"\nz: last\n", MissingZero)
		for _, text := range hostileTexts(1000) {
			got, err := parsed.Objects(t.Context(), untrusted(text))
			if err != nil {
				continue
			}
			_, isString := got[0]["a"].(string)
			if len(got) != 1 || len(got[0]) != 5 || got[0]["z"] != "last" || !isString && got[0]["a"] != nil {
				t.Errorf("%s with %q gave %v", form, text, got)
			}
		}
	}
}

func TestTextIsNotGuarded(t *testing.T) {
	got, err := mustParse(t, "{{ .u.v }}", MissingZero).Text(t.Context(), untrusted(extraDocument))
	if err != nil || got != extraDocument {
		t.Errorf("got %q, %v", got, err)
	}
}
