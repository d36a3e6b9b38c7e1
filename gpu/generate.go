package gpu

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"respool/events"
	"respool/internal/chatstream"
	"respool/internal/schedule"
)

const (
	// usageTimeout is how long usage may lag behind a finish reason or an error.
	usageTimeout = 10 * time.Second
	// drainTimeout is how long the end of the body may lag behind [DONE]. Reading it
	// lets the connection be used again.
	drainTimeout = 50 * time.Millisecond
)

var errStalled = errors.New("the engine makes no progress")

// Generate runs one attempt, emits its raw deltas, and returns how it closed,
// as one of the events.Close constants. Ending ctx frees the engine's slot.
// Pace returns the least time between two reads of a stream that has no backlog.
func (e *Engine) Generate(
	ctx context.Context, model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration,
) (closed string) {
	return e.generate(ctx, model, prompt, emit, pace, nil)
}

func (e *Engine) generate(
	ctx context.Context, model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration, replies *replies,
) (closed string) {
	// A panic over one engine's reply must not end the worker's other generations.
	defer func() {
		if cause := recover(); cause != nil {
			message := fmt.Sprint("The worker could not read the engine's reply: ", cause)
			emit(chatstream.ErrorDelta(chatstream.Clip(message, chatstream.MaxMessage)))
			closed = events.CloseBroken
		}
	}()
	model = e.loaded(ctx, model)
	if problem := model.Refusal(prompt); problem != nil {
		emit(chatstream.RefusedDelta(events.CodeInvalidPrompt, problem.Message))
		return events.CloseEOF
	}
	g := e.newGeneration(model, pace)
	emit = g.hidingSharedCache(prompt, emit)
	g.replies = replies
	if prompt.Resume != nil && prompt.Resume.Transcript == nil {
		return g.continueFirstVersion(ctx, prompt, emit)
	}
	return g.runRecoveringUsage(ctx, prompt, emit)
}

// A generation is what the requests of one call of Generate share. Truncation and
// continuation can make more than one.
type generation struct {
	engine *Engine
	model  events.Model
	kind   *kind
	// format is the raw format that the model is configured with, or "" if the engine parses its output.
	format string
	pace   func() time.Duration
	// variant is zero for the request that is tried first.
	variant variant
	// firstPrompt, unless it is nil, keeps what showFirst has returned, for the other ways to go on.
	firstPrompt *shownOnce
	// replies is nil unless the generation is an Attempt's.
	replies *replies
}

func (e *Engine) newGeneration(model events.Model, pace func() time.Duration) generation {
	return generation{engine: e, model: model, kind: kindOf(model.Engine), format: e.Format(model), pace: pace}
}

// generate has the engine answer a prompt. If the prompt has text to resume from, that is prefilled.
//
// Each of these steps calls the next, and may discard what it gets and call it again with another request:
// runTruncating, runWithToolsAndFormat, runSparingThought, runConceding, runWhenFree, and run.
func (g generation) generate(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if prompt.Request.Truncate {
		return g.runTruncating(ctx, prompt, emit)
	}
	return g.runWithToolsAndFormat(ctx, prompt, emit)
}

// run makes the request for a prompt.
func (g generation) run(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	return g.send(ctx, func(ctx context.Context) (plan, error) { return g.plan(ctx, prompt) }, emit)
}

// A planner makes a request, for which it may ask the engine questions.
type planner func(context.Context) (plan, error)

// readyMade returns the planner of a request that is already made.
func readyMade(p plan) planner {
	return func(context.Context) (plan, error) { return p, nil }
}

// send makes one request, and gives up on an engine that makes no progress.
func (g generation) send(ctx context.Context, makePlan planner, emit func(events.Delta)) string {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The timer first bounds the wait for the reply's headers. Then a stallReader takes it over.
	stallTimer := time.AfterFunc(g.engine.config.Timeout, func() { cancel(errStalled) })
	defer stallTimer.Stop()

	closed := g.request(ctx, makePlan, stallTimer, emit)
	if closed == events.CloseBroken && errors.Is(context.Cause(ctx), errStalled) {
		return events.CloseStalled
	}
	return closed
}

func (g generation) request(ctx context.Context, makePlan planner, stallTimer *time.Timer, emit func(events.Delta)) string {
	deadline := time.Now().Add(g.engine.config.Timeout)
	g.replies.noteStatus(0)
	plan, err := makePlan(ctx)
	if err != nil {
		return g.closeUnanswered(ctx, err, emit)
	}
	if g.replies != nil && g.engine.retryAfter() > 0 {
		g.replies.wasTooEarly = true
		return events.CloseReleased
	}
	reply, err := g.engine.open(ctx, plan.path, plan.body, plan.header)
	if err != nil {
		return g.closeUnanswered(ctx, err, emit)
	}
	defer reply.Body.Close()
	stallTimer.Stop()
	body := &stallReader{body: reply.Body, timer: stallTimer, timeout: g.engine.config.Timeout, deadline: deadline}
	if plan.raw != nil {
		started := time.Now()
		emit(events.Delta{Kind: events.KindRaw, Raw: plan.raw})
		body.extend(time.Since(started))
	}
	return readReply(body, g.pace, emit)
}

// closeUnanswered returns how a request that got no stream closed, and emits the
// engine's error if that is what ended it.
func (g generation) closeUnanswered(ctx context.Context, err error, emit func(events.Delta)) string {
	if isDialError(err) {
		return events.CloseReleased
	}
	failure, answered := errors.AsType[*chatstream.StatusError](err)
	if !answered {
		return events.CloseBroken
	}
	g.replies.noteStatus(failure.Status)
	if isBusyStatus(failure.Status) && failure.Delta().Kind == events.KindError {
		g.engine.noteRetryAfter(failure.RetryAfter)
	}
	if failure.Loading() {
		return events.CloseReleased
	}
	// The engine, or a proxy in front of it, may be saying that it is down.
	if failure.Status == http.StatusBadGateway || failure.Status == http.StatusServiceUnavailable {
		if _, err := g.engine.Probe(ctx); err != nil && ProbeOutcome(err).Kind == schedule.Unreachable {
			return events.CloseReleased
		}
	}
	emit(failure.Delta())
	return events.CloseEOF
}
