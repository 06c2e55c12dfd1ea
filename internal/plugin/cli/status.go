package cli

import (
	"strconv"

	"github.com/spf13/cobra"
)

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
