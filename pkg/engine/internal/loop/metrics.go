package loop

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/workqueue" // Serves the workqueue_ metrics of named queues.
)

var (
	syncs = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "tenure_queue_syncs_total",
		Help: "Finished syncs, by queue and result: success, retry or error.",
	}, []string{"name", "result"})
	lastSuccess = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "tenure_queue_last_success_timestamp_seconds",
		Help: "When a sync of the queue last succeeded, or else when the queue started.",
	}, []string{"name"})
)

func init() { legacyregistry.MustRegister(syncs, lastSuccess) }
