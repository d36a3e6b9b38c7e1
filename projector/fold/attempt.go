package fold

import (
	"cmp"
	"fmt"
	"slices"

	"respool/events"
)

// A run is what the current attempt has shown so far.
type run struct {
	Evidence
	model      events.Model
	final      bool
	firstEvent int
	problem    *events.Problem
	closed     string
	stop       string
	usage      *events.Usage
	deltas     int
	parsedCall bool
}

func (r *run) count(d *events.Delta) {
	if d.Text != "" || d.Call != nil {
		r.deltas++
	}
}

func (r *run) finish(d *events.Delta) {
	if d.Text != "" && !slices.Contains(r.Finishes, d.Text) {
		r.Finishes = append(r.Finishes, d.Text)
	}
	r.stop = cmp.Or(d.Stop, r.stop)
}

// history is what interrupted attempts leave to the next.
type history struct {
	interruptions int
	fruitless     int
	releases      int
	usage         *events.Usage
	resume        *events.Resume
}

func (f *Fold) start(start *events.Start) {
	if f.state.Running || start.Attempt != f.state.Attempt {
		return
	}
	f.state.Running, f.state.Run, f.state.Next = true, start.Run, 1
	if start.Attempt == 1 {
		f.response.Status = events.InProgress
		f.out.emit(events.Payload{Type: events.ResponseInProgress, Response: &f.response})
	}
	f.run = run{model: start.Model, final: start.Final, firstEvent: f.out.next}
	f.run.StrictFinish = start.StrictFinish
}

// Resume is the text that the current attempt goes on from, or nil when it
// begins at the start.
func (f *Fold) Resume() *events.Resume { return f.history.resume }

// Fruitless is how many attempts in a row were interrupted with nothing added.
func (f *Fold) Fruitless() int { return f.history.fruitless }

// Releases is how many attempts in a row were given back untried, as when their
// engine was down. The response has been waiting all that time.
func (f *Fold) Releases() int { return f.history.releases }

// conclude ends the current attempt, and the response too unless it is tried again.
func (f *Fold) conclude() {
	usage := f.usage()
	budget := f.request.MaxOutputTokens
	f.run.BudgetSpent = budget != nil && usage != nil && usage.OutputTokens >= *budget

	// Held text stays held across a retry, which goes on from the same bytes.
	f.verdict = Decide(f.run.Evidence)
	if f.verdict.Interrupted && f.retry(usage) {
		return
	}
	if f.raw != nil {
		f.applyPieces(f.raw.parser.Flush())
	}
	f.calls.flush()
	f.run.ShortCall = f.calls.anyShort()
	f.verdict = Decide(f.run.Evidence)
	f.end(usage)
}

// usage is the engine's last report, with output summed over attempts. An
// attempt that made no report is counted by its deltas.
func (f *Fold) usage() *events.Usage {
	earlier := f.history.usage
	if f.run.usage == nil && f.run.deltas == 0 {
		return earlier
	}
	earlier = cmp.Or(earlier, &events.Usage{})
	usage := events.Usage{InputTokens: earlier.InputTokens, InputDetails: earlier.InputDetails, OutputTokens: f.run.deltas}
	if f.run.usage != nil {
		usage = *f.run.usage
	}
	usage.OutputTokens += earlier.OutputTokens
	usage.OutputDetails.ReasoningTokens += earlier.OutputDetails.ReasoningTokens
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	return &usage
}

// retry opens a further attempt if one is allowed and could be faithful.
func (f *Fold) retry(usage *events.Usage) bool {
	next := f.history
	fruitful := f.out.next > f.run.firstEvent
	if fruitful {
		next.fruitless = 0
	}
	if next.releases++; fruitful || f.run.closed != events.CloseReleased {
		next.releases = 0
	}
	if f.run.closed != events.CloseReleased {
		next.interruptions++
		if !fruitful {
			next.fruitless++
		}
	}
	if f.run.final || next.interruptions >= f.rules.MaxInterruptions || next.fruitless >= f.rules.MaxAttemptsWithoutProgress {
		return false
	}
	switch {
	case len(f.out.items) == 0:
		f.forgetHeld()
	case f.run.deltas > 0:
		if next.resume = f.resumable(); next.resume == nil {
			return false
		}
		next.usage, next.resume.Tokens = usage, usage.OutputTokens
	}
	f.history, f.run = next, run{}
	f.state = State{Attempt: f.state.Attempt + 1}
	return true
}

// resumable gives the committed text, or nil where no engine is known to
// continue it faithfully.
func (f *Fold) resumable() *events.Resume {
	model := f.run.model
	inThought := f.out.items[len(f.out.items)-1].kind == events.KindReasoning
	if f.run.parsedCall || f.run.BudgetSpent || f.request.Constrained() ||
		!model.Has(events.FeatureContinueAnswer) || inThought && !model.Has(events.FeatureContinueThought) {
		return nil
	}
	resume := &events.Resume{Engine: model.Engine, Model: model.SourceName()}
	if f.raw != nil {
		if f.raw.mixed {
			return nil
		}
		resume.Format, resume.Text = f.raw.format, f.raw.said.String()
		return resume
	}
	// A chat message holds one thought and then one answer.
	rest := f.out.items
	if rest[0].kind == events.KindReasoning {
		resume.Reasoning, rest = rest[0].text.String(), rest[1:]
	}
	if len(rest) > 0 && rest[0].kind == events.KindText {
		resume.Text, rest = rest[0].text.String(), rest[1:]
	}
	if len(rest) > 0 {
		return nil
	}
	return resume
}

func (f *Fold) end(usage *events.Usage) {
	r := &f.response
	r.Status, r.Usage = f.verdict.Status, usage
	switch {
	case r.Status == events.Completed:
		r.CompletedAt, r.StopSequence = new(f.now), f.run.stop
	case r.Status == events.Failed:
		r.Error = f.failure()
	case f.verdict.Reason != "":
		r.IncompleteDetails = &events.IncompleteDetails{Reason: f.verdict.Reason}
	}
	f.state.Running = false
	f.out.end(r)
}

func (f *Fold) failure() *events.ResponseError {
	if p := f.run.problem; p != nil {
		return &events.ResponseError{Code: cmp.Or(p.Code, events.CodeServerError), Message: p.Message}
	}
	message := "The worker was lost before the model had finished."
	switch {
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
