package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tenure-k8s/tenure/internal/testing/manual"
)

// The page's names are fixed, and it ends by deleting what it made.
func TestGettingStarted(t *testing.T) {
	f := parallel(t)
	page, err := manual.Read(fromRoot("docs/getting-started.md"))
	f.Must(err)
	terminal := newReadersTerminal(f)
	checked := 0
	for i, block := range page.Blocks {
		switch {
		case block.Language != "sh":
		case strings.HasPrefix(block.Text, "export "):
			terminal.setup += block.Text
		case i+1 < len(page.Blocks) && page.Blocks[i+1].Language == "text":
			// The page tells its reader to repeat a command that came too early.
			f.Eventually(func() error { return terminal.shows(block, page.Blocks[i+1].Text) })
			checked++
		default:
			f.Eventually(func() error { return terminal.succeeds(block) })
		}
	}
	if checked == 0 {
		t.Error("the page shows the output of no command")
	}
}

// readersTerminal runs commands in a folder that looks like a checkout after make up.
type readersTerminal struct {
	f *fixture
	// setup runs before each block.
	dir, setup string
}

func newReadersTerminal(f *fixture) *readersTerminal {
	dir := f.t.TempDir()
	f.Must(os.MkdirAll(filepath.Join(dir, ".cluster", "bin"), 0o700))
	for name, target := range map[string]string{
		".cluster/kubeconfig":  cluster.Kubeconfig(),
		".cluster/bin/kubectl": cluster.Kubectl(),
		"bin":                  filepath.Dir(tenureBinary),
		"Makefile":             fromRoot("Makefile"),
	} {
		target, err := filepath.Abs(target)
		f.Must(err)
		f.Must(os.Symlink(target, filepath.Join(dir, name)))
	}
	// The tests' cluster is up and must stay up, so make only checks that it has the target.
	return &readersTerminal{f: f, dir: dir, setup: "make() { command make --dry-run \"$@\"; }\n"}
}

func (r *readersTerminal) run(block manual.Block) (string, error) {
	ctx, cancel := context.WithTimeout(r.f.t.Context(), r.f.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-e", "-c", r.setup+block.Text)
	cmd.Dir, cmd.WaitDelay = r.dir, r.f.timeout
	// Until the page exports it, KUBECONFIG must not lead to a cluster of the developer's.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull, "KUBERC=off", "KUBECACHEDIR="+filepath.Join(r.dir, "cache"))
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (r *readersTerminal) succeeds(block manual.Block) error {
	if out, err := r.run(block); err != nil {
		return fmt.Errorf("under %q: %w\n%s", block.Heading, err, out)
	}
	return nil
}

// shows compares words, where "..." stands for any text. It ignores the exit
// status, since the page shows refusals too.
func (r *readersTerminal) shows(block manual.Block, want string) error {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := strings.ReplaceAll(regexp.QuoteMeta(words(want)), `\.\.\.`, ".*")
	if got, _ := r.run(block); !regexp.MustCompile("^" + pattern + "$").MatchString(words(got)) {
		return fmt.Errorf("under %q, the commands printed:\n%s\nbut the page shows:\n%s", block.Heading, got, want)
	}
	return nil
}
