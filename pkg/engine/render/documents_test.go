package render

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

const (
	header     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	headerJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
	secret     = "hunter2"
)

func configMap() object {
	return object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": "a"}}
}

var twoConfigMaps = map[string]string{
	"clean":           header + "---\n" + header,
	"CRLF":            strings.ReplaceAll(header+"---\n"+header, "\n", "\r\n"),
	"byte-order mark": "\uFEFF" + header + "\uFEFF---\n\uFEFF" + header,
	"spare markers":   "---\n---\n" + header + "--- # next\n" + header + "...\n---",
	"comments":        "# one\n---\n" + header + "---\n# two\n---\n" + header,
	"directive":       "%YAML 1.1\n---\n" + header + "---\n" + header,
	"JSON in a row":   headerJSON + headerJSON,
	"JSON with tabs":  "\uFEFF\t" + headerJSON + "\r\n\t" + headerJSON,
	"JSON and YAML":   headerJSON + "\n---\n" + header,
	"flow YAML":       "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n---\n" + header,
	"List":            "kind: List\nitems:\n- " + headerJSON + "\n- {kind: List, items: [" + headerJSON + "]}\n---\nkind: List",
	"typed list":      "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}, {metadata: {name: a}}]}",
	"anchors":         "kind: List\nitems:\n- &a " + headerJSON + "\n- {kind: ConfigMap, <<: [{kind: Other}, *a]}",
}

func TestDocumentsAsPeopleWriteThem(t *testing.T) {
	for name, text := range twoConfigMaps {
		t.Run(name, func(t *testing.T) {
			got, err := Documents([]byte(text))
			if diff := cmp.Diff([]object{configMap(), configMap()}, got); err != nil || diff != "" {
				t.Error(err, diff)
			}
		})
	}
}

func TestScalarsAreTypedAsKubectlDoes(t *testing.T) {
	for _, scalar := range []string{
		"yes", "Off", "n", "'yes'", "true", "~", "", "0644", "0o17", "0x1F", "089", "1_000", "1e3", "1.0", "1.5", "-0", "1:30",
		"9007199254740993", "9223372036854775807", "18446744073709551615", "2030-01-02", "2030-01-02T03:04:05Z",
		"zürich ☃", `"\u00fc"`, "!!str 5", "!!binary aGk=", "|\n  a\n  ---\n", "{1: a, on: b, 1.5: c}", "{a: 1, a: 2}", "[]", "{}",
	} {
		text := []byte(header + "value: " + scalar)
		var want object
		asJSON, err := yaml.YAMLToJSON(text)
		if err != nil || json.Unmarshal(asJSON, &want) != nil {
			t.Fatalf("%q: %v", scalar, err)
		}
		got, err := Documents(text)
		if diff := cmp.Diff([]object{want}, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", scalar, err, diff)
		}
	}
}

func TestJSONEscapesThatYAMLLacks(t *testing.T) {
	got, err := Documents([]byte(`{"apiVersion":"a\/v1","kind":"AllowList","items":[],"metadata":{"name":"\ud83d\ude00"}}`))
	want := []object{{"apiVersion": "a/v1", "kind": "AllowList", "items": []any{}, "metadata": object{"name": "😀"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestDocumentsRefuses(t *testing.T) {
	bomb := header + "a0: &a0 [x, x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, tc := range map[string]struct{ text, want string }{
		"bad syntax":          {header + "---\n" + header + "a: " + secret + ": b", "8:1: not valid YAML"},
		"unknown alias":       {header + "a: *" + secret, "has no anchor"},
		"wrong tag":           {header + "a: !!int " + secret, "4:4: a value does not fit"},
		"map as key":          {header + "{" + secret + ": 1}: b", "a key must be"},
		"bad merge":           {header + "<<: " + secret, "merge key"},
		"infinity":            {header + "a: .inf", "finite"},
		"bare scalar":         {secret, "1:1: not an object"},
		"no apiVersion":       {"kind: " + secret, "apiVersion"},
		"no kind":             {headerJSON + "\n  {\"apiVersion\": \"v1\"}", "2:3: the object needs a string at kind"},
		"no name":             {"{apiVersion: v1, kind: A, metadata: {name: 5}}", "metadata.name"},
		"bad item":            {"{kind: List, items: [" + secret + "]}", "items[0]: not an object"},
		"alias bomb":          {bomb, "aliases expand"},
		"alias to itself":     {header + "a: &a [*a]", "holds itself"},
		"too large":           {strings.Repeat(" ", 4<<20+1), "larger than 4 MiB"},
		"JSON with a stray }": {headerJSON + "}", "not valid YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Documents([]byte(tc.text))
			wantError(t, err, tc.want)
		})
	}
}

var position = regexp.MustCompile(`^(?:template:|output:)?\d+:\d+: `)

// wantError also requires a position, and that the secret is not shown.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || !position.MatchString(err.Error()) || strings.Contains(err.Error(), secret) {
		t.Errorf("got error %v, want a position, %q and no secret", err, want)
	}
}

func FuzzDocuments(f *testing.F) {
	for _, text := range twoConfigMaps {
		f.Add(text)
	}
	f.Add(header + "a: [*" + secret + ", !!int " + secret)
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := Documents([]byte(text))
		if err != nil {
			wantError(t, err, "")
		}
		for _, found := range objects {
			encoded, err := json.Marshal(found)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Documents(encoded); err != nil || len(again) != 1 {
				t.Errorf("%s reads back as %v, %v", encoded, again, err)
			}
		}
	})
}
