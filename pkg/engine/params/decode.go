package params

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxSchemaBytes = 256 << 10
	maxParamsBytes = 64 << 10
	maxDepth       = 64
	// maxNumberBytes keeps exact arithmetic on a number cheap.
	maxNumberBytes = 128
)

// decode reads one JSON value. Whole numbers that fit become int64, however
// they are spelled, and all others float64. No input at all reads as null.
func decode(raw []byte, limit int, path *field.Path) (any, *field.Error) {
	if len(raw) > limit {
		return nil, field.TooLong(path, "", limit)
	}
	if len(bytes.TrimSpace(raw)) == 0 {
		return nil, nil
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	value, fault := decodeValue(d, path, 0)
	if fault != nil {
		return nil, fault
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, notJSON(d, path)
	}
	return value, nil
}

func decodeValue(d *json.Decoder, path *field.Path, depth int) (any, *field.Error) {
	token, err := d.Token()
	if err != nil {
		return nil, notJSON(d, path)
	}
	switch token := token.(type) {
	case json.Number:
		return decodeNumber(string(token), path)
	case json.Delim:
		if depth == maxDepth {
			return nil, invalid(path, "may not be nested more than %d deep", maxDepth)
		}
		if token == '{' {
			return decodeObject(d, path, depth+1)
		}
		return decodeArray(d, path, depth+1)
	}
	return token, nil
}

func decodeObject(d *json.Decoder, path *field.Path, depth int) (any, *field.Error) {
	object := map[string]any{}
	for d.More() {
		token, err := d.Token()
		key, ok := token.(string)
		if err != nil || !ok {
			return nil, notJSON(d, path)
		}
		// Readers disagree on which of two equal keys counts, so a reviewer
		// could be shown a value other than the one that was checked.
		if _, ok := object[key]; ok {
			return nil, field.Duplicate(child(path, key), field.OmitValueType{})
		}
		value, fault := decodeValue(d, child(path, key), depth)
		if fault != nil {
			return nil, fault
		}
		object[key] = value
	}
	if _, err := d.Token(); err != nil {
		return nil, notJSON(d, path)
	}
	return object, nil
}

func decodeArray(d *json.Decoder, path *field.Path, depth int) (any, *field.Error) {
	array := []any{}
	for d.More() {
		value, fault := decodeValue(d, path.Index(len(array)), depth)
		if fault != nil {
			return nil, fault
		}
		array = append(array, value)
	}
	if _, err := d.Token(); err != nil {
		return nil, notJSON(d, path)
	}
	return array, nil
}

func decodeNumber(text string, path *field.Path) (any, *field.Error) {
	if len(text) > maxNumberBytes {
		return nil, invalid(path, "a number may not have more than %d characters", maxNumberBytes)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	if strings.Trim(digits, "-0.") == "" {
		return int64(0), nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f == 0 {
		return nil, invalid(path, "must be within the range of a 64-bit floating-point number")
	}
	if f != math.Trunc(f) {
		return f, nil
	}
	if exact, ok := new(big.Rat).SetString(text); ok && exact.IsInt() && exact.Num().IsInt64() {
		return exact.Num().Int64(), nil
	}
	return f, nil
}

func notJSON(d *json.Decoder, path *field.Path) *field.Error {
	return invalid(path, "is not valid JSON near byte %d", d.InputOffset())
}
