package fold

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/transcript"
)

// A run is what the current attempt has shown so far.
type run struct {
	Evidence
	model events.Model
	// final says that no further attempt is possible.
	final bool
	// firstEvent is the sequence number that the run's first output gets.
	firstEvent int
	problem    *events.Problem
	// closed is the text of the KindClose delta, and stop the stop sequence that the engine named.
	closed, stop string
	// paused says that the run gave its slot to more urgent work.
	paused bool
	usage  *events.Usage
	// deltas counts those with output. It stands in for the tokens if the engine reports no usage.
	deltas int
	// deltasAfterStop counts those that came after a stop sequence, which deltas leaves out.
	deltasAfterStop int
	// fault is the message for output that breaks what the request demanded.
	fault string
	// parsedCall says that the engine sent a call that it had parsed itself.
	parsedCall bool
	// continued says that the worker went on from a transcript, and so reports the usage of all attempts together.
	continued bool
}

func (r *run) count(d *events.Delta) {
	if d.HasOutput() {
		r.deltas++
	}
}

func (r *run) finish(d *events.Delta) {
	if d.Text != "" && !slices.Contains(r.Finishes, d.Text) {
		r.Finishes = append(r.Finishes, d.Text)
	}
	r.stop = cmp.Or(d.Stop, r.stop)
}

// earlierAttempts is what interrupted attempts leave to the next.
type earlierAttempts struct {
	retries retryPolicy
	usage   *events.Usage
	resume  *events.Resume
	// transcriptSize is the size of the output that resume contains.
	transcriptSize int
	// parsedCall says that the output so far has a call that an engine parsed.
	parsedCall bool
	// ofOtherSteps is how many attempts came before the current step.
	ofOtherSteps int
}

func (f *Fold) start(start *events.Start) {
	if f.state.Running || start.Attempt != f.state.Attempt || start.IsExecutor != f.isIn(usingTools) {
		return
	}
	f.state.Running = true
	f.state.Run = start.Run
	f.state.Next = 1
	if start.Attempt == 1 {
		f.response.Status = events.InProgress
		f.out.emit(events.Payload{Type: events.ResponseInProgress, Response: &f.response})
	}
	f.run = run{model: start.Model, final: start.Final, firstEvent: f.out.next}
	// A summary replaces a history for good, so the engine must say that it is whole.
	f.run.StrictFinish = start.StrictFinish || f.isIn(summarising)
	if start.IsExecutor {
		f.startTools()
	}
}

// Resume returns the text that the current attempt goes on from, and its step. It is nil if there is neither.
func (f *Fold) Resume() *events.Resume {
	if f.steps == nil {
		return f.earlier.resume
	}
	resume := *cmp.Or(f.earlier.resume, &events.Resume{})
	resume.Step = f.steps.current
	return &resume
}

// AttemptsWithoutProgress returns how many attempts were interrupted since one last made progress. Hand-backs are not counted.
func (f *Fold) AttemptsWithoutProgress() int { return f.earlier.retries.withoutProgress }

// HandBacks returns how many attempts in a row their workers gave back with no
// progress, as when an engine was down. The response has been waiting all that time.
func (f *Fold) HandBacks() int { return f.earlier.retries.handBacks }

// endAttempt ends the current attempt, and the response too unless it is tried again or takes a further step.
func (f *Fold) endAttempt() {
	if f.isIn(usingTools) {
		f.endToolAttempt()
		return
	}
	usage := f.usage()
	if f.run.OverBudget {
		usage = f.withMeteredTokens(usage)
	}
	f.run.WarmUp = f.warmsUp()
	if f.run.WarmUp && usage != nil {
		usage = &events.Usage{InputTokens: usage.InputTokens, InputDetails: usage.InputDetails, TotalTokens: usage.InputTokens}
	}
	budget := f.request.MaxOutputTokens
	f.run.BudgetSpent = budget != nil && usage != nil && usage.OutputTokens >= *budget
	f.run.EngineParsedCalls = f.rules.DistrustsCallsAtBudget && (f.run.parsedCall || f.earlier.parsedCall || f.run.claimsCall())
	f.run.Stopped = f.Stopped()
	f.run.Steered = f.run.Steered || f.out.overflowed

	f.verdict = Decide(f.run.Evidence)
	if f.verdict.Interrupted {
		// Buffered text is not flushed before a retry, which goes on from the same bytes.
		retried := f.startNextAttempt(usage)
		if retried {
			return
		}
	}
	// The flush may open or finish a call, so the rule decides again after it.
	f.flushRaw()
	f.text.flush()
	f.calls.flush()
	f.run.Stopped = f.Stopped()
	f.run.Steered = f.run.Steered || f.out.overflowed
	f.run.ShortCall = f.calls.anyTruncated()
	f.run.Summarised = f.isIn(summarising)
	f.run.EmptySummary = f.run.Summarised && f.summary() == ""
	if Decide(f.run.Evidence).Status == events.Completed && !f.run.WarmUp {
		f.checkOutput()
	}
	f.verdict = Decide(f.run.Evidence)
	if f.rules.EstimatesReasoningTokens && usage != nil {
		usage = f.withReasoningTokens(*usage)
	}
	if f.steps != nil {
		f.endGeneration(usage)
		return
	}
	f.endResponse(usage)
}

// startNextAttempt makes the response wait for another attempt. It returns false, and changes
// nothing, if the retry policy allows none or if none could go on from what clients have seen.
func (f *Fold) startNextAttempt(usage *events.Usage) bool {
	next := f.earlier
	outcome := f.outcome()
	next.retries = next.retries.after(outcome)
	if f.run.final || !next.retries.allowsRetry(f.rules) {
		return false
	}
	switch {
	case len(f.stepItems()) == 0:
		// Clients have seen nothing, so the next attempt starts afresh.
		f.resetBuffers()
	case f.run.deltas > 0:
		next.resume = f.resumePoint()
		if next.resume == nil {
			return false
		}
		next.resume.Tokens = usage.OutputTokens
		next.transcriptSize = f.said.Size()
		next.usage = usage
		next.parsedCall = next.parsedCall || f.run.parsedCall
	case outcome == noProgress || outcome == crashed:
		next.resume = withOneMoreTry(next.resume)
	}
	f.meter.Rewind()
	if f.run.paused {
		next.resume = asPaused(next.resume)
	}
	f.earlier = next
	f.run = run{}
	f.state = State{Attempt: f.state.Attempt + 1}
	return true
}

func (f *Fold) endResponse(usage *events.Usage) {
	r := &f.response
	r.Status, r.Usage = f.verdict.Status, usage
	switch {
	case r.Status == events.Completed:
		r.CompletedAt, r.StopSequence = new(f.now), cmp.Or(f.text.stopSequence(), f.run.stop)
	case r.Status == events.Failed:
		r.Error = f.failure()
	case f.verdict.Reason != "":
		r.IncompleteDetails = &events.IncompleteDetails{Reason: f.verdict.Reason}
	}
	f.state.Running = false
	f.out.end(r)
	// No attempt will go on from the transcript, and the commit of a long output needs the memory.
	f.said = transcript.Recorder{}
}

// failure returns the error of a failed response.
func (f *Fold) failure() *events.ResponseError {
	failure := f.attemptFailure()
	attempts := f.state.Attempt - f.earlier.ofOtherSteps
	if f.rules.ReportsAttempts && f.verdict.Interrupted && attempts > 1 {
		failure.Message = fmt.Sprintf("%s. That was the last of %d attempts.", strings.TrimSuffix(failure.Message, "."), attempts)
	}
	return failure
}

// attemptFailure returns what the current attempt met.
func (f *Fold) attemptFailure() *events.ResponseError {
	if p := f.run.problem; p != nil {
		return &events.ResponseError{Code: cmp.Or(p.Code, events.CodeServerError), Message: p.Message}
	}
	message := "The worker was lost before the model had finished."
	switch {
	case f.run.fault != "":
		message = f.run.fault
	case f.verdict.Rule == RuleCutSummary && firstMatch(f.run.Evidence).Status == events.Completed && !f.run.BudgetSpent:
		message = "The context could not be compacted, because the model wrote no summary."
	case f.verdict.Rule == RuleCutSummary:
		message = "The context could not be compacted, because the model's summary was cut short."
	case f.verdict.Rule == RuleEngineError:
		message = fmt.Sprintf("The engine gave up, with finish reason %q.", f.run.Finishes[len(f.run.Finishes)-1])
	case f.verdict.Rule == RuleCutCall:
		message = "The engine's stream ended in the middle of a tool call, with no finish reason."
	case f.verdict.Rule == RuleNoFinish:
		message = "The engine's stream ended with no finish reason."
	case f.run.closed == events.CloseStalled:
		message = "The engine fell silent before the model had finished."
	case f.run.closed == events.CloseReleased:
		message = "The worker shut down before the model had finished."
	case f.run.closed != "":
		message = "The connection to the engine was lost before the model had finished."
	}
	return &events.ResponseError{Code: events.CodeServerError, Message: message}
}
