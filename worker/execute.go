package worker

import (
	"context"
	"hash/crc32"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/protocol/uplink"
	"respool/internal/tracing"
)

// execute runs one job in a slot that has been acquired for it, and returns when
// the projector has all of it.
func (e *engineLoop) execute(generating context.Context, model events.Model, job *bus.Delivery) {
	w := e.worker
	r := w.link(job.Partition).open(job.Job)
	ctx, cancel := context.WithCancel(generating)
	defer cancel()
	unlink := context.AfterFunc(r.stopped, cancel)
	defer unlink()

	r.send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: job.Attempt, Run: r.id, Worker: w.Name, ShowsPresence: true, Model: model.Brief(), StrictFinish: w.StrictFinish,
	}})
	closed := events.CloseReleased
	prompt := e.awaitPrompt(ctx, r, job)
	if prompt != nil {
		prompt.Seed = seedOf(job.ResponseID)
		traced, span := tracing.Start(tracing.Under(ctx, prompt.Request.Trace), "generate")
		closed = e.engine.Generate(traced, model, prompt, r.send, r.link.pace)
		span.SetAttributes(
			tracing.Response(job.ResponseID), attribute.Int("respool.attempt", job.Attempt), attribute.String("respool.closed", closed))
		span.End()
	}
	switch {
	case closed == events.CloseDone || closed == events.CloseEOF:
		// The engine ended the stream itself.
	case ctx.Err() != nil:
		// This worker broke the stream off, so the response is not charged an attempt.
		closed = events.CloseReleased
	default:
		w.Log.Warn("lost the engine", "response", job.ResponseID, "engine", e.engine.String(), "how", closed)
		e.probeNow.Notify()
	}
	r.send(events.Delta{Kind: events.KindClose, Text: closed})
	e.slots.release(job.Background)
	<-r.stopped.Done()
}

// seedOf derives a seed from a response's random id, so that every worker has the same one. It is positive, and fits any engine's integer.
func seedOf(responseID string) int { return 1 + int(crc32.ChecksumIEEE([]byte(responseID))>>2) }

// awaitPrompt returns the run's prompt once it owns its attempt, or nil if there is nothing to generate.
func (e *engineLoop) awaitPrompt(ctx context.Context, r *run, job *bus.Delivery) *events.Prompt {
	grant, granted := awaitGrant(ctx, r, job)
	if !granted {
		return nil
	}
	encoded := grant.Prompt
	if grant.Kind == uplink.GrantedWithoutPrompt {
		encoded, _ = e.worker.Bus.FetchPrompt(ctx, &job.Job) // it fails only when ctx ends
	}
	// A fetched prompt is empty if the response has ended.
	if len(encoded) == 0 {
		return nil
	}
	prompt, err := events.DecodePrompt(encoded)
	if err != nil {
		r.send(events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "The worker could not read the prompt: " + err.Error()}})
	}
	return prompt
}

// awaitGrant waits for the projector's answer to the run's claim, and keeps the job from other workers meanwhile.
func awaitGrant(ctx context.Context, r *run, job *bus.Delivery) (uplink.Update, bool) {
	for {
		select {
		case grant := <-r.granted:
			job.Done()
			return grant, true
		case <-time.After(bus.AckWait / 3):
			job.Keep()
		case <-ctx.Done():
			if r.stopped.Err() != nil {
				job.Done() // another run has the attempt, or it is over
			} else {
				job.GiveBack() // this worker is stopping
			}
			return uplink.Update{}, false
		}
	}
}
