package server

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

func TestReadinessSaysWhatIsWrong(t *testing.T) {
	failure := errors.New("connection refused")
	mux := http.NewServeMux()
	check := healthz.NamedCheck("etcd", func(*http.Request) error { return failure })
	healthz.InstallReadyzHandler(mux, withLoggedCauses([]healthz.HealthChecker{check})...)
	var log strings.Builder
	ctx := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))
	probe := func(path string, code int, text string) {
		t.Helper()
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
		if answer.Code != code || !strings.Contains(answer.Body.String(), text) {
			t.Errorf("%s answers %d %q, want %d with %q", path, answer.Code, answer.Body, code, text)
		}
	}

	probe("/readyz", http.StatusInternalServerError, "[-]etcd failed")
	probe("/readyz/etcd", http.StatusInternalServerError, "connection refused")
	failure = errors.New("no leader")
	probe("/readyz", http.StatusInternalServerError, "[-]etcd failed")
	failure = nil
	probe("/readyz", http.StatusOK, "ok")
	probe("/readyz", http.StatusOK, "ok")

	for _, line := range []string{`check="etcd" cause="connection refused"`, `cause="no leader"`, "Readiness check passes"} {
		if count := strings.Count(log.String(), line); count != 1 {
			t.Errorf("the log has %s %d times, want once:\n%s", line, count, log.String())
		}
	}
}
