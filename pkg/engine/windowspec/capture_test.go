package windowspec

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

type object = map[string]any

func TestCaptureFollowsItsPointer(t *testing.T) {
	source := object{"a/b": int64(1000000), "~1": true, "": "blank", "null": nil, "list": []any{secret, object{"x": 1.5}}}
	read := func(pointer string) (any, error) {
		return compile(t, pointAt(pointer)).Actions[0].Captures[0].Read(source)
	}
	for pointer, want := range (object{"/a~1b": int64(1000000), "/~01": true, "/": "blank", "/null": nil, "/list/1/x": 1.5, "/list": source["list"]}) {
		if got, err := read(pointer); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %#v, %v", pointer, got, err)
		}
	}
	for _, pointer := range []string{"/a/b", "/null/x", "/list/2", "/list/-", "/list/-1", "/list/01", "/list/+1", "/list/0/x", "/spec/replicas"} {
		if _, err := read(pointer); err == nil || !strings.Contains(err.Error(), pointer) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v, want an error with the pointer and no data", pointer, err)
		}
	}
}

func TestOnlyTheReplicasOfAScaleDefaultToZero(t *testing.T) {
	replicas := compile(t, func(*spec) {}).Actions[0].Captures[0]
	for want, scale := range map[int64]object{0: {"spec": object{}}, 3: {"spec": object{"replicas": int64(3)}}} {
		if got, err := replicas.Read(scale); err != nil || got != want {
			t.Errorf("got %#v, %v, want %d", got, err, want)
		}
	}
	if got, err := (Capture{Subresource: "scale", pointer: "/spec/replica"}).Read(object{}); err == nil {
		t.Errorf("a misspelled pointer gave %v", got)
	}
}

func FuzzPointer(f *testing.F) {
	for _, seed := range []string{"", "a/b", "~01", "/0/-", "/~", "/0/99999999999999999999"} {
		f.Add(seed)
	}
	escape := strings.NewReplacer("~", "~0", "/", "~1").Replace
	f.Fuzz(func(t *testing.T, text string) {
		source := object{text: []any{true}}
		for _, pointer := range []string{text, "/" + escape(text) + "/0"} {
			var c compiler
			c.pointer(pointer, specPath)
			got, err := Capture{pointer: pointer}.Read(source)
			if pointer != text && (len(c.errs) > 0 || err != nil || got != true) {
				t.Errorf("%q: got %v, %v, %v", pointer, got, err, c.errs)
			}
			if err != nil && !utf8.ValidString(err.Error()) {
				t.Errorf("%q: the error is not text: %q", pointer, err)
			}
		}
	})
}
