package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Stdin returns the same fixture, with text as kubectl's standard input.
func (f *fixture) Stdin(text string) *fixture {
	other := *f
	other.stdin = f.Expand(text)
	return &other
}

// kubectlCache is shared by all tests. After an API changes its name, it would send short names to the former one.
func kubectlCache() string { return filepath.Join(cluster.Dir(), "kubectl-cache") }

// KubectlCommand prepares a kubectl that ends with the test or its time limit.
// Each run costs a good part of a CPU second: use it to test kubectl, and
// Apply or Get for the rest.
func (f *fixture) KubectlCommand(args ...string) *exec.Cmd {
	args = f.expandAll(args)
	if as := f.Config.Impersonate; as.UserName != "" {
		args = append(args, "--as="+as.UserName)
		for _, group := range as.Groups {
			args = append(args, "--as-group="+group)
		}
	}
	ctx, cancel := context.WithTimeout(f.t.Context(), f.timeout)
	f.t.Cleanup(cancel)
	programs, err := filepath.Abs(filepath.Dir(tenureBinary))
	f.Must(err)
	cmd := exec.CommandContext(ctx, cluster.Kubectl(), args...)
	cmd.Stdin = strings.NewReader(f.stdin)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+cluster.Kubeconfig(),
		"KUBECACHEDIR="+kubectlCache(),
		"KUBERC=off",
		"PATH="+programs+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	return cmd
}

// TryKubectl runs kubectl.
func (f *fixture) TryKubectl(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	cmd := f.KubectlCommand(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); err != nil {
		return out.String(), errOut.String(), fmt.Errorf("kubectl %s: %w\n%s%s", strings.Join(cmd.Args[1:], " "), err, &out, &errOut)
	}
	return out.String(), errOut.String(), nil
}

// Kubectl requires kubectl to succeed, and returns its standard output, trimmed.
func (f *fixture) Kubectl(args ...string) string {
	f.t.Helper()
	stdout, _, err := f.TryKubectl(args...)
	f.Must(err)
	return strings.TrimSpace(stdout)
}

// KubectlFails requires kubectl to fail, and returns all that it printed.
func (f *fixture) KubectlFails(args ...string) string {
	f.t.Helper()
	stdout, stderr, err := f.TryKubectl(args...)
	if err == nil {
		f.t.Fatalf("kubectl %s succeeded:\n%s%s", strings.Join(args, " "), stdout, stderr)
	}
	return stdout + stderr
}
