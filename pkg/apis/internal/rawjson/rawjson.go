// Package rawjson gives the free-form values in API objects one stored form.
package rawjson

import (
	"bytes"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
)

// Canonicalize gives equal JSON values equal bytes, whichever way they reached
// the server. Numbers keep their digits. Malformed JSON is left for validation.
func Canonicalize(value *runtime.RawExtension) {
	decoder := json.NewDecoder(bytes.NewReader(value.Raw))
	decoder.UseNumber()
	var decoded any
	if decoder.Decode(&decoded) != nil {
		return
	}
	if raw, err := json.Marshal(decoded); err == nil {
		value.Raw = raw
	}
}
