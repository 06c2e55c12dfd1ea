package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextCannotActOnATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"Zürich 東京 it's": "Zürich 東京 it's",
		"\x1b[2J\u009b":  `\x1b[2J\u009b`,
		"a\r\n\tb":       `a\r\n\tb`,
		"a\u202eb":       `a\u202eb`,
		"a\x9bb":         "a\ufffdb",
	} {
		equal(t, Text(text), want)
	}
	equal(t, Lines("a\r\nb"), "a\\r\nb")
}

func TestCellsStayInTheirColumns(t *testing.T) {
	var out strings.Builder
	newScreen(&out).Table([][]string{{"NAME", "NOTE"}, {"a\tb\nc", "d"}})
	equal(t, out.String(), "NAME      NOTE\na\\tb\\nc   d\n")
}

func TestColourNeedsAWillingTerminal(t *testing.T) {
	controller, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = controller.Close(), terminal.Close() })
	for name, test := range map[string]struct {
		out                  io.Writer
		term, noColour, want string
	}{
		"terminal":      {terminal, "xterm", "", "\x1b[31mx\x1b[0m"},
		"NO_COLOR":      {terminal, "xterm", "1", "x"},
		"dumb terminal": {terminal, "dumb", "", "x"},
		"pipe":          {io.Discard, "xterm", "", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TERM", test.term)
			t.Setenv("NO_COLOR", test.noColour)
			equal(t, newScreen(test.out).Paint(Red, "x"), test.want)
		})
	}

	equal(t, newScreen(terminal).Width(), defaultWidth)
	if err := pty.Setsize(controller, &pty.Winsize{Cols: 132}); err != nil {
		t.Fatal(err)
	}
	equal(t, newScreen(terminal).Width(), 132)
}

func TestFormatsKeepValuesAndEscapeControls(t *testing.T) {
	want := map[string]string{"controls": "a\x1b\x7f\u0085\u009b\u202e", "word": "no", "picture": "🌙"}
	for _, format := range []Format{JSON, YAML} {
		var out strings.Builder
		if err := format.Print(newScreen(&out), want); err != nil {
			t.Fatal(err)
		}
		equal(t, strings.HasPrefix(out.String(), "{"), format == JSON)
		equal(t, strings.ContainsAny(out.String(), "\x1b\x7f\u0085\u009b"), false)
		var got map[string]string
		if err := yaml.Unmarshal([]byte(out.String()), &got); err != nil {
			t.Fatal(err)
		}
		equal(t, got, want)
	}
	if new(Format).Set("wide") == nil {
		t.Error("-o wide was accepted")
	}
}

func TestCompletionsLeaveTheCandidatesAlone(t *testing.T) {
	candidates := []string{"db", "web", "worker"}
	got, _ := Completions(candidates, "w")
	equal(t, got, []string{"web", "worker"})
	equal(t, candidates, []string{"db", "web", "worker"})
}

func TestFailureDiffersFromAnAnswer(t *testing.T) {
	equal(t, FailureStatus(&cobra.Command{}), 1)
	equal(t, FailureStatus(&cobra.Command{Annotations: map[string]string{OneIsAnAnswer: ""}}), 2)
}

func TestConnectFollowsKubectlsFlags(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(path, []byte(`
clusters: [{name: lab, cluster: {server: "https://lab.invalid"}}]
contexts: [{name: lab, context: {cluster: lab, namespace: web}}]`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	// Connect sends no request.
	connect := func(args ...string) string {
		env, root := NewEnv(genericiooptions.NewTestIOStreamsDiscard()), &cobra.Command{}
		env.AddFlags(root)
		if err := root.ParseFlags(args); err != nil {
			t.Fatal(err)
		}
		cluster, err := env.Connect()
		if err != nil {
			return err.Error()
		}
		return strings.Join([]string{cluster.Config.Host, cluster.Namespace, env.NamespaceFlag(), cluster.Config.Impersonate.UserName}, ",")
	}
	equal(t, connect("--context=lab"), "https://lab.invalid,web,,")
	equal(t, connect("--context=lab", "-n", "db", "--as=lead"), "https://lab.invalid,db,db,lead")
	equal(t, connect(), "no cluster is configured: set KUBECONFIG, or pass --kubeconfig or --context")
}
