package worker

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/tracing"
)

// execute runs one job in a slot that has been taken for it, and returns when
// the projector has all of it.
func (s *station) execute(generating context.Context, model events.Model, job *bus.Delivery) {
	w := s.worker
	r := w.link(job.Partition).open(&job.Job)
	ctx, cancel := context.WithCancel(generating)
	defer cancel()
	defer context.AfterFunc(r.stopped, cancel)()

	r.send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: job.Attempt, Run: r.id, Worker: w.Name, Model: model.Brief(), StrictFinish: w.StrictFinish,
	}})
	closed := events.CloseReleased
	if prompt := s.claim(ctx, r, job); prompt != nil {
		traced, span := tracing.Start(tracing.Under(ctx, prompt.Request.Trace), "generate")
		closed = s.engine.Generate(traced, model, prompt, r.send, r.link.pace)
		span.SetAttributes(tracing.Response(job.ResponseID), attribute.Int("respool.attempt", job.Attempt), attribute.String("respool.closed", closed))
		span.End()
	}
	switch {
	case closed == events.CloseDone || closed == events.CloseEOF:
	case ctx.Err() != nil:
		closed = events.CloseReleased
	default:
		w.Log.Warn("lost the engine", "response", job.ResponseID, "engine", s.engine.String(), "how", closed)
		s.doubt.Notify()
	}
	r.send(events.Delta{Kind: events.KindClose, Text: closed})
	s.slots.release(job.Background)
	<-r.stopped.Done()
}

// claim waits to hear that this run owns the attempt, and gives its prompt. It
// gives nil if there is nothing to generate.
func (s *station) claim(ctx context.Context, r *run, job *bus.Delivery) *events.Prompt {
	var encoded []byte
	for waiting := true; waiting; {
		select {
		case encoded = <-r.granted:
			waiting = false
		case <-time.After(bus.AckWait / 3):
			job.Keep()
		case <-ctx.Done():
			if r.stopped.Err() != nil {
				job.Done()
			} else {
				job.GiveBack()
			}
			return nil
		}
	}
	job.Done()
	if len(encoded) == 0 {
		// It comes back empty for a response that has ended.
		if encoded, _ = s.worker.Bus.FetchPrompt(ctx, &job.Job); len(encoded) == 0 {
			return nil
		}
	}
	prompt, err := events.DecodePrompt(encoded)
	if err != nil {
		r.send(events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "The worker could not read the prompt: " + err.Error()}})
	}
	return prompt
}
