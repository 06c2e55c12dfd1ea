package funcs

import (
	"log"
	"strings"
	"testing"
)

func TestOldCallFormsLogNothing(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	functions := library()
	for name, args := range map[string][]any{"get": {map[string]any{"k": "v"}, "k"}, "title": {"v"}, "toYaml": {"v"}} {
		if got, err := adapt(functions[name])(args...); err != nil || got != "v" && got != "V" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	if logged.Len() > 0 {
		t.Errorf("logged %s", &logged)
	}
}

// A misspelt name in either table would silently lift a limit.
func TestTablesUseMainNames(t *testing.T) {
	var names []string
	for name := range forecasts {
		names = append(names, name)
	}
	for _, list := range namesByTrait {
		names = append(names, strings.Fields(list)...)
	}
	for _, name := range names {
		if f := Lookup(name); f == nil || f.Main != name {
			t.Errorf("%s is not the main name of a function", name)
		}
	}
}
