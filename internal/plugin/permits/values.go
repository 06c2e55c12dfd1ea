package permits

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/pkg/engine/params"
)

// maxFileBytes leaves room for comments around the most that params may hold.
const maxFileBytes = 1 << 20

// givenParams reads the file, if there is one, and applies each NAME=VALUE to it.
func givenParams(root params.Field, file string, stdin io.Reader, assignments []string) (map[string]any, error) {
	values := map[string]any{}
	if file != "" {
		var err error
		if values, err = readParams(file, stdin); err != nil {
			return nil, fmt.Errorf("--params-file %s: %w", file, err)
		}
	}
	assigned := map[string]bool{}
	for _, assignment := range assignments {
		key, text, ok := strings.Cut(assignment, "=")
		key, isJSON := strings.CutSuffix(key, ":")
		if !ok || key == "" {
			return nil, fmt.Errorf("--param %q: must be NAME=VALUE or NAME:=JSON", assignment)
		}
		object, member, err := locate(root, values, key)
		if err == nil {
			err = assign(object, member, argument{text: text, isJSON: isJSON, repeated: assigned[key]})
		}
		if err != nil {
			return nil, fmt.Errorf("--param %s: %w", key, err)
		}
		assigned[key] = true
	}
	return values, nil
}

// locate returns the object that holds a key. A dot nests, unless the schema has a name with that dot.
func locate(parent params.Field, object map[string]any, key string) (map[string]any, params.Field, error) {
	name, rest, nested := strings.Cut(key, ".")
	if member, listed := parent.Property(key); listed || !nested {
		return object, member, nil
	}
	if object[name] == nil {
		object[name] = map[string]any{}
	}
	inner, ok := object[name].(map[string]any)
	if !ok {
		return nil, params.Field{}, fmt.Errorf("%s is not an object", name)
	}
	member, _ := parent.Property(name)
	return locate(member, inner, rest)
}

type argument struct {
	text             string
	isJSON, repeated bool
}

func assign(object map[string]any, member params.Field, arg argument) (err error) {
	switch {
	case member.Is("array") && !arg.isJSON:
		var items []any
		if arg.repeated {
			items, _ = object[member.Name].([]any)
		}
		item, err := parseValue(member.Item(len(items)), arg.text)
		object[member.Name] = append(items, item)
		return err
	case arg.repeated:
		return errors.New("is given twice, and the schema does not make it a list")
	case arg.isJSON:
		object[member.Name], err = params.Decode([]byte(arg.text), paramsPath.Child(member.Name))
	default:
		object[member.Name], err = parseValue(member, arg.text)
	}
	return err
}

// parseValue gives text the type that the schema asks for. Where a string will do, it stays one.
func parseValue(f params.Field, text string) (any, error) {
	if i := slices.IndexFunc(f.Choices, func(choice any) bool { return valueText(choice) == text }); i >= 0 {
		return f.Choices[i], nil
	}
	if len(f.Types) == 0 || f.Is("string") {
		return text, nil
	}
	value, err := params.Decode([]byte(text), paramsPath)
	var fits bool
	switch value.(type) {
	case bool:
		fits = f.Is("boolean")
	case int64:
		fits = f.Is("integer") || f.Is("number")
	case float64:
		fits = f.Is("number")
	case []any:
		fits = f.Is("array")
	case map[string]any:
		fits = f.Is("object")
	case nil:
		fits = f.Is("null")
	}
	if err != nil || !fits {
		return nil, fmt.Errorf("must be of type %s, written as in JSON", strings.Join(f.Types, " or "))
	}
	return value, nil
}

// valueText is the reverse of parseValue.
func valueText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	return string(encoded)
}

func readParams(name string, input io.Reader) (map[string]any, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, errors.New("is larger than 1 MiB")
	}
	raw, err := onlyDocument(content)
	if err != nil {
		return nil, err
	}
	value, err := params.Decode(raw, paramsPath)
	if err != nil {
		return nil, err
	}
	values, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("must hold an object with a key for each parameter")
	}
	return values, nil
}

// onlyDocument returns a file's one document as JSON.
func onlyDocument(content []byte) ([]byte, error) {
	if json.Valid(content) {
		return content, nil
	}
	var found []byte
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		switch raw, err := yaml.YAMLToJSONStrict(document); {
		case err != nil:
			return nil, err
		case string(raw) == "null":
		case found != nil:
			return nil, errors.New("has more than one document")
		default:
			found = raw
		}
	}
}
