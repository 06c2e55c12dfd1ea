package render

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func sampleData() object {
	return object{
		"m": object{"k": "v", "a": object{"b": "deep"}, "x.y": "dotted"}, "null": nil, "literal": "<no value>",
		"big": int64(10000000), "two": int64(2), "secret": secret, "roles": []string{"b", "a"},
		"list": []any{
			object{"metadata": object{"name": "one", "namespace": "east"}},
			object{"metadata": object{"name": "two", "namespace": "east"}},
			object{"metadata": object{"name": "two"}, "scope": "cluster"},
		},
	}
}

func mustParse(t testing.TB, text string, missing MissingKey) *Template {
	t.Helper()
	parsed, err := Parse(text, missing)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func renderSample(t *testing.T, text string, missing MissingKey) (string, error) {
	t.Helper()
	return mustParse(t, text, missing).Text(t.Context(), Input{Data: sampleData()})
}

func wantTexts(t *testing.T, missing MissingKey, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got, err := renderSample(t, text, missing); err != nil || got != want {
			t.Errorf("%s with missingKey %q: got %q, %v, want %q", text, missing, got, err, want)
		}
	}
}

func TestMissingKeys(t *testing.T) {
	for _, text := range []string{"{{ $.gone }}", "{{ $.gone.b.c }}", "{{ .m.gone }}", "{{ $.null.gone }}"} {
		wantTexts(t, "", map[string]string{text: ""})
		wantTexts(t, MissingZero, map[string]string{text: ""})
		wantTexts(t, MissingInvalid, map[string]string{text: "<no value>"})
		_, err := renderSample(t, text, MissingError)
		wantError(t, err, `no entry for key "gone"`)
	}
	for _, missing := range []MissingKey{MissingZero, MissingInvalid} {
		wantTexts(t, missing, map[string]string{
			"{{ $.literal }} <no value>":                    "<no value> <no value>",
			"{{ if $.x.y }}yes{{ else }}no{{ end }}":        "no",
			"{{ range $.x.y }}item{{ end }}":                "",
			`{{ $.x.y | default "d" }} {{ kindOf $.x }}`:    "d invalid",
			`{{ eq $.x "a" }} {{ $.m.k | eq "v" }}`:         "false true",
			`{{ $v := $.x }}{{ with $v }}set{{ end }}unset`: "unset",
		})
	}
	wantTexts(t, MissingError, map[string]string{`{{ index $ "x" | default "a" }}{{ dig "x" "y" "b" $ }}`: "ab"})
}

func TestLanguage(t *testing.T) {
	wantTexts(t, MissingZero, map[string]string{
		"":            "",
		"{{ $.big }}": "10000000",
		`{{ define "a" }}<{{ .k }}>{{ end }}{{ template "a" $.m }}`:                                          "<v>",
		`{{ range 9 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}`: "02",
		`{{ (toDate "2006" "2030").UTC.Format "06" | len }}`:                                                 "2",
		"\uFEFFa\r\n{{ `b\r\n` }}": "a\nb\n",
		`{{ define "r" }}{{ if . }}{{ template "r" (sub . 1) }}{{ end }}{{ end }}{{ template "r" 1000 }}ok`: "ok",
	})
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"a\n{{ if }}":                           "template:2: missing value for if",
		"a\n {{ nope }}":                        `template:2:5: function "nope" not defined`,
		`{{ define "a" }}{{ (nope).x }}{{end}}`: `"nope" not defined`,
		`{{ template "a" nope }}`:               `"nope" not defined`,
		"{{ _step -5000 }}":                     "not defined",
		`{{ env "HOME" }}`:                      "not defined",
		`{{ expandEnv "a" }}`:                   "not defined",
		`{{ expandenv "a" }}`:                   "not defined",
		`{{ getHostByName "a" }}`:               "not defined",
		strings.Repeat(" ", 1<<20+1):            "larger than 1 MiB",
	} {
		if _, err := Parse(text, MissingZero); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Parse("", "default"); err == nil {
		t.Error("an unknown missingKey was accepted")
	}
}

func TestErrorsShowNoData(t *testing.T) {
	for text, want := range map[string]string{
		"\n {{ fail \"no plan\" }}":                    "template:2:5: the template called fail: no plan",
		`{{ fail (printf "bad plan %s" $.secret) }}`:   "bad plan %s",
		`{{ fail $.secret }}`:                          "withheld",
		`{{ mustToDate "2006" $.secret }}`:             "mustToDate failed",
		`{{ mustRegexMatch (print "(" $.secret) "" }}`: "mustRegexMatch failed",
		`{{ range $.secret }}{{ end }}`:                "range cannot iterate",
		`{{ eq $ $ }}`:                                 "eq cannot compare",
		`{{ $.secret.a }}`:                             `cannot read field "a"`,
		`{{ index $.x "a" }}`:                          "index of nil",
		`{{ range 1 }}{{ template "b" }}{{ end }}`:     `template "b" is not defined`,
		`{{ range $a, $b := 1 }}{{ end }}`:             "range cannot iterate",
		header + "a: *{{ $.secret }}":                  "output:",
		header + "a: {{ $.secret }}: b":                "output:4:1: not valid YAML",
	} {
		_, err := mustParse(t, text, MissingZero).Objects(t.Context(), Input{Data: sampleData()})
		wantError(t, err, want)
	}
}

func TestNoOutputIsNoObjects(t *testing.T) {
	got, err := mustParse(t, "# none\n{{ if false }}a{{ end }}", MissingZero).Objects(t.Context(), Input{})
	if err != nil || len(got) != 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRendersLeaveSharedDataAlone(t *testing.T) {
	data := sampleData()
	var wg sync.WaitGroup
	for _, change := range []string{
		`set $.m "k" 1`, `unset $.m.a "b"`, `mustMerge $.m (dict "z" 1)`, `mergeOverwrite (first $.list) (dict "metadata" 1)`, `sortAlpha $.roles`,
	} {
		parsed := mustParse(t, `{{ $.m.k }}{{ $_ := `+change+` }}`, MissingZero)
		for range 4 {
			wg.Go(func() {
				if got, err := parsed.Text(t.Context(), Input{Data: data}); err != nil || got != "v" {
					t.Errorf("%s: got %q, %v", change, got, err)
				}
			})
		}
	}
	wg.Wait()
	if diff := cmp.Diff(sampleData(), data); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	const (
		large  = "larger than 4 MiB"
		slow   = "would take too long"
		cycle  = `{{ $m := dict }}{{ $_ := set $m "m" $m }}`
		shared = `{{ $m := dict }}{{ $c := $m }}{{ range 80 }}{{ $n := dict }}{{ $_ := set $c "a" $n }}{{ $_ = set $c "b" $n }}{{ $c = $n }}{{ end }}`
		mib    = `{{ $s := repeat 1048576 "a" }}`
	)
	for text, want := range map[string]string{
		`{{ range 100000000 }}0123456789abcdef{{ end }}`:                                      "output is " + large,
		`{{ repeat 4194304 "a" }}!`:                                                           "output is " + large,
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`:                       "nested too deeply",
		`{{ define "a" }}{{ range 1 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}`: "nested too deeply",
		`{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`:                        large,
		`{{ $s := "<" }}{{ range 99 }}{{ $s = js $s }}{{ end }}`:                              large,
		`{{ $s := "1" }}{{ range 99 }}{{ $s = now.Format (print $s $s) }}{{ end }}`:           large,
		`{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}`:                    large,
		mib + `{{ range 999 }}{{ $_ := b64enc $s }}{{ end }}`:                                 "128 MiB",
		`{{ repeat 9000000000000 "a" }}`:                                                      large,
		`{{ seq 9000000000000 }}`:                                                             large,
		`{{ until -9000000000000 }}`:                                                          large,
		`{{ untilStep 0 9223372036854775807 9223372036854775806 }}`:                           large,
		`{{ nindent 9000000000000 "" }}`:                                                      large,
		`{{ randAlpha 9000000000000 }}`:                                                       large,
		`{{ randBytes 9000000000000 }}`:                                                       large,
		`{{ cidrRangeList "10.0.0.0/8" }}`:                                                    large,
		`{{ cidrRangeList "::/0" }}`:                                                          large,
		`{{ printf "%999999d" (until 99999) }}`:                                               large,
		`{{ printf "%*d" 999999 (until 99999) }}`:                                             large,
		mib + `{{ printf (repeat 99999 "%[1]s") $s }}`:                                        large,
		mib + `{{ replace "" $s $s }}`:                                                        large,
		mib + `{{ join $s (until 99999) }}`:                                                   large,
		mib + `{{ wrapWith 1 $s $s }}`:                                                        large,
		mib + `{{ split "" $s }}`:                                                             large,
		mib + `{{ regexReplaceAll "a" (trunc 999 $s) $s }}`:                                   large,
		mib + `{{ regexMatch "(a?){1000}b" $s }}`:                                             slow,
		mib + `{{ regexFindAll "a*b|a|c{999}" $s -1 }}`:                                       slow,
		mib + `{{ genCAWithKey "a" 1 $s }}`:                                                   slow,
		`{{ fromToml (repeat 9999 "a.") }}`:                                                   "2048 dots",
		`{{ (cidrSize "::/0").Lsh }}`:                                                         "cannot read field",
		cycle + `{{ $m }}`:                                                                    "holds itself",
		cycle + `{{ toYaml $m }}`:                                                             "holds itself",
		cycle + `{{ eq $m $m }}`:                                                              "holds itself",
		cycle + `{{ merge $m $m }}`:                                                           "holds itself",
		cycle + `{{ deepCopy $m }}`:                                                           "holds itself",
		shared + `{{ toJson $m }}`:                                                            large,
		shared + `{{ $m | ne 1 }}`:                                                            large,
	} {
		t.Run(text, func(t *testing.T) {
			_, err := renderSample(t, text, MissingZero)
			wantError(t, err, want)
		})
	}
}

func TestLargeWorkWithinLimits(t *testing.T) {
	wantTexts(t, MissingZero, map[string]string{
		`{{ repeat 4194304 "a" | len }}`:                                                 "4194304",
		`{{ regexReplaceAll "b*" (repeat 50000 "ab") "" | len }}`:                        "50000",
		`{{ $l := list }}{{ range 2000 }}{{ $l = append $l . }}{{ end }}{{ len $l }}`:    "2000",
		`{{ $c := dict }}{{ $a := dict "k" $c }}{{ $_ := merge $a (dict "k" $a) $a }}ok`: "ok",
	})
}

func TestEndlessRendersTimeOut(t *testing.T) {
	for _, text := range []string{
		`{{ range 9000000000000 }}{{ end }}`,
		`{{ define "a" }}{{ if . }}{{ template "a" (slice . 1) }}{{ template "a" (slice . 1) }}{{ end }}{{ end }}{{ range 9000000000 }}{{ template "a" (until 9) }}{{ end }}`,
		`{{ range 9000000000000 }}{{ $_ := bcrypt "a" }}{{ end }}`,
	} {
		parsed := mustParse(t, text, MissingZero)
		if parsed.timeout != 10*time.Second {
			t.Fatalf("the limit is %v", parsed.timeout)
		}
		parsed.timeout = 20 * time.Millisecond
		_, err := parsed.Text(t.Context(), Input{})
		wantError(t, err, "longer than 10 seconds")
	}
}

func TestRenderEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := mustParse(t, "a", MissingZero).Text(ctx, Input{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkObjects(b *testing.B) {
	parsed := mustParse(b, `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.m.k }}-profile
data:
  plan: {{ $.plan | default "basic" | upper }}
  owner: {{ $.u.v | quote }}
`, MissingZero)
	for name, owner := range map[string]string{"plain": "team-a", "guarded": "Team A, night shift"} {
		b.Run(name, func(b *testing.B) {
			in := untrusted(owner)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parsed.Objects(b.Context(), in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
