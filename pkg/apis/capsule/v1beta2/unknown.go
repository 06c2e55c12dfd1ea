package v1beta2

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-k8s/tenure/pkg/apis/internal/rawjson"
)

// UnknownFields holds, by JSON name, the fields of an object that its Go type
// does not declare. They are encoded beside the declared ones.
//
// It also holds the value of a field tagged lenient, if the field's Go type
// cannot represent that value exactly. A misspelt key inside it, or a value of
// the wrong type, is then kept as it was written, and the Go field is unset.
// +k8s:openapi-gen=false
type UnknownFields map[string]runtime.RawExtension

// MarshalJSON encodes the declared and the unknown fields.
func (s TenantSpec) MarshalJSON() ([]byte, error) {
	type declared TenantSpec
	return marshalOpen(declared(s), s.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (s *TenantSpec) UnmarshalJSON(data []byte) error {
	type declared TenantSpec
	return unmarshalOpen(data, (*declared)(s), &s.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (o Owner) MarshalJSON() ([]byte, error) {
	type declared Owner
	return marshalOpen(declared(o), o.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (o *Owner) UnmarshalJSON(data []byte) error {
	type declared Owner
	return unmarshalOpen(data, (*declared)(o), &o.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (b AdditionalRoleBinding) MarshalJSON() ([]byte, error) {
	type declared AdditionalRoleBinding
	return marshalOpen(declared(b), b.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (b *AdditionalRoleBinding) UnmarshalJSON(data []byte) error {
	type declared AdditionalRoleBinding
	return unmarshalOpen(data, (*declared)(b), &b.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (s RoleSubject) MarshalJSON() ([]byte, error) {
	type declared RoleSubject
	return marshalOpen(declared(s), s.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (s *RoleSubject) UnmarshalJSON(data []byte) error {
	type declared RoleSubject
	return unmarshalOpen(data, (*declared)(s), &s.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (p Permissions) MarshalJSON() ([]byte, error) {
	type declared Permissions
	return marshalOpen(declared(p), p.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (p *Permissions) UnmarshalJSON(data []byte) error {
	type declared Permissions
	return unmarshalOpen(data, (*declared)(p), &p.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (o NamespaceOptions) MarshalJSON() ([]byte, error) {
	type declared NamespaceOptions
	return marshalOpen(declared(o), o.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (o *NamespaceOptions) UnmarshalJSON(data []byte) error {
	type declared NamespaceOptions
	return unmarshalOpen(data, (*declared)(o), &o.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (s CapsuleConfigurationSpec) MarshalJSON() ([]byte, error) {
	type declared CapsuleConfigurationSpec
	return marshalOpen(declared(s), s.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (s *CapsuleConfigurationSpec) UnmarshalJSON(data []byte) error {
	type declared CapsuleConfigurationSpec
	return unmarshalOpen(data, (*declared)(s), &s.Unknown)
}

// MarshalJSON encodes the declared and the unknown fields.
func (c RBACConfiguration) MarshalJSON() ([]byte, error) {
	type declared RBACConfiguration
	return marshalOpen(declared(c), c.Unknown)
}

// UnmarshalJSON decodes the declared fields and keeps the rest.
func (c *RBACConfiguration) UnmarshalJSON(data []byte) error {
	type declared RBACConfiguration
	return unmarshalOpen(data, (*declared)(c), &c.Unknown)
}

func marshalOpen[T any](declared T, unknown UnknownFields) ([]byte, error) {
	data, err := json.Marshal(declared)
	if err != nil || len(unknown) == 0 {
		return data, err
	}
	fields := unknown.DeepCopy()
	for field := range reflect.TypeFor[T]().Fields() {
		if name := jsonName(field); name != "-" && !isLenient(field) {
			delete(fields, name)
		}
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func unmarshalOpen[T any](data []byte, declared *T, unknown *UnknownFields) error {
	var fields UnknownFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	// A null is an absent field.
	maps.DeleteFunc(fields, func(_ string, value runtime.RawExtension) bool { return value.Raw == nil })
	for name, value := range fields {
		rawjson.Canonicalize(&value)
		fields[name] = value
	}
	for field, target := range reflect.ValueOf(declared).Elem().Fields() {
		name := jsonName(field)
		value, found := fields[name]
		if !found || name == "-" {
			continue
		}
		// Unlike encoding/json this matches names by case, so "Allowed" is unknown.
		err := utiljson.Unmarshal(value.Raw, target.Addr().Interface())
		switch {
		case isLenient(field) && (err != nil || !encodesAs(target.Interface(), value.Raw)):
			target.SetZero()
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		default:
			delete(fields, name)
		}
	}
	if len(fields) == 0 {
		fields = nil
	}
	*unknown = fields
	return nil
}

func encodesAs(value any, canonical []byte) bool {
	raw, err := json.Marshal(value)
	encoded := runtime.RawExtension{Raw: raw}
	rawjson.Canonicalize(&encoded)
	return err == nil && bytes.Equal(encoded.Raw, canonical)
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func isLenient(field reflect.StructField) bool { return field.Tag.Get("lenient") != "" }
