package funcs

import "reflect"

const (
	errNotObjects     = refusal("the last argument must be a list of objects that have metadata")
	errSeveralMatches = refusal("more than one object matches")
	errNoMatch        = refusal("no object has that name")
)

func getResourceByName(name string, list any) (map[string]any, error) {
	return findResource(list, func(metadata map[string]any) bool { return metadata["name"] == name })
}

func mustGetResourceByName(name string, list any) (map[string]any, error) {
	found, err := getResourceByName(name, list)
	if err == nil && len(found) == 0 {
		return nil, errNoMatch
	}
	return found, err
}

func getResourceByNamespacedName(namespace, name string, list any) (map[string]any, error) {
	return findResource(list, func(metadata map[string]any) bool {
		actual, _ := metadata["namespace"].(string)
		return actual == namespace && metadata["name"] == name
	})
}

// findResource returns the one object that matches, or an empty map.
func findResource(list any, matches func(metadata map[string]any) bool) (map[string]any, error) {
	found := map[string]any{}
	if list == nil {
		return found, nil
	}
	objects := reflect.ValueOf(list)
	if objects.Kind() != reflect.Slice {
		return nil, errNotObjects
	}
	for i := range objects.Len() {
		object, _ := objects.Index(i).Interface().(map[string]any)
		metadata, ok := object["metadata"].(map[string]any)
		switch {
		case !ok:
			return nil, errNotObjects
		case !matches(metadata):
		case len(found) > 0:
			return nil, errSeveralMatches
		default:
			found = object
		}
	}
	return found, nil
}
