// Command screenshot runs a command in a terminal, and prints an SVG picture of
// the command line and its output. It shows the output whatever the exit status.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "Usage: screenshot COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	output, err := capture(os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(draw("\x1b[2m$\x1b[0m " + strings.Join(os.Args[1:], " ") + "\n" + output))
}

func capture(program string, args []string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "TERM=xterm", "NO_COLOR=")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: columns})
	if err != nil {
		return "", fmt.Errorf("start %s: %w", program, err)
	}
	output, err := io.ReadAll(terminal)
	// Linux reports the end of a terminal's output as an error.
	if errors.Is(err, syscall.EIO) {
		err = nil
	}
	_ = cmd.Wait() // A diff that finds changes exits with 1.
	return string(output), errors.Join(err, terminal.Close())
}
