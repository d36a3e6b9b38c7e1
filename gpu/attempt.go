package gpu

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"respool/events"
	"respool/internal/schedule"
	"respool/internal/transcript"
)

// An Attempt is a call of Generate for a worker. It can be paused, counts its tokens, and says
// what it showed of the engine. It does not wait for an engine whose status says that it is busy.
type Attempt struct {
	engine  *Engine
	model   events.Model
	prompt  *events.Prompt
	emit    func(events.Delta)
	pace    func() time.Duration
	options AttemptOptions
	replies replies

	outputTokens atomic.Int64
	promptTokens atomic.Pointer[int]

	// mu guards the rest. Only a pause contends for it, and keeps deltas waiting while it decides.
	mu     sync.Mutex
	paused bool
	ended  bool
	// output is what this attempt has added, in the raw format that format names.
	output    transcript.Recorder
	format    string
	hasOutput bool
	continued bool
	finish    *events.Delta
	problem   *events.Delta
}

// AttemptOptions are what a worker adds to the arguments of Generate.
type AttemptOptions struct {
	// FirstOutput is called before the first delta of new output is emitted.
	FirstOutput func()
	// RetriesSetUpFault emits a wrong key, route or model name as an error, which another engine may not meet, and not as a refusal.
	RetriesSetUpFault bool
}

// NewAttempt prepares an attempt. The other arguments are those of Generate.
func (e *Engine) NewAttempt(
	model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration, options AttemptOptions,
) *Attempt {
	return &Attempt{engine: e, model: model, prompt: prompt, emit: emit, pace: pace, options: options}
}

// Run generates, and returns how the stream closed, as one of the events.Close constants.
func (a *Attempt) Run(ctx context.Context) (closed string, outcome schedule.Outcome) {
	closed = a.engine.generate(ctx, a.model, a.prompt, a.pass, a.pace, &a.replies)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = true
	endedByEngine := closed == events.CloseDone || closed == events.CloseEOF
	if a.paused || ctx.Err() != nil && !endedByEngine {
		// The worker broke the stream off, so the response is not charged an attempt.
		return events.CloseReleased, schedule.Outcome{}
	}
	return closed, a.outcome(closed)
}

// Tokens returns how many the attempt has added so far, and how many of the prompt's the engine
// did not have in its cache, which is nil until it has said. It may be called from any goroutine.
func (a *Attempt) Tokens() (output int, prompt *int) {
	return int(a.outputTokens.Load()), a.promptTokens.Load()
}

func (a *Attempt) pass(d events.Delta) {
	isWanted, isFirstOutput := a.record(&d)
	if !isWanted {
		return
	}
	if isFirstOutput && a.options.FirstOutput != nil {
		a.options.FirstOutput()
	}
	if d.Kind == events.KindRefused && a.options.RetriesSetUpFault && isSetUpFault(d.Problem) {
		d.Kind = events.KindError
	}
	a.emit(d)
}

// record notes a delta that is about to be emitted. No delta is wanted after a pause.
func (a *Attempt) record(d *events.Delta) (isWanted, isFirstOutput bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paused {
		return false, false
	}
	switch d.Kind {
	case events.KindText, events.KindReasoning, events.KindRefusal, events.KindCall:
		a.output.Add(d)
		if d.HasOutput() {
			a.outputTokens.Add(1)
			isFirstOutput = !a.hasOutput
			a.hasOutput = true
		}
	case events.KindRaw:
		a.format = d.Raw.Format
	case events.KindContinue:
		a.continued = true
	case events.KindFinish:
		a.finish = new(*d)
	case events.KindError, events.KindRefused:
		a.problem = new(*d)
	case events.KindUsage:
		a.noteUsage(d)
	}
	return true, isFirstOutput
}

func (a *Attempt) noteUsage(d *events.Delta) {
	if d.Text == events.PromptOnly {
		return
	}
	added := d.Usage.OutputTokens
	if a.continued {
		added -= a.prompt.Resume.Tokens
	}
	a.outputTokens.Store(max(a.outputTokens.Load(), int64(added)))
	a.promptTokens.Store(new(max(d.Usage.InputTokens-d.Usage.InputDetails.CachedTokens, 0)))
}

func (a *Attempt) outcome(closed string) schedule.Outcome {
	failed := func(reason string) schedule.Outcome { return schedule.Outcome{Kind: schedule.Failed, Reason: reason} }
	switch {
	case a.problem != nil:
		return a.outcomeOfProblem()
	case a.finish != nil && (a.finish.Text == "error" || a.finish.Text == "abort"):
		return failed("finish reason " + a.finish.Text)
	case a.finish != nil || closed == events.CloseDone:
		return schedule.Outcome{Kind: schedule.Finished}
	case closed == events.CloseReleased && a.replies.wasTooEarly:
		return schedule.Outcome{Kind: schedule.TurnedAway, RetryAfter: a.engine.retryAfter()}
	case closed == events.CloseReleased:
		return schedule.Outcome{Kind: schedule.Unreachable, Reason: statusReason(a.replies.status, noConnection)}
	case closed == events.CloseStalled:
		return failed("fell silent")
	default:
		return failed("hung up")
	}
}

func (a *Attempt) outcomeOfProblem() schedule.Outcome {
	problem := a.problem.Problem
	reason := statusReason(cmp.Or(problem.EngineStatus, a.replies.status), "error in the stream")
	switch {
	case a.replies.cannotContinue && isSetUpStatus(a.replies.status):
		// The last way to continue met a fault that a first attempt would have met too.
		return schedule.Outcome{Kind: schedule.SetUpFault, Reason: reason}
	case a.replies.cannotContinue:
		return schedule.Outcome{}
	case isSetUpFault(problem):
		return schedule.Outcome{Kind: schedule.SetUpFault, Reason: reason}
	case a.problem.Kind == events.KindRefused:
		return schedule.Outcome{}
	case saysBusy(problem) && !a.hasOutput:
		return schedule.Outcome{Kind: schedule.TurnedAway, RetryAfter: a.engine.retryAfter(), Reason: reason}
	default:
		return schedule.Outcome{Kind: schedule.Failed, Reason: reason}
	}
}
