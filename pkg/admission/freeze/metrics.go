package freeze

import (
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// The names and labels are Capsule's, so that its dashboards and alerts keep working.
var (
	requestsTotal = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "change_window_admission_requests_total",
		Help: "Admission reviews, by decision: allow, deny or error.",
	}, []string{"decision"})
	warningsTotal = metrics.NewCounter(&metrics.CounterOpts{
		Name: "change_window_admission_warnings_total",
		Help: "Warnings returned with admission reviews.",
	})
	reviewSeconds = metrics.NewHistogram(&metrics.HistogramOpts{
		Name:    "change_window_admission_duration_seconds",
		Help:    "Time taken to decide an admission review.",
		Buckets: metrics.ExponentialBuckets(25e-6, 4, 10),
	})
)

func init() { legacyregistry.MustRegister(requestsTotal, warningsTotal, reviewSeconds) }

func record(response *admissionv1.AdmissionResponse, took time.Duration) {
	decision := "error"
	switch {
	case response.Allowed:
		decision = "allow"
	case response.Result.Code == http.StatusForbidden:
		decision = "deny"
	}
	requestsTotal.WithLabelValues(decision).Inc()
	warningsTotal.Add(float64(len(response.Warnings)))
	reviewSeconds.Observe(took.Seconds())
}
