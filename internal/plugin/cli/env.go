// Package cli is what the plugin's commands share: the user's connection, the
// terminal, output formats, completion and exit statuses.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/version"
	"github.com/tenure-k8s/tenure/pkg/client"
	"github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned"
)

// The client's rate limit. The cluster's priority and fairness is the real one.
const requestRate, requestBurst = 200, 400

// fieldManager starts the user agent, from which the cluster names the manager of every write.
// It must not start with "kubectl", since Flux removes the fields of such managers.
const fieldManager = "tenure-plugin"

// Env is a command's surroundings.
type Env struct {
	In       io.Reader
	Out, Err *Screen
	// Connect returns the user's clients. It makes no request, and commands that need no cluster never call it.
	Connect func() (*Cluster, error)

	flags *genericclioptions.ConfigFlags
}

// Cluster is reached with the user's own credentials.
type Cluster struct {
	Config *rest.Config
	// Tenure follows the names that are served. With the other clients, ask Served.
	Tenure   versioned.Interface
	Kube     kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Mapper knows short names too.
	Mapper meta.RESTMapper
	// Namespace is that of -n, or else of the context.
	Namespace string

	names func() names.Own
}

// NewEnv returns an Env on the given streams.
func NewEnv(streams genericiooptions.IOStreams) *Env {
	e := &Env{In: streams.In, Out: newScreen(streams.Out), Err: newScreen(streams.ErrOut), flags: genericclioptions.NewConfigFlags(true)}
	e.Connect = sync.OnceValues(e.connect)
	return e
}

// AddFlags gives a command and its children kubectl's connection flags.
func (e *Env) AddFlags(root *cobra.Command) {
	e.flags.AddFlags(root.PersistentFlags())
	e.completeFlags(root)
}

// NamespaceFlag is the value of -n, or empty.
func (e *Env) NamespaceFlag() string { return *e.flags.Namespace }

// Connection holds the flags by which the user chose a cluster. None of them is a secret.
type Connection struct{ Kubeconfig, Context, Cluster, Server, User string }

// Connection is for the commands that we print, which must reach the same cluster.
func (e *Env) Connection() Connection {
	f := e.flags
	return Connection{*f.KubeConfig, *f.Context, *f.ClusterName, *f.APIServer, *f.AuthInfoName}
}

// Interactive reports whether somebody can be asked a question.
func (e *Env) Interactive() bool { return isTerminal(e.In) && e.Out.Terminal }

func (e *Env) connect() (*Cluster, error) {
	loader := e.flags.ToRawKubeConfigLoader()
	// Without this the flags' defaults would have us try a local port.
	if raw, err := loader.RawConfig(); err == nil && cmp.Or(raw.CurrentContext, *e.flags.Context, *e.flags.ClusterName, *e.flags.APIServer) == "" {
		if _, err := rest.InClusterConfig(); err != nil {
			return nil, fmt.Errorf("no cluster is configured: set %s, or pass --kubeconfig or --context", clientcmd.RecommendedConfigPathEnvVar)
		}
	}
	config, err := e.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = requestRate, requestBurst
	config.UserAgent = fieldManager + "/" + version.String()
	config.WarningHandler = rest.NewWarningWriter(e.Err, rest.WarningWriterOptions{Deduplicate: true, Color: e.Err.colour})

	c := &Cluster{Config: config}
	c.names = sync.OnceValue(c.discoverNames)
	var errs [6]error
	c.Tenure, errs[0] = client.NewForConfig(config)
	c.Kube, errs[1] = kubernetes.NewForConfig(config)
	c.Dynamic, errs[2] = dynamic.NewForConfig(config)
	c.Metadata, errs[3] = metadata.NewForConfig(config)
	c.Mapper, errs[4] = e.flags.ToRESTMapper()
	c.Namespace, _, errs[5] = loader.Namespace()
	return c, errors.Join(errs[:]...)
}

// ExitStatus ends a command with that status and no further message.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// OneIsAnAnswer annotates a command whose status 1 is a result, so that its failures exit with 2.
const OneIsAnAnswer = "one-is-an-answer"

// FailureStatus is the exit status of a command that has failed.
func FailureStatus(command *cobra.Command) int {
	if _, ok := command.Annotations[OneIsAnAnswer]; ok {
		return 2
	}
	return 1
}
