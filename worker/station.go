package worker

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"respool/events"
	"respool/gpu"
	"respool/internal/bus"
	"respool/internal/wait"
)

const (
	probeWhileUp   = 2 * time.Second
	probeWhileDown = 250 * time.Millisecond
	// headStart lets interactive jobs take a freed slot before background ones do.
	headStart = 15 * time.Millisecond
	// quietStart is how long an engine may take to come up before that is logged.
	quietStart = 2 * time.Second
)

// A station feeds one engine, while that is healthy.
type station struct {
	worker *Worker
	engine *gpu.Engine
	slots  *slots
	// offer is nil until the first probe, and empty while the engine is down.
	offer atomic.Pointer[gpu.Offer]
	// doubt brings the next probe forward.
	doubt wait.Signal
}

func newStation(w *Worker, engine *gpu.Engine) *station {
	return &station{worker: w, engine: engine, slots: newSlots(w.InteractiveSlots), doubt: wait.NewSignal()}
}

// run takes jobs until ctx ends. Their generations last until generating does.
func (s *station) run(ctx, generating context.Context) {
	log := s.worker.Log.With("engine", s.engine.String())
	stop := func() {}
	defer func() { stop() }()
	for began, complaint := time.Now(), ""; ; {
		offer, err := s.engine.Probe(ctx)
		if ctx.Err() != nil {
			return
		}
		if !reflect.DeepEqual(&offer, s.offer.Load()) {
			stop()
			stop = s.serve(ctx, generating, offer)
			s.offer.Store(&offer)
			s.worker.changed.Notify()
			if err == nil {
				log.Info("the engine is up", "kind", offer.Models[0].Engine, "models", len(offer.Models), "slots", offer.Slots)
			}
		}
		delay := wait.UntilNextTick(probeWhileUp)
		if err == nil {
			complaint = ""
		} else if delay = probeWhileDown; err.Error() != complaint && time.Since(began) > quietStart {
			complaint = err.Error()
			log.Warn("waiting for the engine", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.doubt:
		case <-time.After(delay):
		}
	}
}

// serve pulls jobs and counts tokens for an offer, until stop is called.
func (s *station) serve(ctx, generating context.Context, offer gpu.Offer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	s.slots.resize(offer.Slots)
	var loops sync.WaitGroup
	for _, model := range offer.Models {
		counts := s.worker.Bus.ServeCounts(ctx, model.Name, func(ctx context.Context, p *events.Prompt) events.Count {
			return s.engine.Count(ctx, model, p)
		})
		context.AfterFunc(ctx, counts.Cancel)
		for _, background := range []bool{false, true} {
			loops.Go(func() { s.pull(ctx, generating, model, background) })
		}
	}
	return func() {
		cancel()
		loops.Wait()
	}
}

// pull asks for as many jobs as there are free slots. Lanes share the slots, so
// a job may find them taken after all, and goes back.
func (s *station) pull(ctx, generating context.Context, model events.Model, background bool) {
	puller := s.worker.Bus.Puller(bus.Lane{Model: model.Name, Background: background})
	for ctx.Err() == nil {
		free, changed := s.slots.free(background)
		if free <= 0 {
			select {
			case <-ctx.Done():
			case <-changed:
			}
			if background {
				wait.For(ctx, headStart)
			}
			continue
		}
		round, endRound := context.WithCancel(ctx)
		err := puller.Pull(round, free, func(job *bus.Delivery) {
			if round.Err() != nil || !s.slots.take(job.Background) {
				// Stop asking first, or the job would come straight back here.
				endRound()
				job.GiveBack()
				return
			}
			s.worker.runs.Go(func() { s.execute(generating, model, job) })
		})
		endRound()
		if err != nil {
			s.worker.Log.Debug("could not pull jobs", "error", err)
			wait.For(ctx, retryAfter)
		}
	}
}
