package e2e

import (
	"fmt"
	"strings"
)

// TrySetPhase asks for a permit's phase, as a reviewer does.
func (f *fixture) TrySetPhase(permit ref, phase string) error {
	f.t.Helper()
	return f.TryPatch(permit, fmt.Sprintf(`{status: {phase: %q}}`, phase), "status")
}

// SetPhase is TrySetPhase that must succeed.
func (f *fixture) SetPhase(permit ref, phase string) {
	f.t.Helper()
	f.Must(f.TrySetPhase(permit, phase))
}

// WaitPhase waits until a permit is in a phase.
func (f *fixture) WaitPhase(permit ref, phase string) object {
	f.t.Helper()
	return f.WaitFor(permit, func(o object) error {
		if got := o.Text("status", "phase"); got != phase {
			return fmt.Errorf("want phase %s, got %s: %s%s", phase, got, o.Condition("Ready").Message, describeFailures(o))
		}
		return nil
	})
}

// expireIfPermit ends a permit, since most phases refuse deletion. One that is
// already expired or gone needs nothing.
func (f *fixture) expireIfPermit(r ref) {
	if kind, _, _ := strings.Cut(r.Kind, "."); kind != "ResourcePermit" {
		return
	}
	if _, err := f.TryGet(r); err == nil {
		_ = f.TrySetPhase(r, "Expired")
	}
}
