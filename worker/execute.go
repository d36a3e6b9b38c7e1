package worker

import (
	"context"
	"errors"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"respool/events"
	"respool/gpu"
	"respool/internal/bus"
	"respool/internal/protocol/slots"
	"respool/internal/protocol/uplink"
	"respool/internal/runhost"
	"respool/internal/schedule"
	"respool/internal/tracing"
	"respool/internal/wait"
)

const (
	// crashDelay is how long an engine that a request has crashed may still answer probes.
	crashDelay = 50 * time.Millisecond
	// blameTimeout bounds the probe that decides whose fault a failure is.
	blameTimeout = 2 * time.Second
)

var errPaused = errors.New("the run was paused")

// An execution runs one attempt in a slot.
type execution struct {
	worker *Worker
	slot   *slots.Run
	// delivery is nil unless the job was pulled.
	delivery *bus.Delivery
	ctx      context.Context
	cancel   context.CancelCauseFunc

	// pausing is locked while a pause is decided, and while attempt is set.
	pausing sync.Mutex
	// attempt is nil until the run has its prompt.
	attempt atomic.Pointer[gpu.Attempt]
	// hasAttempt is closed when attempt is set.
	hasAttempt chan struct{}
}

func (w *Worker) newExecution(generating context.Context, delivery *bus.Delivery) *execution {
	x := &execution{worker: w, delivery: delivery, hasAttempt: make(chan struct{})}
	x.ctx, x.cancel = context.WithCancelCause(generating)
	return x
}

func (x *execution) key() schedule.Key { return schedule.KeyOf(&x.slot.Job) }

func (x *execution) engine() *engineLoop { return x.worker.engines[x.slot.Engine] }

// Tokens makes the execution a slots.Meter.
func (x *execution) Tokens() (output int, prompt *int) {
	if attempt := x.attempt.Load(); attempt != nil {
		return attempt.Tokens()
	}
	return 0, nil
}

// execute returns when the projector has all of the run.
func (x *execution) execute() {
	w, job := x.worker, x.slot.Job
	r := w.host.Open(job)
	defer x.cancel(nil)
	unlink := context.AfterFunc(r.Stopped, func() { x.cancel(nil) })
	defer unlink()

	r.Send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: job.Attempt, Run: r.ID, Worker: w.Name, ShowsPresence: true, EngineID: x.slot.EngineID,
		Model: x.slot.Model.Brief(), StrictFinish: w.StrictFinish,
	}})
	closed, outcome := events.CloseReleased, schedule.Outcome{}
	share := &promptShare{budget: w.prompts}
	prompt := x.awaitPrompt(r, share)
	if prompt != nil {
		closed, outcome = x.generate(r, prompt)
	}
	r.Send(x.end(closed, outcome))
	<-r.Stopped.Done()
	share.release()
}

func (x *execution) generate(r *runhost.Run, prompt *events.Prompt) (closed string, outcome schedule.Outcome) {
	host, job := x.worker.host, &x.slot.Job
	prompt.Seed = seedOf(job.ResponseID)
	r.GatherFor(prompt)
	attempt := x.engine().engine.NewAttempt(x.slot.Model, prompt, r.Send, r.Pace, gpu.AttemptOptions{
		FirstOutput:       func() { host.Update(func(state *slots.State, _ time.Time) { state.FirstOutput(x.slot) }) },
		RetriesSetUpFault: x.slot.RetriesSetUpFault(),
	})
	x.pausing.Lock()
	x.attempt.Store(attempt)
	x.pausing.Unlock()
	close(x.hasAttempt)
	if x.ctx.Err() != nil {
		return events.CloseReleased, schedule.Outcome{}
	}

	var mayBegin bool
	host.Update(func(state *slots.State, now time.Time) { mayBegin = state.Begin(now, x.slot) })
	if !mayBegin {
		return events.CloseReleased, schedule.Outcome{Kind: schedule.TurnedAway}
	}
	traced, span := tracing.Start(tracing.Under(x.ctx, prompt.Request.Trace), "generate")
	defer span.End()
	closed, outcome = attempt.Run(traced)
	span.SetAttributes(
		tracing.Response(job.ResponseID), attribute.Int("respool.attempt", job.Attempt), attribute.String("respool.closed", closed))
	return closed, outcome
}

// end frees the slot, and returns the run's last delta.
func (x *execution) end(closed string, outcome schedule.Outcome) events.Delta {
	w, e := x.worker, x.engine()
	// A pause that is being decided may have stopped the deltas already.
	x.pausing.Lock()
	paused := errors.Is(context.Cause(x.ctx), errPaused)
	x.pausing.Unlock()
	blame := w.board.end(x, outcome)
	if outcome.Kind == schedule.Failed || outcome.Kind == schedule.Unreachable {
		w.Log.Warn("lost the engine", "response", x.slot.Job.ResponseID, "engine", e.engine.String(), "how", closed, "reason", outcome.Reason)
		e.probeNow.Notify()
	}

	last := events.Delta{Kind: events.KindClose, Text: events.CloseReleased}
	switch {
	case paused:
		last.Reason = events.ReleasedPaused
	case outcome.Kind == schedule.TurnedAway:
		last.Reason = events.ReleasedBusy
	case blame == slots.TheEngine, blame == slots.TheEngineIfUp && e.survived(x.ctx):
		last.Reason = events.ReleasedEngineFault
	default:
		last.Text = closed
	}
	return last
}

// survived reports whether the engine is still up after a failure.
func (e *engineLoop) survived(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, blameTimeout)
	defer cancel()
	wait.For(ctx, crashDelay)
	_, err := e.engine.Probe(ctx)
	if err != nil {
		e.probeNow.Notify()
	}
	return err == nil
}

// pause hands the run back if it can go on from where it is, and otherwise tells the dispatcher that it cannot.
func (x *execution) pause() {
	if x.slot.Job.Attempt > 1 {
		// Only the prompt says whether there is output to go on from.
		select {
		case <-x.hasAttempt:
		case <-x.ctx.Done():
			return
		}
	}
	x.pausing.Lock()
	defer x.pausing.Unlock()
	canPause := true // a first attempt that has no prompt yet has no output
	if attempt := x.attempt.Load(); attempt != nil {
		canPause = attempt.Pause(x.ctx)
	}
	if canPause {
		x.cancel(errPaused)
		return
	}
	x.worker.host.Update(func(state *slots.State, _ time.Time) { state.RefusePause(x.key()) })
}

// seedOf derives a seed from a response's random id, so that every worker has the same one. It is positive, and fits any engine's integer.
func seedOf(responseID string) int { return 1 + int(crc32.ChecksumIEEE([]byte(responseID))>>2) }

// awaitPrompt returns the run's prompt once it owns its attempt, or nil if there is nothing to generate.
func (x *execution) awaitPrompt(r *runhost.Run, share *promptShare) *events.Prompt {
	grant, granted := x.awaitGrant(r)
	if !granted {
		return nil
	}
	encoded := grant.Prompt
	if grant.Kind == uplink.GrantedWithoutPrompt {
		encoded, _ = x.worker.Bus.FetchPrompt(x.ctx, &x.slot.Job, share.awaitRoom) // it fails only when ctx ends
		// Decoding makes copies too, so the next run waits for that.
		defer share.endFetch(len(encoded))
	}
	// A fetched prompt is empty if the response has ended.
	if len(encoded) == 0 {
		return nil
	}
	prompt, err := events.DecodePrompt(encoded)
	if err != nil {
		r.Send(events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "The worker could not read the prompt: " + err.Error()}})
	}
	return prompt
}

// awaitGrant waits for the projector's answer to the run's claim.
func (x *execution) awaitGrant(r *runhost.Run) (uplink.Update, bool) {
	settle := keepDelivery(x.delivery)
	select {
	case grant := <-r.Granted:
		settle(false)
		return grant, true
	case <-x.ctx.Done():
		// The projector stops a run if another has the attempt, or if that is over.
		settle(r.Stopped.Err() == nil)
		return uplink.Update{}, false
	}
}
