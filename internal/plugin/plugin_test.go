package plugin

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/tenure-k8s/tenure/internal/version"
)

func TestProgramAnswersToTheNameItWasCalledBy(t *testing.T) {
	for commandLine, want := range map[string]struct {
		status int
		output string
	}{
		"kubectl-tenure -v":                          {0, "version " + version.String()},
		"kubectl-tenure review --help":               {0, "kubectl tenure review"},
		"kubectl-tenure completion zsh":              {0, "#compdef"},
		"kubectl-tenure diff --no-such-flag":         {2, "error: unknown flag"},
		"kubectl_complete-tenure doc":                {0, "doctor"},
		"bin/kubectl-resource_permits expire --help": {0, "kubectl resource-permits expire"},
		"bin/kubectl-resource_permits doctor":        {1, "unknown command"},
		"kubectl_complete-resource_permits act":      {0, "activate"},
	} {
		var output strings.Builder
		status := Run(t.Context(), strings.Fields(commandLine), genericiooptions.IOStreams{Out: &output, ErrOut: &output})
		if status != want.status || !strings.Contains(output.String(), want.output) {
			t.Errorf("%s: got status %d and\n%s\nwant status %d and %q", commandLine, status, &output, want.status, want.output)
		}
	}
}
