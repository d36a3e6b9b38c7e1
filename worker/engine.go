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

// An engineLoop probes one engine, and feeds it jobs while it is healthy.
type engineLoop struct {
	worker *Worker
	engine *gpu.Engine
	slots  *slots
	// offer is nil until the first probe, and empty while the engine is down.
	offer    atomic.Pointer[gpu.Offer]
	probeNow wait.Signal
}

func newEngineLoop(w *Worker, engine *gpu.Engine) *engineLoop {
	return &engineLoop{worker: w, engine: engine, slots: newSlots(w.InteractiveSlots), probeNow: wait.NewSignal()}
}

// run takes jobs until ctx ends. Their generations last until generating does.
func (e *engineLoop) run(ctx, generating context.Context) {
	log := e.worker.Log.With("engine", e.engine.String())
	stopServing := func() {}
	defer func() { stopServing() }()
	began := time.Now()
	loggedError := ""
	for {
		offer, err := e.engine.Probe(ctx)
		if ctx.Err() != nil {
			return
		}
		if !reflect.DeepEqual(&offer, e.offer.Load()) {
			stopServing()
			stopServing = e.serve(ctx, generating, offer)
			e.offer.Store(&offer)
			e.worker.changed.Notify()
			if err == nil {
				log.Info("the engine is up", "kind", offer.Models[0].Engine, "models", len(offer.Models), "slots", offer.Slots)
			}
		}
		delay := probeWhileDown
		switch {
		case err == nil:
			delay = wait.UntilNextTick(probeWhileUp)
			loggedError = ""
		case err.Error() != loggedError && time.Since(began) > quietStart:
			log.Warn("waiting for the engine", "error", err)
			loggedError = err.Error()
		}
		select {
		case <-ctx.Done():
			return
		case <-e.probeNow:
		case <-time.After(delay):
		}
	}
}

// serve pulls jobs and counts tokens for an offer, until stop is called.
func (e *engineLoop) serve(ctx, generating context.Context, offer gpu.Offer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	e.slots.resize(offer.Slots)
	var loops sync.WaitGroup
	for _, model := range offer.Models {
		counts := e.worker.Bus.ServeCounts(ctx, model.Name, func(ctx context.Context, p *events.Prompt) events.Count {
			return e.engine.Count(ctx, model, p)
		})
		context.AfterFunc(ctx, counts.Cancel)
		decodes := e.worker.Bus.ServeDecodes(ctx, model.Name, func(ctx context.Context, ids []int) events.Decoded {
			return e.engine.Decode(ctx, model, ids)
		})
		context.AfterFunc(ctx, decodes.Cancel)
		for _, background := range []bool{false, true} {
			loops.Go(func() { e.pull(ctx, generating, model, background) })
		}
	}
	return func() {
		cancel()
		loops.Wait()
	}
}

// pull asks for as many jobs as there are free slots. Lanes share the slots, so
// a job may find them taken after all, and goes back.
func (e *engineLoop) pull(ctx, generating context.Context, model events.Model, background bool) {
	puller := e.worker.Bus.Puller(bus.Lane{Model: model.Name, Background: background})
	for ctx.Err() == nil {
		free, changed := e.slots.free(background)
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
			acquired := round.Err() == nil && e.slots.acquire(job.Background)
			if !acquired {
				// Stop asking first, or the job would come straight back here.
				endRound()
				job.GiveBack()
				return
			}
			e.worker.runs.Go(func() { e.execute(generating, model, job) })
		})
		endRound()
		if err != nil {
			e.worker.Log.Debug("could not pull jobs", "error", err)
			wait.For(ctx, retryAfter)
		}
	}
}
