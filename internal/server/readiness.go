package server

import (
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/prometheus/slis"
	"k8s.io/klog/v2"
)

// The library serves the checks' results only at /metrics/slis, which would take a second scrape.
func init() { slis.Register(legacyregistry.DefaultGatherer.(metrics.KubeRegistry)) }

// withLoggedCauses has each check log why it fails. /readyz withholds the
// cause, as anyone may ask, and the library logs it only at a raised verbosity.
func withLoggedCauses(checks []healthz.HealthChecker) []healthz.HealthChecker {
	logged := make([]healthz.HealthChecker, len(checks))
	for i, check := range checks {
		logged[i] = &loggedCheck{HealthChecker: check}
		// A wrapper would hide the group, by which a probe can exclude the check.
		if _, grouped := check.(healthz.GroupedHealthChecker); grouped {
			logged[i] = check
		}
	}
	return logged
}

// loggedCheck logs once for each change, however often it is probed.
type loggedCheck struct {
	healthz.HealthChecker
	mu    sync.Mutex
	cause string
}

// Check implements healthz.HealthChecker.
func (c *loggedCheck) Check(r *http.Request) error {
	err := c.HealthChecker.Check(r)
	logger := klog.FromContext(r.Context())
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil && err.Error() != c.cause:
		c.cause = err.Error()
		logger.Info("Not ready", "check", c.Name(), "cause", c.cause)
	case err == nil && c.cause != "":
		c.cause = ""
		logger.Info("Readiness check passes", "check", c.Name())
	}
	return err
}
