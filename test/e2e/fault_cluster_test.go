package e2e

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFaultClusterErrorsAndRestartsLoseNothing(t *testing.T) {
	l := newFaultLab(alone(t))
	// Each writer meets both, in a rise and in a fall.
	refusals := map[int]*metav1.Status{
		2: {Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Details: &metav1.StatusDetails{RetryAfterSeconds: 1}},
		4: {Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError},
	}
	for range 2 {
		var refused atomic.Int32
		l.turn(func(_ context.Context, _ faultWriter, nth int) *metav1.Status {
			if refusals[nth] != nil {
				refused.Add(1)
			}
			return refusals[nth]
		})
		l.settle()
		l.Equal("refused writes", int(refused.Load()), 3*len(refusals))
	}
	answers := map[int]bool{}
	for _, write := range l.Writes(refTo("ConfigMap", "${id}", "")) {
		answers[write.Code] = true
	}
	t.Log("the permit's writes were answered with", answers)
	l.Equal("kube-apiserver answered 429 and 500", answers[http.StatusTooManyRequests] && answers[http.StatusInternalServerError], true)

	t.Log("kube-apiserver is killed in a rise")
	release := l.turnUntil(byPermit, 3, 1)
	defer release()
	l.Must(cluster.CrashAPIServer(l.Ctx()))
	l.settle()
	l.finish()
}
