// Package localcluster runs a real Kubernetes control plane on loopback, with
// Tenure behind it under its shipped RBAC. It owns everything in the cluster's
// folder: keys, data, logs and pid files. The make targets and the end-to-end
// tests both use it.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Where the shipped manifests put Tenure, and the user that it runs as.
const (
	Namespace = "tenure-system"
	Username  = "system:serviceaccount:" + Namespace + ":" + name

	name     = "tenure"
	loopback = "127.0.0.1"

	startTimeout = 3 * time.Minute
)

// Options says where a cluster lives and how it runs.
type Options struct {
	// Dir is the cluster's folder. It is made when the cluster first starts.
	Dir string
	// Root is the checkout, which has go.mod and artifacts/manifests.
	Root string
	// Binary is the server to run. The default is bin/tenure in Root.
	Binary string
	// Detach lets the processes outlive this one.
	Detach bool
	// NoSync turns off fsync in the control plane's etcd.
	NoSync bool
	// Audit records Tenure's requests to kube-apiserver. See Cluster.Requests.
	Audit bool
	// APIServerFlags are more flags for kube-apiserver.
	APIServerFlags []string
	// ServerFlags are more flags for the Tenure that Up starts.
	ServerFlags []string
	// Progress receives a line for each slow step. Optional.
	Progress io.Writer
}

// Cluster is a handle on a cluster's folder, whether or not it is running.
// Methods that start or stop processes must not be called concurrently.
type Cluster struct {
	opts  Options
	ports ports
	audit auditLog

	etcd, apiServer, controllers, tenure *process
}

// Open returns the cluster in opts.Dir. It starts nothing and writes nothing.
func Open(opts Options) (*Cluster, error) {
	if opts.Dir == "" {
		return nil, errors.New("the cluster needs a folder")
	}
	if opts.Binary == "" {
		opts.Binary = filepath.Join(opts.Root, "bin", name)
	}
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	for _, path := range []*string{&opts.Dir, &opts.Root, &opts.Binary} {
		resolved, err := canonical(*path)
		if err != nil {
			return nil, err
		}
		*path = resolved
	}
	c := &Cluster{opts: opts}
	c.etcd = c.newProcess("etcd", "--data-dir="+c.path("etcd"))
	c.apiServer = c.newProcess("kube-apiserver", "--tls-cert-file="+c.certFile(servingPair))
	c.controllers = c.newProcess("kube-controller-manager", "--kubeconfig="+c.path(controllersKubeconfig))
	c.tenure = c.newProcess(name, "--data-dir="+c.TenureDataDir())
	if err := c.ports.load(c.path(portsFile)); err != nil {
		return nil, err
	}
	return c, nil
}

// canonical gives one spelling to a path that may not exist yet, since
// processes are recognised by the paths in their arguments.
func canonical(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, os.ErrNotExist) {
		return resolved, err
	}
	parent, err := canonical(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// Up starts whatever is not running, and returns when Tenure's APIs answer
// through kube-apiserver. A Tenure that runs an older build, or with other flags, is restarted.
func (c *Cluster) Up(ctx context.Context) error {
	// The controllers come last, so that the garbage collector's first
	// discovery sees Tenure's kinds. Its next is half a minute later.
	return steps(ctx, c.startAPIServer, c.Install, c.ensureTenure, c.startControllers)
}

// StartControlPlane starts etcd, kube-apiserver and the controllers, without Tenure.
func (c *Cluster) StartControlPlane(ctx context.Context) error {
	return steps(ctx, c.startAPIServer, c.startControllers)
}

// Down stops every process and keeps the data.
func (c *Cluster) Down() error {
	return errors.Join(c.controllers.stop(), c.tenure.stop(), c.apiServer.stop(), c.etcd.stop())
}

// Kill is Down without the grace, for a cluster whose data is not wanted.
func (c *Cluster) Kill() error {
	return errors.Join(c.controllers.kill(), c.tenure.kill(), c.apiServer.kill(), c.etcd.kill())
}

// Dir is the cluster's folder.
func (c *Cluster) Dir() string { return c.opts.Dir }

// Kubeconfig is the path of the administrator's kubeconfig.
func (c *Cluster) Kubeconfig() string { return c.path(adminKubeconfig) }

// Config is the administrator's client configuration, with no rate limit.
func (c *Cluster) Config() (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig of the cluster in %s: %w", c.opts.Dir, err)
	}
	config.QPS = -1
	return config, nil
}

// Kubectl is the path of a kubectl that matches the cluster.
func (c *Cluster) Kubectl() string { return c.path("bin", kubectl) }

func (c *Cluster) path(elem ...string) string {
	return filepath.Join(c.opts.Dir, filepath.Join(elem...))
}

func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(w, format+"\n", args...)
}

func steps(ctx context.Context, all ...func(context.Context) error) error {
	for _, step := range all {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
