package names

import "encoding/json"

// ClashAnnotation is on each APIService that the server registers, and holds Clashes.String. Without it, a
// client could not tell an API that is kept from its name from one that is switched off.
const ClashAnnotation = "tenure.dev/clashes"

// Clash is a group version that both the server and something else want.
type Clash struct {
	// Other names the definitions or the other server.
	Other string `json:"other"`
	// Served is set if the server has the group version, and hides the other's objects.
	Served bool `json:"served,omitempty"`
	// Remedy names the settings that end the clash.
	Remedy string `json:"remedy"`
	// Serves is the value of Annotation that the APIService has, or would have.
	Serves string `json:"serves,omitempty"`
}

// Clashes holds the clashes by group version.
type Clashes map[string]Clash

// String is the same for equal clashes.
func (c Clashes) String() string {
	text, _ := json.Marshal(c) // Strings and booleans always encode.
	return string(text)
}

// ParseClashes reads what String wrote.
func ParseClashes(text string) (clashes Clashes, err error) {
	err = json.Unmarshal([]byte(text), &clashes)
	return clashes, err
}
