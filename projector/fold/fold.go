// Package fold turns a response's raw deltas into its events, and decides how
// it ended. It has no clock, randomness or I/O: the same request and deltas
// give the same events, byte for byte.
//
// The caller applies deltas in order, takes the changes, and commits deltas and
// changes together before it shows an event to anyone.
package fold

import (
	"respool/events"
	"respool/internal/foldversion"
)

// Version is the newest version of the fold. Each version makes its own events
// of the same deltas, and a response keeps the version that it began with.
const Version = foldversion.Newest

// A Fold is the state of one response.
type Fold struct {
	rules    *foldversion.Rules
	request  *events.Request
	response events.Response
	now      int64

	out   *output
	text  *texts
	calls *calls
	raw   *rawText
	// runOn is the text of the deltas that share the next one's event.
	runOn []byte

	state   State
	run     run
	history history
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
	f.out.emit(events.Payload{Type: events.ResponseCreated, Response: &f.response})
	return f, nil
}

func blank(version int, id string, createdAt int64, request *events.Request) (*Fold, error) {
	rules, err := foldversion.RulesOf(version)
	if err != nil {
		return nil, err
	}
	f := &Fold{rules: rules, request: request, response: events.NewResponse(id, createdAt, request), now: createdAt}
	f.out = &output{layout: rules.JSON, responseID: id, summaries: request.ReasoningSummary != "", seal: request.Seal}
	f.forgetHeld()
	return f, nil
}

// forgetHeld drops whatever has arrived but is not yet part of an item.
func (f *Fold) forgetHeld() {
	f.text = &texts{out: f.out}
	f.calls = &calls{out: f.out, request: f.request}
	f.raw = nil
}

// State reports where the response stands.
func (f *Fold) State() State {
	state := f.state
	state.Status = f.response.Status
	return state
}

// Response is the resource. It has output once the response has ended.
func (f *Fold) Response() *events.Response { return &f.response }

// Verdict is how the latest attempt ended.
func (f *Fold) Verdict() Verdict { return f.verdict }

// Evidence is what the verdict rests on, once the response has ended.
func (f *Fold) Evidence() Evidence { return f.run.Evidence }

// Now is the latest time that the fold was told, in Unix seconds.
func (f *Fold) Now() int64 { return f.now }

// Take hands over the changes.
func (f *Fold) Take() Changes { return f.out.take() }

// Apply folds one delta. A delta that comes after the end changes nothing, and
// nor does one of an engine's that comes outside a run.
func (f *Fold) Apply(d *events.Delta) {
	if f.response.Status.Ended() {
		return
	}
	switch d.Kind {
	case events.KindClock:
		f.now = d.Time
	case events.KindStart:
		f.start(d.Start)
	case events.KindCancel:
		f.run.Cancelled = true
		f.conclude()
	case events.KindAbandon:
		f.abandon(d.Text)
	default:
		if f.state.Running {
			f.state.Next++
			f.applyToRun(d)
			f.enforceLimits(d)
		}
	}
}

func (f *Fold) abandon(reason string) {
	f.run.Abandoned, f.run.problem = true, &events.Problem{Message: reason}
	f.conclude()
}

func (f *Fold) applyToRun(d *events.Delta) {
	switch d.Kind {
	case events.KindText, events.KindReasoning, events.KindRefusal:
		f.run.count(d)
		if d.RunsOn || len(f.runOn) > 0 {
			if f.runOn = append(f.runOn, d.Text...); d.RunsOn {
				return
			}
			d, f.runOn = &events.Delta{Kind: d.Kind, Text: string(f.runOn), Logprobs: d.Logprobs}, f.runOn[:0]
		}
		f.applyText(d)
	case events.KindCall:
		f.run.count(d)
		f.run.parsedCall = true
		f.yieldToEngine()
		if !f.calls.fragment(d.Call, d.Text) {
			f.run.Errored = true
			f.run.problem = &events.Problem{Message: "The engine added to a tool call that it had already finished."}
		}
	case events.KindRaw:
		f.startRaw(d.Raw)
	case events.KindFinish:
		f.run.finish(d)
	case events.KindUsage:
		f.run.usage = d.Usage
	case events.KindError:
		f.run.Errored, f.run.problem = true, d.Problem
	case events.KindRefused:
		f.run.Refused, f.run.problem = true, d.Problem
	case events.KindClose:
		f.run.Done, f.run.closed = d.Text == events.CloseDone, d.Text
		f.conclude()
	case events.KindLost:
		f.conclude()
	}
}

func (f *Fold) applyText(d *events.Delta) {
	if d.Kind == events.KindText {
		f.text.holdLogprobs(d.Logprobs, f.request)
		if f.raw != nil {
			f.feedRaw(d.Text)
			return
		}
	}
	if d.Text != "" {
		f.yieldToEngine()
	}
	f.write(d.Kind, d.Text)
}

// write adds text of one kind, after any call that has a name but no item yet.
func (f *Fold) write(kind events.DeltaKind, text string) {
	if !isBlank(text) {
		f.calls.announce()
	}
	f.text.write(kind, text)
}
