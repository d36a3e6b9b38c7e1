package dispatch

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/internal/protocol/dispatcher"
)

type metrics struct {
	leading, streamBytes         prometheus.Gauge
	assignments, warmAssignments prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	auto := promauto.With(registry)
	return &metrics{
		leading: auto.NewGauge(prometheus.GaugeOpts{Name: "respool_dispatcher", Help: "1 if this projector is the fleet's dispatcher."}),
		streamBytes: auto.NewGauge(prometheus.GaugeOpts{
			Name: "respool_job_stream_bytes", Help: "Size of the job stream, while a worker of the first release needs it.",
		}),
		assignments: auto.NewCounter(prometheus.CounterOpts{Name: "respool_assignments_total", Help: "Attempts that were given a slot."}),
		warmAssignments: auto.NewCounter(prometheus.CounterOpts{
			Name: "respool_warm_assignments_total", Help: "Assignments to an engine that had been given the start of the prompt before.",
		}),
	}
}

func (m *metrics) observe(effects *dispatcher.Effects) {
	for i := range effects.Orders {
		m.assignments.Add(float64(len(effects.Orders[i].Assign)))
	}
	m.warmAssignments.Add(float64(effects.WarmPlacements))
}
