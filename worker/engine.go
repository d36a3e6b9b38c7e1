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
	"respool/internal/protocol/slots"
	"respool/internal/schedule"
	"respool/internal/wait"
)

const (
	probeWhileUp   = 2 * time.Second
	probeWhileDown = 250 * time.Millisecond
	// quietStart is how long an engine may take to come up before that is logged.
	quietStart = 2 * time.Second
)

// An engineLoop probes one engine, and serves its models while it is healthy.
type engineLoop struct {
	worker *Worker
	engine *gpu.Engine
	// index is the engine's place among the worker's.
	index int
	// offer is nil until the first probe, and empty while the engine is down.
	offer    atomic.Pointer[gpu.Offer]
	probeNow wait.Signal
}

func newEngineLoop(w *Worker, index int, engine *gpu.Engine) *engineLoop {
	return &engineLoop{worker: w, engine: engine, index: index, probeNow: wait.NewSignal()}
}

// run probes until ctx ends. The jobs that it pulls last until generating does.
func (e *engineLoop) run(ctx, generating context.Context) {
	log := e.worker.Log.With("engine", e.engine.String())
	stopServing := func() {}
	defer func() { stopServing() }()
	began := time.Now()
	loggedError, loggedSharedCache := "", false
	for {
		offer, err := e.engine.Probe(ctx)
		if ctx.Err() != nil {
			return
		}
		if e.isOnlyBusy(err) {
			offer, err = *e.offer.Load(), nil
		}
		e.noteProbe(offer, err)
		if !reflect.DeepEqual(&offer, e.offer.Load()) {
			stopServing()
			stopServing = e.serve(ctx, generating, offer)
			e.offer.Store(&offer)
			e.worker.changed.Notify()
			if err == nil {
				log.Info("the engine is up", "kind", offer.Models[0].Engine, "models", len(offer.Models), "slots", offer.Slots)
			}
		}
		if offer.SharesCache && !loggedSharedCache {
			log.Info("the engine takes no cache salt, so tenants share its prompt cache unless that is off; see --no-shared-cache")
			loggedSharedCache = true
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

// isOnlyBusy reports whether a probe's error comes from an engine that is up, and has no room for the probe either.
func (e *engineLoop) isOnlyBusy(err error) bool {
	last := e.offer.Load()
	return err != nil && gpu.ProbeOutcome(err).Kind == schedule.TurnedAway && last != nil && len(last.Models) > 0
}

func (e *engineLoop) noteProbe(offer gpu.Offer, err error) {
	var models []schedule.Model
	for _, model := range offer.Models {
		models = append(models, schedule.Model{Model: model, Format: e.engine.Format(model)})
	}
	e.worker.host.Update(func(state *slots.State, _ time.Time) {
		if err != nil {
			state.ProbeFailed(e.index, gpu.ProbeOutcome(err).Reason)
		} else {
			state.Probed(e.index, models, offer.Slots)
		}
	})
}

// serve counts tokens, decodes them and pulls jobs for an offer, until stop is called.
func (e *engineLoop) serve(ctx, generating context.Context, offer gpu.Offer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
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
			loops.Go(func() { e.pull(ctx, generating, bus.Lane{Model: model.Name, Background: background}) })
		}
	}
	return func() {
		cancel()
		loops.Wait()
	}
}
