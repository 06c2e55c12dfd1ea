package windows

import (
	"github.com/spf13/cobra"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

// Commands returns the package's commands.
func Commands(*cli.Env) []*cobra.Command { return nil }
