package permits

import (
	"strings"
	"testing"
)

func TestParamsAreTypedByTheSchema(t *testing.T) {
	root := compile(t, `{$defs: {int: {type: integer}}, patternProperties: {"^is-": {type: boolean}}, properties: {
  s: {type: string}, i: {$ref: "#/$defs/int"}, e: {enum: [1, two]}, l: {type: array, items: {type: number}},
  a.b: {type: boolean}, o: {additionalProperties: {type: integer}}}, if: {required: [s]}, then: {properties: {c: {type: integer}}}}`).Root()
	for _, test := range []struct{ file, args, want string }{
		{"", "s=007 i=9007199254740993 e=1 c=2 is-x=true free=true", `{"c":2,"e":1,"free":"true","i":9007199254740993,"is-x":true,"s":"007"}`},
		{"", "s=a=b,c a.b=false o.x=1 free:=[1]", `{"a.b":false,"free":[1],"o":{"x":1},"s":"a=b,c"}`},
		{"l: [7]\no: {k: 1}", "l=1 l=2.5 o.x=2", `{"l":[1,2.5],"o":{"k":1,"x":2}}`},
		{"\xef\xbb\xbf---\r\ni: 1\r\n---\r\n", "", `{"i":1}`},
		{"\xff\xfei\x00:\x00 \x001\x00", "", `{"i":1}`},
		{"", "i=1.5", "--param i: must be of type integer"},
		{"", "s=a s=b", "given twice"},
		{"", "s", "must be NAME=VALUE"},
		{"", "s=a s.x=b", "s is not an object"},
		{"", "i:={", "not valid JSON"},
		{"i: 1\n---\ni: 2", "", "more than one document"},
		{`{"i": 1, "i": 2}`, "", "Duplicate"},
		{"- 1", "", "must hold an object"},
		{strings.Repeat("#", maxFileBytes+1), "", "larger than"},
	} {
		var file string
		if test.file != "" {
			file = "-"
		}
		values, err := givenParams(root, file, strings.NewReader(test.file), strings.Fields(test.args))
		got := valueText(values)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%.40q %s: got %s, want %s", test.file, test.args, got, test.want)
		}
	}
}

func TestDurationsTakeDaysAndWeeks(t *testing.T) {
	for text, want := range map[string]string{"90m": "90m", "0s": "0s", "1w1d": "192h", "1d30m": "24h30m0s", "-1h": "", "soon": ""} {
		var d durationFlag
		if err := d.Set(text); string(d) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", text, d, err, want)
		}
	}
}
