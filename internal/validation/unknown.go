package validation

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// maxShownName is how much of an unknown field's name is shown and compared.
const maxShownName = 63

// capsuleOnly lists the fields that Capsule has and Tenure does not enforce, by the type that holds them.
var capsuleOnly = map[reflect.Type][]string{
	reflect.TypeFor[v1beta2.TenantSpec]():  {"rules"},
	reflect.TypeFor[v1beta2.Permissions](): {"allowOwnerPromotion"},
	reflect.TypeFor[v1beta2.Owner]():       {"proxySettings"},
	reflect.TypeFor[v1beta2.CapsuleConfigurationSpec](): {
		"admission", "allowServiceAccountPromotion", "cacheInvalidation", "enableTLSReconciler", "events", "nodeMetadata", "overrides",
	},
	reflect.TypeFor[v1beta2.RBACConfiguration](): {"deleter", "promotionClusterRoles", "provisioner"},
	reflect.TypeFor[v1beta2.Impersonation]():     {"caSecretKey", "caSecretName", "caSecretNamespace", "endpoint", "skipTlsVerify"},
}

// survey finds the ignored and the unknown fields in the JSON form of value, which should have the Go type T.
func survey[T any](f *Findings, value any, path *field.Path) {
	var decoded any
	// What cannot be encoded could not be stored either.
	if data, err := json.Marshal(value); err == nil && json.Unmarshal(data, &decoded) == nil {
		f.walk(decoded, reflect.TypeFor[T](), path)
	}
}

func (f *Findings) walk(value any, t reflect.Type, path *field.Path) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if list, ok := value.([]any); ok && t.Kind() == reflect.Slice {
		for i, entry := range list {
			f.walk(entry, t.Elem(), path.Index(i))
		}
	}
	object, ok := value.(map[string]any)
	if !ok || t.Kind() != reflect.Struct {
		return
	}
	declared := jsonFields(t)
	if len(declared) == 0 {
		return // The value is free-form.
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		child := path.Child(printable(name, maxShownName))
		switch {
		case declared[name] != nil:
			f.walk(object[name], declared[name], child)
		case !slices.Contains(capsuleOnly[t], name):
			f.Unknown = append(f.Unknown, child.String()+suggestion(name, slices.AppendSeq(slices.Clone(capsuleOnly[t]), maps.Keys(declared))))
		case !asksNothing(object[name]):
			f.Ignored = append(f.Ignored, child.String())
		}
	}
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Type
		}
	}
	return fields
}

// asksNothing reports whether a value is false or empty.
func asksNothing(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

// suggestion names the nearest of the known names, unless over half of the name would have to change.
func suggestion(name string, known []string) string {
	slices.Sort(known)
	name = strings.ToLower(printable(name, maxShownName))
	distance := func(to string) int { return levenshtein.ComputeDistance(name, strings.ToLower(to)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if 2*distance(nearest) > max(len(name), len(nearest)) {
		return ""
	}
	return " (did you mean " + nearest + "?)"
}

// printable cuts and escapes a user's text, since a warning is a header and ends up on a terminal.
func printable(text string, length int) string {
	quoted := strconv.QuoteToASCII(fmt.Sprintf("%.*s", length, text))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
