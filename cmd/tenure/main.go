// Command tenure is the aggregated API server and its engine.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/server"
)

func main() {
	os.Exit(cli.Run(server.NewCommand(clock.RealClock{})))
}
