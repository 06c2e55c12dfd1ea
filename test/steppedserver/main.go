// Command steppedserver is the server with a clock that a test can set. It is
// a program of its own so that the shipped one has no such switch.
package main

import (
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/internal/server"
)

func main() {
	clock := newSteppedClock()
	cmd := server.NewCommand(clock)
	start := cmd.Flags().Time("clock-start", time.Now(), []string{time.RFC3339Nano}, "The time at which the clock starts.")
	socket := cmd.Flags().String("clock-socket", "", "Unix socket that takes a line with an RFC 3339 time, sets the clock, and answers ok.")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		clock.set(*start)
		listener, err := net.Listen("unix", *socket)
		if err != nil {
			return fmt.Errorf("--clock-socket: %w", err)
		}
		go serveClock(listener, clock)
		return nil
	}
	os.Exit(cli.Run(cmd))
}

func serveClock(listener net.Listener, clock *steppedClock) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			klog.ErrorS(err, "The clock can no longer be set")
			return
		}
		if err := step(conn, clock); err != nil {
			klog.ErrorS(err, "The clock was not set")
		}
	}
}

func step(conn net.Conn, clock *steppedClock) error {
	defer func() { _ = conn.Close() }()
	var text string
	if _, err := fmt.Fscanln(conn, &text); err != nil {
		return err
	}
	now, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return err
	}
	clock.set(now)
	_, err = fmt.Fprintln(conn, "ok")
	return err
}
