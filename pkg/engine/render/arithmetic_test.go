package render

import "testing"

func TestArithmeticAcceptsNumbersAsText(t *testing.T) {
	for expression, want := range map[string]string{
		`add1 "7"`: "8", `add1 7`: "8", `add "1" 2`: "3", `addf "1.5" 1`: "2.5", `sub "5" "1"`: "4",
		`mul "5000000" 2`: "10000000", `div "9" 2`: "4", `divf "9" 2`: "4.5", `mod "9" 2`: "1", `add1 "many"`: "",
	} {
		template, err := Parse(`{apiVersion: v1, kind: A, metadata: {name: a}, result: "{{ `+expression+` }}"}`, "zero")
		if err != nil {
			t.Fatal(err)
		}
		objects, err := template.Objects(t.Context(), Input{})
		if err != nil || objects[0]["result"] != want {
			t.Errorf("%s: got %v, %v, want %q", expression, objects, err, want)
		}
	}
}
