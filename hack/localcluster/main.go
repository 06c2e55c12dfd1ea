// Command localcluster starts and stops the local cluster for the Makefile. It
// runs from the top of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
)

func main() {
	opts := localcluster.Options{Root: ".", Detach: true, Progress: os.Stdout}
	flag.StringVar(&opts.Dir, "dir", ".cluster", "the cluster's folder")
	flag.StringVar(&opts.Binary, "binary", "", "the server to run (default bin/tenure)")
	flag.BoolVar(&opts.Audit, "audit", false, "record Tenure's requests in audit.log")
	flag.Parse()
	if err := run(opts, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "localcluster:", err)
		os.Exit(1)
	}
}

func run(opts localcluster.Options, args []string) error {
	if len(args) == 0 || len(args) > 1 && args[0] != "up" {
		return errors.New("usage: localcluster [flags] up [the server's flags] | control-plane | down")
	}
	opts.ServerFlags = args[1:]
	cluster, err := localcluster.Open(opts)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch args[0] {
	case "up":
		return start(ctx, cluster, cluster.Up)
	case "control-plane":
		return start(ctx, cluster, cluster.StartControlPlane)
	case "down":
		if err := cluster.Down(); err != nil {
			return err
		}
		fmt.Println("Nothing is running in", cluster.Dir())
		return nil
	}
	return fmt.Errorf("unknown command %q: want up, control-plane or down", args[0])
}

// start leaves no half-started cluster behind.
func start(ctx context.Context, cluster *localcluster.Cluster, up func(context.Context) error) error {
	if err := up(ctx); err != nil {
		return errors.Join(err, cluster.Down())
	}
	fmt.Println("The cluster is up. Its kubeconfig is", cluster.Kubeconfig())
	return nil
}
