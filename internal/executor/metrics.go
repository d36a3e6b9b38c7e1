package executor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/events"
	"respool/internal/executor/mcpclient"
	"respool/internal/protocol/slots"
)

type metrics struct {
	tasks   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer, status func() slots.Status) *metrics {
	auto := promauto.With(registry)
	gauge := func(name, help string, read func(slots.Status) int) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read(status())) })
	}
	gauge("respool_executor_slots", "Tool steps that this executor can do at once.", func(s slots.Status) int { return s.Slots })
	gauge("respool_executor_slots_busy", "Tool steps that it is doing.", func(s slots.Status) int { return s.Running })
	return &metrics{
		tasks: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "respool_mcp_tasks_total", Help: "Calls and listings of MCP tools, by how they ended.",
		}, []string{"task", "outcome"}),
		seconds: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "respool_mcp_task_seconds", Help: "How long a call or a listing takes, with its handshake.",
			Buckets: prometheus.ExponentialBuckets(0.005, 4, 9),
		}, []string{"task"}),
	}
}

func (m *metrics) observe(kind string, result mcpclient.Result, took time.Duration) {
	m.tasks.WithLabelValues(kind, label(result)).Inc()
	m.seconds.WithLabelValues(kind).Observe(took.Seconds())
}

// label is a result's outcome, except that it tells the two kinds of answer apart.
func label(result mcpclient.Result) string {
	switch {
	case result.Outcome != events.ToolAnswered:
		return string(result.Outcome)
	case result.ErrorType != "":
		return "error"
	default:
		return "result"
	}
}
