package worker

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/events"
	"respool/gpu"
	"respool/internal/wait"
)

const (
	announceEvery = 2 * time.Second
	gpusEvery     = 5 * time.Second
)

func (w *Worker) announce(ctx context.Context) {
	for {
		a, settled := w.describe()
		delay := wait.UntilNextTick(announceEvery)
		if w.Bus.Announce(ctx, a) != nil {
			delay = retryAfter
		} else {
			w.mu.Lock()
			w.settled = w.settled || settled
			if len(a.Models) > 0 {
				w.announced = a.Models
			}
			w.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		case <-time.After(delay):
		}
	}
}

func (w *Worker) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// If this is lost, the worker shows as silent for a while instead.
	_ = w.Bus.Announce(ctx, events.Announcement{Worker: w.Name, Leaving: true})
}

// describe also reports whether every engine has been tried.
func (w *Worker) describe() (a events.Announcement, tried bool) {
	a.Worker, tried = w.Name, true
	for _, s := range w.stations {
		state := events.EngineState{URL: s.engine.String(), Models: []string{}, Busy: s.slots.busy()}
		offer := s.offer.Load()
		if offer == nil {
			tried, offer = false, &gpu.Offer{}
		}
		for _, model := range offer.Models {
			state.Kind, state.Slots, state.Models = model.Engine, offer.Slots, append(state.Models, model.Name)
			if !slices.ContainsFunc(a.Models, func(m events.Model) bool { return m.Name == model.Name }) {
				a.Models = append(a.Models, model)
			}
		}
		a.Engines = append(a.Engines, state)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	a.GPUs = w.gpus
	for _, l := range w.links {
		a.LagSeconds = max(a.LagSeconds, l.lag().Seconds())
	}
	return a, tried
}

// watchGPUs runs apart from the announcements, because nvidia-smi can hang.
func (w *Worker) watchGPUs(ctx context.Context) {
	for {
		gpus, err := gpu.Discover(ctx)
		if errors.Is(err, exec.ErrNotFound) {
			return
		}
		w.mu.Lock()
		first := w.gpus == nil && gpus != nil
		w.gpus = gpus
		w.mu.Unlock()
		if first {
			w.changed.Notify()
		}
		if !wait.For(ctx, gpusEvery) {
			return
		}
	}
}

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
	gauge("respool_slots", "Slots of this worker's healthy engines.", total(func(e events.EngineState) int { return e.Slots }))
	gauge("respool_slots_busy", "Slots in use.", total(func(e events.EngineState) int { return e.Busy }))
}
