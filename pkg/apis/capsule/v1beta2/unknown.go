package v1beta2

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-k8s/tenure/pkg/apis/internal/rawjson"
)

// UnknownFields holds, by JSON name, the fields of an object that its Go type
// does not declare. They are encoded beside the declared ones.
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
	dropDeclared[T](fields)
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func unmarshalOpen[T any](data []byte, declared *T, unknown *UnknownFields) error {
	// Unlike encoding/json this matches names by case, so "Cordoned" is unknown.
	if err := utiljson.Unmarshal(data, declared); err != nil {
		return err
	}
	var fields UnknownFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	dropDeclared[T](fields)
	for name, value := range fields {
		if value.Raw == nil {
			delete(fields, name) // A null is an absent field, as it is for declared ones.
			continue
		}
		rawjson.Canonicalize(&value)
		fields[name] = value
	}
	if len(fields) == 0 {
		fields = nil
	}
	*unknown = fields
	return nil
}

func dropDeclared[T any](fields UnknownFields) {
	for field := range reflect.TypeFor[T]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" {
			delete(fields, name)
		}
	}
}
