package e2e

import (
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The examples follow the real calendar, so their checks open and close them by override.

// exampleApp closes the window, and then makes a Deployment that it may select.
func exampleApp(f *fixture, window ref, namespace string) (windowLab, ref) {
	f.t.Helper()
	l := windowLab{fixture: f}
	l.override(window, "Inactive", time.Now().Add(time.Hour))
	l.WaitReady(window)
	l.Eventually(func() error { return l.TryApply(labDeployment, "namespace", namespace, "name", l.ID, "replicas", "3") })
	return l, refTo("Deployment", namespace, l.ID)
}

// removeExampleApp waits until the window has let go.
func removeExampleApp(l windowLab, window, app ref) {
	l.t.Helper()
	l.Delete(window)
	l.WaitGone(window)
	l.Eventually(func() error { return l.TryDelete(app) })
}

// waitRefusal repeats a harmless change until the cluster has learnt of a freeze.
func (l windowLab) waitRefusal(try func() error, part string) {
	l.t.Helper()
	l.Eventually(func() error {
		if err := try(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), part) {
			return errors.Join(fmt.Errorf("want a refusal with %q", part), err)
		}
		return nil
	})
}

func checkNightlyDownscaleExample(f *fixture, window ref) {
	l, app := exampleApp(f, window, "storefront-test")
	l.override(window, "Active", time.Now().Add(time.Hour))
	l.waitReplicas(app, 0)
	l.waitRefusal(func() error { return l.TryPatch(app, `{spec: {replicas: 0}}`, "scale") }, l.ID+" is scaled down until")
	l.override(window, "Inactive", time.Now().Add(time.Hour))
	l.waitReplicas(app, 3)
	removeExampleApp(l, window, app)
}

func checkRolloutRestartExample(f *fixture, window ref) {
	l, app := exampleApp(f, window, "payroll-prod")
	l.Patch(app, `{metadata: {labels: {example.com/restart: weekly}}}`)
	l.override(window, "Active", time.Now().Add(time.Hour))
	start := l.waitState(window, "Active").Text("status", "windowStart")
	l.override(window, "Inactive", time.Now().Add(time.Hour))
	l.waitAtRest(window, "Finished")
	l.Equal("restartedAt", l.Get(app).Text("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"), start)
	removeExampleApp(l, window, app)
}

func checkYearEndFreezeExample(f *fixture, window ref) {
	const change = `{metadata: {annotations: {example.com/release: next}}}`
	l, app := exampleApp(f, window, "storefront-prod")
	l.Grant("${id}-responder", app.Namespace, allow("patch", "deployments.apps"))
	l.override(window, "Active", time.Now().Add(time.Hour))
	l.waitRefusal(func() error { return l.TryPatch(app, change) }, "production is frozen until")
	l.As("${id}-responder", "incident-responders").Patch(app, change)
	l.scale(app, 4)
	removeExampleApp(l, window, app)
}
