package gpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"respool/events"
)

const (
	// tailWait is how long usage may lag behind a finish reason or an error.
	tailWait = 10 * time.Second
	// drainWait is how long the end of the body may lag behind [DONE]. Reading it
	// lets the connection be used again.
	drainWait = 50 * time.Millisecond
	// unpaced is how long an answer is read at once, whatever the load, so that a quick one is not held up.
	unpaced = 10 * time.Millisecond
	// fullRead is the size from which a read may have left more behind.
	fullRead = 2 << 10
)

var errStalled = errors.New("the engine is silent")

// Generate runs one attempt, emits its raw deltas, and reports how it closed,
// as one of the events.Close constants. Ending ctx frees the engine's slot.
// Pace gives the least time between two reads of a stream that is keeping up.
func (e *Engine) Generate(ctx context.Context, model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration) (closed string) {
	// Whatever one engine sends, the worker's other generations go on.
	defer func() {
		if cause := recover(); cause != nil {
			emit(errorDelta(clip(fmt.Sprint("The worker could not read the engine's reply: ", cause), maxMessage)))
			closed = events.CloseBroken
		}
	}()
	if problem := model.Refusal(prompt); problem != nil {
		emit(events.Delta{Kind: events.KindRefused, Problem: &events.Problem{Code: events.CodeInvalidPrompt, Message: problem.Message}})
		return events.CloseEOF
	}
	if r := prompt.Resume; r != nil && (r.Engine != model.Engine || r.Model != model.SourceName() || r.Format != e.format(model) && r.Format != "") {
		emit(errorDelta("The answer was begun on another model or kind of engine, which this one cannot continue."))
		return events.CloseEOF
	}

	if prompt.Request.Truncate {
		return e.truncating(ctx, model, prompt, emit, pace)
	}
	return e.watched(ctx, model, prompt, emit, pace)
}

// watched makes one request, and gives up on an engine that falls silent.
func (e *Engine) watched(ctx context.Context, model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration) string {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := &watchdog{patience: e.config.Timeout, pace: pace}
	watch.timer = time.AfterFunc(watch.patience, func() { cancel(errStalled) })
	defer watch.timer.Stop()

	closed := e.generate(ctx, model, prompt, watch, emit)
	if closed == events.CloseBroken && errors.Is(context.Cause(ctx), errStalled) {
		return events.CloseStalled
	}
	return closed
}

func (e *Engine) generate(ctx context.Context, model events.Model, prompt *events.Prompt, watch *watchdog, emit func(events.Delta)) string {
	plan, err := e.plan(ctx, model, prompt)
	if err != nil {
		return e.failed(ctx, err, emit)
	}
	body, err := e.open(ctx, plan.path, plan.body)
	if err != nil {
		return e.failed(ctx, err, emit)
	}
	defer body.Close()
	if plan.raw != nil {
		emit(events.Delta{Kind: events.KindRaw, Raw: plan.raw})
	}
	watch.body = body
	closed := ReadStream(watch, func(d events.Delta) {
		if d.Kind == events.KindFinish || d.Problem != nil {
			watch.patience, watch.pace = min(watch.patience, tailWait), nil
		}
		if watch.silent = 0; watch.begunAt.IsZero() {
			watch.begunAt = time.Now()
		}
		emit(d)
	})
	if closed == events.CloseDone {
		watch.patience, watch.silent, watch.pace = drainWait, 0, nil
		_, _ = io.CopyN(io.Discard, watch, 1024)
	}
	return closed
}

// failed accounts for a request that got no stream.
func (e *Engine) failed(ctx context.Context, err error, emit func(events.Delta)) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return events.CloseReleased
	}
	failure, ok := errors.AsType[*statusError](err)
	if !ok {
		return events.CloseBroken
	}
	if failure.loading() {
		return events.CloseReleased
	}
	// The engine, or a proxy in front of it, may be saying that it is down.
	if failure.status == http.StatusBadGateway || failure.status == http.StatusServiceUnavailable {
		if _, err := e.Probe(ctx); err != nil {
			return events.CloseReleased
		}
	}
	emit(failure.delta())
	return events.CloseEOF
}

// A watchdog times the reads of a body. Time between reads, which may be spent
// waiting for the projector, is not the engine's silence.
type watchdog struct {
	body     io.Reader
	timer    *time.Timer
	patience time.Duration
	// Any byte is a sign of life during the prefill. Once the answer has begun,
	// only a delta is, and silent adds up the reads since the last one.
	begunAt time.Time
	silent  time.Duration

	pace func() time.Duration
	// caughtUpAt is when a read last left nothing behind.
	caughtUpAt time.Time
}

func (w *watchdog) Read(p []byte) (int, error) {
	if !w.begunAt.IsZero() && w.pace != nil && w.caughtUpAt.Sub(w.begunAt) > unpaced {
		time.Sleep(w.pace() - time.Since(w.caughtUpAt))
	}
	started := time.Now()
	w.timer.Reset(w.patience - w.silent)
	n, err := w.body.Read(p)
	w.timer.Stop()
	now := time.Now()
	if w.caughtUpAt = now; n >= min(len(p), fullRead) {
		w.caughtUpAt = time.Time{}
	}
	if !w.begunAt.IsZero() {
		w.silent += now.Sub(started)
	}
	return n, err
}
