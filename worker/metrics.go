package worker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/events"
	"respool/internal/schedule"
)

func (w *Worker) registerMetrics() {
	gauge := func(name, help string, read func(events.Announcement) float64) {
		promauto.With(w.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			a, _ := w.describe()
			return read(a)
		})
	}
	total := func(count func(events.EngineState) int) func(events.Announcement) float64 {
		return func(a events.Announcement) (sum float64) {
			for _, engine := range a.Engines {
				sum += float64(count(engine))
			}
			return sum
		}
	}
	gauge("respool_projector_lag_seconds", "How long this worker's oldest frame has waited for a commit.",
		func(a events.Announcement) float64 { return a.LagSeconds })
	gauge("respool_slots", "Slots that this worker's engines have now.", total(func(e events.EngineState) int { return e.Slots }))
	gauge("respool_slots_busy", "Slots in use.", total(func(e events.EngineState) int { return e.Busy }))
	for _, health := range []schedule.Health{schedule.Up, schedule.Busy, schedule.Out, schedule.OnTrial, schedule.Down} {
		options := prometheus.GaugeOpts{
			Name: "respool_engines", Help: "This worker's engines, by health.", ConstLabels: prometheus.Labels{"health": string(health)},
		}
		promauto.With(w.Metrics).NewGaugeFunc(options, func() (count float64) {
			for _, status := range w.board.statuses(len(w.engines)) {
				if status.Health == health {
					count++
				}
			}
			return count
		})
	}
}
