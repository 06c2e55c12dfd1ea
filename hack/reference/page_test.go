package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelpTextSurvivesATableCell(t *testing.T) {
	for text, want := range map[string]string{
		"prints <no value>":      `prints \<no value>`,
		"a|b or `c|<d>`":         "a\\|b or `c\\|<d>`",
		"needs --data-dir.":      "needs `--data-dir`.",
		"one\ntwo\n\nOr:\n - it": "one two<br>Or:<br>• it",
	} {
		var p page
		p.row([]string{prose(text)})
		if got := p.text(); got != "| "+want+" |\n" {
			t.Errorf("%q became %q, want the cell %q", text, got, want)
		}
	}
}

func TestFieldsStopAtTypesOfKubernetes(t *testing.T) {
	var p page
	writeFields(&p)
	for part, want := range map[string]bool{
		"## Tenant\n":                             true,
		"`capsule.clastix.io/v1beta2`":            true,
		"| `spec.owners[].kind` | string":         true,
		"| `spec.tenantSelector` | LabelSelector": true,
		"| `spec.tenantSelector.matchLabels`":     false,
		"## TenantList\n":                         false,
	} {
		if got := strings.Contains(p.text(), part); got != want {
			t.Errorf("the page has %q: got %t, want %t", part, got, want)
		}
	}
}

func TestVerifyNoticesDrift(t *testing.T) {
	file := filepath.Join(t.TempDir(), "flags.md")
	if compare(file, "old") == nil {
		t.Error("a missing page passed")
	}
	if err := os.WriteFile(file, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := compare(file, "old"); err != nil {
		t.Error(err)
	}
	if compare(file, "new") == nil {
		t.Error("an outdated page passed")
	}
}
