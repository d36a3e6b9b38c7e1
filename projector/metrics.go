package projector

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/store"
)

type metrics struct {
	outcomes   *prometheus.CounterVec
	corrected  *prometheus.CounterVec
	retries    *prometheus.CounterVec
	firstToken *prometheus.HistogramVec
	commits    prometheus.Histogram
	partitions prometheus.Gauge
	queueBytes prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) *metrics {
	auto := promauto.With(registry)
	return &metrics{
		outcomes: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "respool_responses_total", Help: "Responses that ended, by the line of the status rule that matched.",
		}, []string{"model", "status", "rule"}),
		corrected: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "respool_corrected_endings_total", Help: "Responses whose engine gave no finish reason, or a wrong one.",
		}, []string{"model", "correction"}),
		retries: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "respool_failovers_total", Help: "Attempts that were interrupted and tried again.",
		}, []string{"model"}),
		firstToken: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "respool_first_token_seconds", Help: "Time from acceptance to the commit of the first output.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 16),
		}, []string{"model"}),
		commits: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "respool_commit_seconds", Help: "Time that a group commit takes.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
		queueBytes: auto.NewGauge(prometheus.GaugeOpts{Name: "respool_job_stream_bytes", Help: "Size of the job stream, which is all that respool keeps in NATS."}),
		partitions: auto.NewGauge(prometheus.GaugeOpts{Name: "respool_partitions", Help: "Partitions that this projector holds."}),
	}
}

// observe counts a write, before the response is marked as committed.
func (m *metrics) observe(r *response, w *store.Write) {
	model := r.fold.Response().Model
	if !r.hasOutput && len(w.Items) > 0 {
		m.firstToken.WithLabelValues(model).Observe(time.Since(r.createdAt).Seconds())
	}
	if w.Attempt != nil && w.Attempt.Number > r.committed.Attempt {
		m.retries.WithLabelValues(model).Inc()
	}
	if w.End != nil {
		m.outcomes.WithLabelValues(model, string(w.End.Response.Status), w.End.Rule).Inc()
		if correction := r.fold.Correction(); correction != "" {
			m.corrected.WithLabelValues(model, string(correction)).Inc()
		}
	}
}
