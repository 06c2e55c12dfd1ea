// Command tenure is the aggregated API server and its engine.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/util/feature"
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
	// This check decodes every stored object each five minutes, which would be most of the work of a large idle server.
	utilruntime.Must(feature.DefaultMutableFeatureGate.OverrideDefault(features.DetectCacheInconsistency, false))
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
