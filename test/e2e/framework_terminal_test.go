package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"

	"github.com/creack/pty"
)

// Keys for terminal.Type.
const (
	keyEnter     = "\r"
	keyDown      = "\x1b[B"
	keyClearLine = "\x15"
	keyInterrupt = "\x03"
	keyEnd       = "\x04"
)

var controlSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|[^\[\]])|\r`)

// terminal is a kubectl in a pseudo-terminal of 80 columns.
type terminal struct {
	f       *fixture
	cmd     *exec.Cmd
	pty     *os.File
	drained chan struct{}
	// matched is how much of the text Expect has gone past.
	matched int

	mu     sync.Mutex
	output strings.Builder
}

// Terminal starts kubectl on a terminal.
func (f *fixture) Terminal(args ...string) *terminal {
	f.t.Helper()
	t := &terminal{f: f, cmd: f.KubectlCommand(args...), drained: make(chan struct{})}
	t.cmd.Stdin, t.cmd.Env = nil, append(t.cmd.Env, "TERM=xterm-256color", "NO_COLOR=")
	var err error
	t.pty, err = pty.StartWithSize(t.cmd, &pty.Winsize{Cols: 80, Rows: 40})
	f.Must(err)
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(t, t.pty) // It ends in an error when the process does.
	}()
	f.t.Cleanup(func() {
		_ = t.cmd.Wait() // The test's context has ended it by now.
		_ = t.pty.Close()
	})
	return t
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.output.Write(p)
}

// Raw is all that was printed.
func (t *terminal) Raw() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.output.String()
}

// Text is Raw without control sequences.
func (t *terminal) Text() string { return controlSequence.ReplaceAllString(t.Raw(), "") }

// Expect waits for each text in turn, after what it has matched before.
func (t *terminal) Expect(texts ...string) *terminal {
	t.f.t.Helper()
	for _, want := range t.f.expandAll(texts) {
		t.f.Eventually(func() error {
			text := t.Text()
			at := strings.Index(text[min(t.matched, len(text)):], want)
			if at < 0 {
				return fmt.Errorf("the terminal has not gone on to %q:\n%s", want, text)
			}
			t.matched += at + len(want)
			return nil
		})
	}
	return t
}

// Type presses keys.
func (t *terminal) Type(keys ...string) {
	t.f.t.Helper()
	_, err := t.pty.WriteString(t.f.Expand(strings.Join(keys, "")))
	t.f.Must(err)
}

// Exits waits for the process to end with a status.
func (t *terminal) Exits(status int) {
	t.f.t.Helper()
	_ = t.cmd.Wait() // The status says the same.
	<-t.drained
	if got := t.cmd.ProcessState.ExitCode(); got != status {
		t.f.t.Fatalf("exit status %d, want %d:\n%s", got, status, t.Text())
	}
}
