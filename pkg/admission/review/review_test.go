package review

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
)

func TestEndpointAnswersOnlyWellFormedReviews(t *testing.T) {
	const head = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"`
	const valid = head + `, "request": {"uid": "7"}}`
	for _, c := range []struct {
		name, method, body string
		cold               bool
		code               int
		part               string
	}{
		{"the response repeats the UID", http.MethodPost, valid, false, http.StatusOK, `"uid": "7"`},
		{"cold caches decide nothing", http.MethodPost, valid, true, http.StatusServiceUnavailable, "caches"},
		{"reviews cannot be read", http.MethodGet, "", false, http.StatusMethodNotAllowed, "GET"},
		{"no request", http.MethodPost, head + "}", false, http.StatusBadRequest, "with a request"},
		{"another kind", http.MethodPost, `{"kind": "Pod", "request": {}}`, false, http.StatusBadRequest, "AdmissionReview"},
		{"not JSON", http.MethodPost, "a: b", false, http.StatusBadRequest, "JSON"},
		{"too large", http.MethodPost, strings.Repeat(" ", maxBodyBytes) + valid, false, http.StatusRequestEntityTooLarge, "limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			hook := Hook{
				Resource: "widgetreviews",
				Review:   func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse { return Allow() },
				Synced:   func() bool { return !c.cold },
			}
			got := httptest.NewRecorder()
			endpoint{hook}.ServeHTTP(got, httptest.NewRequest(c.method, hook.path(), strings.NewReader(c.body)))
			if got.Code != c.code || !strings.Contains(got.Body.String(), c.part) {
				t.Errorf("got %d %s, want %d with %q", got.Code, got.Body, c.code, c.part)
			}
		})
	}
}
