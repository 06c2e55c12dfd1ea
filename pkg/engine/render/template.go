package render

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"text/template"

	"github.com/go-sprout/sprout/sprigin"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MissingKey says what a template does with a key that its data lacks.
type MissingKey string

// The ways to treat a missing key.
const (
	MissingZero    MissingKey = "zero"
	MissingInvalid MissingKey = "invalid"
	MissingError   MissingKey = "error"
)

// Template is a parsed Go template.
type Template struct{ t *template.Template }

// Input is what a template renders.
type Input struct {
	Data      map[string]any
	Untrusted [][]string
}

// Parse compiles text.
func Parse(text string, missing MissingKey) (*Template, error) {
	funcs := sprigin.FuncMap()
	for _, name := range []string{"env", "expandEnv", "expandenv", "getHostByName"} {
		delete(funcs, name)
	}
	t := template.New("").Funcs(funcs)
	if missing == MissingError {
		t.Option("missingkey=error")
	}
	t, err := t.Parse(text)
	return &Template{t}, err
}

// Text renders the template.
func (t *Template) Text(_ context.Context, in Input) (string, error) {
	var out strings.Builder
	err := t.t.Execute(&out, in.Data)
	return out.String(), err
}

// Objects renders the template and reads the output as objects.
func (t *Template) Objects(ctx context.Context, in Input) ([]map[string]any, error) {
	text, err := t.Text(ctx, in)
	if err != nil {
		return nil, err
	}
	return Documents([]byte(text))
}

// Documents reads a stream of YAML or JSON documents.
func Documents(data []byte) ([]map[string]any, error) {
	var objects []map[string]any
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, errors.New("not valid YAML")
		}
		var object map[string]any
		if len(raw.Raw) > 0 && json.Unmarshal(raw.Raw, &object) == nil && object != nil {
			objects = append(objects, object)
		}
	}
}
