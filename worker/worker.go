// Package worker announces its engines' models, takes jobs, and publishes what
// the engines say as frames of raw deltas. It needs NATS and nothing else: it
// never touches Postgres, and never interprets text.
package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"respool/events"
	"respool/gpu"
	"respool/internal/bus"
	"respool/internal/pause"
)

const (
	announceEvery = 10 * time.Second
	retryAfter    = 100 * time.Millisecond
	// farewell is how long a stopping worker waits for its last frames to be committed.
	farewell = 3 * time.Second
)

// Config is what a Worker needs.
type Config struct {
	Name    string
	Engines []*gpu.Engine
	Bus     *bus.Bus
	Log     *slog.Logger
	// StrictFinish makes a missing finish reason an interruption.
	StrictFinish bool
	// DrainTimeout is how long running generations may go on after the worker
	// is told to stop. Then they are given back.
	DrainTimeout time.Duration
}

// A Worker serves its engines.
type Worker struct {
	Config
	stations []*station
	changed  pause.Bell
	runs     sync.WaitGroup

	mu        sync.Mutex
	links     map[int]*link
	announced []events.Model
	settled   bool
}

// New makes a worker. Its engines need not be up.
func New(config Config) *Worker {
	w := &Worker{Config: config, changed: pause.NewBell(), links: map[int]*link{}}
	for _, engine := range config.Engines {
		w.stations = append(w.stations, newStation(w, engine))
	}
	return w
}

// Announced gives the models that the APIs were last told of. It reports false
// until every engine has been tried and those that are up have been announced.
func (w *Worker) Announced() ([]events.Model, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.announced, w.settled
}

// Run works until ctx ends, and then drains.
func (w *Worker) Run(ctx context.Context) error {
	generating, giveBack := context.WithCancel(context.WithoutCancel(ctx))
	defer giveBack()
	var loops sync.WaitGroup
	for _, s := range w.stations {
		loops.Go(func() { s.run(ctx, generating) })
	}
	w.announce(ctx)
	loops.Wait()

	idle := make(chan struct{})
	go func() {
		w.runs.Wait()
		close(idle)
	}()
	for _, patience := range []time.Duration{w.DrainTimeout, farewell} {
		select {
		case <-idle:
		case <-time.After(patience):
		}
		giveBack()
	}
	w.mu.Lock()
	for _, l := range w.links {
		l.close()
	}
	w.mu.Unlock()
	<-idle
	return nil
}

func (w *Worker) announce(ctx context.Context) {
	for {
		models, settled := w.offered()
		wait := announceEvery
		if len(models) > 0 && w.Bus.Announce(ctx, events.Announcement{Worker: w.Name, Models: models}) != nil {
			wait = retryAfter
		} else {
			w.mu.Lock()
			w.settled = w.settled || settled
			if len(models) > 0 {
				w.announced = models
			}
			w.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		case <-time.After(wait):
		}
	}
}

// offered lists the healthy engines' models, and reports whether every engine
// has been tried.
func (w *Worker) offered() (models []events.Model, tried bool) {
	tried = true
	for _, s := range w.stations {
		offer := s.offer.Load()
		if offer == nil {
			tried = false
			continue
		}
		for _, model := range offer.Models {
			if !slices.ContainsFunc(models, func(m events.Model) bool { return m.Name == model.Name }) {
				models = append(models, model)
			}
		}
	}
	return models, tried
}

func (w *Worker) link(partition int) *link {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.links[partition] == nil {
		w.links[partition] = openLink(w.Bus, partition)
	}
	return w.links[partition]
}
