// Command tenure is the aggregated API server and its engine.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/server"
)

// gcPercent is below Go's 100 to lower the peak of memory. The extra collections
// hardly slow the engine, which mostly waits for kube-apiserver.
const gcPercent = 75

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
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
