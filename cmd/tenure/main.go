// Command tenure is the aggregated API server and its engine.
package main

import (
	"fmt"
	"os"

	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/server"
)

func main() {
	cmd := server.NewCommand(clock.RealClock{})
	// A subcommand's error is for the person who ran it, so it is no log line.
	if found, _, _ := cmd.Find(os.Args[1:]); found == cmd {
		os.Exit(cli.Run(cmd))
	}
	if err := cli.RunNoErrOutput(cmd); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
