// Package fold turns a response's raw deltas into its events, and decides how
// it ended. It has no clock, randomness or I/O: the same request and deltas
// give the same events, byte for byte.
//
// The caller applies deltas in order, takes the changes, and commits deltas and
// changes together before it shows an event to anyone.
package fold

import (
	"respool/events"
	"respool/internal/eventjson"
	"respool/internal/foldversion"
	"respool/internal/transcript"
)

// Each version of the fold makes its own events of the same deltas, and a response keeps the version that it began with.
const (
	// Version is the one that New and Salvage use. It is the first, and stays so.
	Version = foldversion.First
	// Newest is the newest that this release has. Pass it to NewVersion.
	Newest = foldversion.Newest
)

// A Fold is the state of one response.
type Fold struct {
	rules *foldversion.Rules
	// request is the current step's, if the response has steps.
	request  *events.Request
	response events.Response
	now      int64

	out   *output
	text  *texts
	calls *calls
	raw   *rawText
	// promptTokens is the engine's count of the prompt, if a worker has asked for one.
	promptTokens int
	// said is the output so far, for a further attempt to go on from.
	said transcript.Recorder
	// meter estimates the tokens of that output.
	meter transcript.Meter
	// runOn is the text of the deltas that share the next one's event.
	runOn []byte

	// steps is nil for a response that is one generation.
	steps *steps
	// steerOrdered says that a client has steered the response.
	steerOrdered bool

	state   State
	run     run
	earlier earlierAttempts
	verdict Verdict
	size    size
}

// State says where a response stands among its attempts.
type State struct {
	Status events.Status
	// Attempt counts from 1.
	Attempt int
	// Running is set once a run owns the attempt. Run is then its id, and Next
	// the index of the delta that it must send next.
	Running bool
	Run     uint64
	Next    int
	// Step counts the steps that have finished, and ForExecutor says that the attempt lists or calls tools.
	Step        int
	ForExecutor bool
}

// Changes is what deltas have added since the last Take.
type Changes struct {
	Events []events.Event
	// Items were added or closed, and are in their latest state.
	Items []IndexedItem
}

// An IndexedItem is an item with its place in the output.
type IndexedItem struct {
	Index int
	Item  events.Item
}

// New starts a response under the first version of the fold. See NewVersion.
func New(id string, createdAt int64, request *events.Request) *Fold {
	f, _ := NewVersion(foldversion.First, id, createdAt, request) // every release has the first version
	return f
}

// NewVersion starts a response. Its first change is the response.created
// event. It fails only for a version that this release does not have.
func NewVersion(version int, id string, createdAt int64, request *events.Request) (*Fold, error) {
	f, err := blank(version, id, createdAt, request)
	if err != nil {
		return nil, err
	}
	f.state.Attempt = 1
	if f.rules.TakesSteps && request.HasSteps() {
		f.beginSteps()
	}
	f.out.emit(events.Payload{Type: events.ResponseCreated, Response: &f.response})
	return f, nil
}

func blank(version int, id string, createdAt int64, request *events.Request) (*Fold, error) {
	rules, err := foldversion.RulesOf(version)
	if err != nil {
		return nil, err
	}
	f := &Fold{rules: rules, request: request, response: events.NewResponse(id, createdAt, request), now: createdAt}
	if !rules.NamesServiceTier {
		f.response.ServiceTier = events.TierDefault
	}
	f.out = &output{layout: rules.JSON, responseID: id, summaries: request.ReasoningSummary != "", cipher: request.Seal}
	f.out.staysEmpty = f.warmsUp()
	f.resetBuffers()
	return f, nil
}

// resetBuffers drops whatever has arrived. It is for a step that has no item yet.
func (f *Fold) resetBuffers() {
	// A call that clients have not seen may be open.
	f.out.open, f.out.drafts, f.out.begun = nil, nil, 0
	f.out.checks = &checks{rules: f.rules}
	f.text = &texts{out: f.out}
	if f.rules.AppliesStopSequences {
		f.text.stop = newStopMatcher(f.request.Stop)
	}
	f.calls = &calls{out: f.out, rules: f.rules, request: f.request}
	if f.isIn(generating) {
		f.calls.loop = &f.steps.tools
	}
	f.raw = nil
	f.said = transcript.Recorder{}
	f.meter = transcript.Meter{}
}

// State reports where the response stands.
func (f *Fold) State() State {
	state := f.state
	state.Status = f.response.Status
	if f.steps != nil {
		state.Step, state.ForExecutor = f.steps.finished, f.isIn(usingTools)
	}
	return state
}

// Response returns the resource. It has output once the response has ended.
func (f *Fold) Response() *events.Response { return &f.response }

// Verdict returns how the latest attempt ended.
func (f *Fold) Verdict() Verdict { return f.verdict }

// Evidence returns what the verdict was decided from, once the response has ended.
func (f *Fold) Evidence() Evidence { return f.run.Evidence }

// Now returns the latest time that the fold was told, in Unix seconds.
func (f *Fold) Now() int64 { return f.now }

// Take returns the changes since the last Take, and forgets them.
func (f *Fold) Take() Changes {
	changes, long := f.out.take()
	for i := 0; len(long) > 0; i++ {
		if changes.Events[i].Data == nil {
			changes.Events[i].Data = long[0].Join()
			long = long[1:]
		}
	}
	return changes
}

// TakeInPieces is Take for the projector, which never needs a long event in one piece.
// An event that has long strings comes with no Data, and its pieces are the next element of long.
func (f *Fold) TakeInPieces() (changes Changes, long []eventjson.Pieces) { return f.out.take() }

// Apply folds one delta. A delta that comes after the end changes nothing.
// Nor does a delta from an engine while no run owns the attempt.
func (f *Fold) Apply(d *events.Delta) {
	if f.response.Status.Ended() || !f.Heeds(d.Kind) {
		return
	}
	switch d.Kind {
	case events.KindClock:
		f.now = d.Time
	case events.KindStart:
		f.start(d.Start)
	case events.KindCancel:
		f.run.Cancelled = true
		f.endAttempt()
	case events.KindAbandon:
		f.abandon(d.Text)
	case events.KindSteer:
		f.steer()
	case events.KindInterrupt:
		f.interrupt()
	default:
		if f.state.Running {
			f.state.Next++
			f.applyToRun(d)
			f.endIfSteered()
			f.enforceLimits(d)
		}
	}
}

func (f *Fold) abandon(reason string) {
	f.run.Abandoned, f.run.problem = true, &events.Problem{Message: reason}
	f.endAttempt()
}

// warmsUp reports whether the response is to have no output, whatever the engine generates.
func (f *Fold) warmsUp() bool { return f.rules.WarmsUp && f.request.WarmUp }

func (f *Fold) applyToRun(d *events.Delta) {
	if f.isIn(usingTools) {
		f.applyToTools(d)
		return
	}
	if f.Stopped() {
		f.applyAfterStop(d)
		return
	}
	if f.isPastBudget(d) {
		f.cutAtBudget(d.Kind)
		return
	}
	f.meter.Add(d)
	if f.warmsUp() && d.Kind.IsModelOutput() {
		return
	}
	if f.rules.ContinuesAnyOutput {
		f.said.Add(d)
	}
	switch d.Kind {
	case events.KindText, events.KindReasoning, events.KindRefusal:
		f.run.count(d)
		f.mergeText(d)
	case events.KindCall:
		f.run.count(d)
		f.applyCall(d)
	case events.KindRaw:
		f.startRaw(d.Raw)
	case events.KindContinue:
		f.run.continued = true
	case events.KindFinish:
		f.run.finish(d)
		if f.rules.KnowsMoreFinishReasons {
			f.run.noteMeaning(d.Text)
		}
	case events.KindUsage:
		f.noteUsage(d)
	case events.KindError:
		f.run.Errored, f.run.problem = true, d.Problem
	case events.KindRefused:
		f.run.Refused, f.run.problem = true, d.Problem
	case events.KindClose:
		f.run.Done, f.run.closed = d.Text == events.CloseDone, d.Text
		f.run.paused = d.Reason == events.ReleasedPaused
		f.endAttempt()
	case events.KindLost:
		f.endAttempt()
	}
}

func (f *Fold) applyCall(d *events.Delta) {
	f.run.parsedCall = true
	f.restartParser()
	if f.Stopped() { // by the text that the parser had buffered
		return
	}
	f.text.flush()
	accepted := f.calls.addFragment(d.Call, d.Text)
	if !accepted {
		// A further attempt would repeat the fragment, and end as if the call had it.
		f.run.final = true
		f.run.Errored = true
		f.run.problem = &events.Problem{Message: "The engine added to a tool call that it had already finished."}
	}
}

// mergeText applies a text delta. One that is marked RunsOn waits, and is applied as part of the next.
// It does not wait if there are stop sequences, so that the usage counts the deltas up to the very one that stops the answer.
func (f *Fold) mergeText(d *events.Delta) {
	switch {
	case d.RunsOn && f.text.stop == nil:
		f.runOn = append(f.runOn, d.Text...)
	case len(f.runOn) > 0:
		merged := events.Delta{Kind: d.Kind, Text: string(f.runOn) + d.Text, Logprobs: d.Logprobs}
		f.runOn = f.runOn[:0]
		f.applyText(&merged)
	default:
		f.applyText(d)
	}
}

func (f *Fold) applyText(d *events.Delta) {
	if d.Kind == events.KindText {
		f.text.bufferLogprobs(d.Logprobs, f.request)
		if f.raw != nil {
			f.feedRaw(d.Text)
			return
		}
	}
	if d.Text != "" {
		f.restartParser()
	}
	f.write(d.Kind, d.Text)
}

// write adds text of one kind, after any call that has a name but no item yet.
func (f *Fold) write(kind events.DeltaKind, text string) {
	if f.Stopped() {
		return
	}
	if !isBlank(text) {
		f.calls.openNamed()
	}
	f.text.write(kind, text)
}
