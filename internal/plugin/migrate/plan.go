package migrate

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

// step is one part of a migration. A plan is worked out from the cluster as it is, and each step can be
// repeated, so running the same command again finishes a migration that was interrupted.
type step struct {
	// does is a sentence without its full stop.
	does string
	run  func(context.Context) error
}

// runner prints plans, and carries them out if it was told to.
type runner struct {
	env     *cli.Env
	execute bool
	timeout time.Duration
}

func (r *runner) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&r.execute, "execute", false, "Carry the plan out. Without this, it is only printed")
	command.Flags().DurationVar(&r.timeout, "timeout", 10*time.Minute, "How long one step may take")
}

func (r *runner) run(ctx context.Context, plan []step) error {
	for i, step := range plan {
		r.env.Out.Printf("%d. %s.\n", i+1, cli.Lines(step.does))
		if !r.execute {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, r.timeout)
		err := step.run(limited)
		cancel()
		if err != nil {
			return fmt.Errorf("step %d: %w\nRun the same command again to go on", i+1, err)
		}
	}
	switch {
	case len(plan) == 0:
		r.env.Out.Printf("There is nothing left to do.\n")
	case !r.execute:
		r.env.Out.Printf("\nNothing was changed. Add --execute to carry this out.\n")
	}
	return nil
}
