package localcluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// buildFile holds the checksum of the binary that Up last started, and its flags.
const buildFile = "tenure.sha256"

// TenureDataDir is the folder that Tenure keeps its store in.
func (c *Cluster) TenureDataDir() string { return c.path("tenure-data") }

// TenureRunning reports whether the server's process exists.
func (c *Cluster) TenureRunning() bool { return c.tenure.running() }

// StartTenure starts the server, in place of any that is running, and waits
// until its APIs answer. The flags come after the usual ones, and override them.
func (c *Cluster) StartTenure(ctx context.Context, flags ...string) error {
	return c.StartTenureFrom(ctx, c.opts.Binary, flags...)
}

// StartTenureFrom is StartTenure with another build of the server.
func (c *Cluster) StartTenureFrom(ctx context.Context, binary string, flags ...string) error {
	args, err := c.prepareTenure(ctx)
	if err != nil {
		return err
	}
	say(c.opts.Progress, "Starting Tenure on %s", address(c.ports.Tenure))
	if err := c.tenure.start(binary, append(args, flags...)...); err != nil {
		return err
	}
	return c.awaitTenure(ctx)
}

// RunTenure runs the server in the foreground, in place of any that is running,
// for a start that is expected to fail. It returns what the server printed.
func (c *Cluster) RunTenure(ctx context.Context, flags ...string) (string, error) {
	args, err := c.prepareTenure(ctx)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, c.opts.Binary, slices.Concat([]string{c.tenure.marker}, args, flags)...)
	cmd.SysProcAttr = attributes(false)
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return string(out), fmt.Errorf("wait for %s to exit: %w", name, ctx.Err())
	}
	return string(out), err
}

// StopTenure ends the server with SIGTERM.
func (c *Cluster) StopTenure() error { return c.tenure.stop() }

// KillTenure ends the server with SIGKILL.
func (c *Cluster) KillTenure() error { return c.tenure.kill() }

// PauseTenure freezes the server with its connections open. Only KillTenure ends that.
func (c *Cluster) PauseTenure() error { return c.tenure.signal(syscall.SIGSTOP) }

// WipeTenure kills the server and deletes its store.
func (c *Cluster) WipeTenure() error {
	if err := c.KillTenure(); err != nil {
		return err
	}
	return os.RemoveAll(c.TenureDataDir())
}

// TenureLog is all that the server has printed, over every restart.
func (c *Cluster) TenureLog() (string, error) { return c.tenure.log() }

// ensureTenure leaves a running server alone, unless the binary or the flags have changed.
func (c *Cluster) ensureTenure(ctx context.Context) error {
	binary, err := os.ReadFile(c.opts.Binary)
	if err != nil {
		return fmt.Errorf("read the server's binary (make build writes it): %w", err)
	}
	build := fmt.Sprintf("%x", sha256.Sum256(binary)) + strings.Join(c.opts.ServerFlags, " ")
	if started, err := os.ReadFile(c.path(buildFile)); err == nil && string(started) == build && c.TenureRunning() {
		return c.awaitTenure(ctx)
	}
	if err := c.StartTenure(ctx, c.opts.ServerFlags...); err != nil {
		return err
	}
	return os.WriteFile(c.path(buildFile), []byte(build), 0o600)
}

// prepareTenure stops any running server, gives the next a port and a token, and returns its usual flags.
func (c *Cluster) prepareTenure(ctx context.Context) ([]string, error) {
	if err := c.StopTenure(); err != nil {
		return nil, err
	}
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(credentialLifetime.Seconds()))},
	}
	token, err := client.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("get a token for %s: %w", Username, err)
	}
	if err := c.writeKubeconfig(tenureKubeconfig, Namespace, &clientcmdapi.AuthInfo{Token: token.Status.Token}); err != nil {
		return nil, err
	}
	if err := c.reserve(&c.ports.Tenure); err != nil {
		return nil, err
	}
	port := strconv.Itoa(c.ports.Tenure)
	return append(c.authenticationFlags(),
		"--kubeconfig="+c.path(tenureKubeconfig),
		"--bind-address="+loopback,
		"--secure-port="+port,
		"--service-port="+port,
	), nil
}

// TenureKubeconfig is the file with the server's own credentials.
func (c *Cluster) TenureKubeconfig() string { return c.path(tenureKubeconfig) }
