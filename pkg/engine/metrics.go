package engine

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var leading = metrics.NewGauge(&metrics.GaugeOpts{
	Name: "tenure_engine_leader",
	Help: "1 while this replica leads the engine, otherwise 0.",
})

func init() { legacyregistry.MustRegister(leading) }
