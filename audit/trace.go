package audit

import (
	"cmp"
	"encoding/json"
	"fmt"

	"respool/events"
	"respool/projector/fold"
	"respool/store"
)

// A Delta is a raw delta in its place in the log.
type Delta struct {
	Index int    `json:"index"`
	Kind  string `json:"kind"`
	// Item is the output index of the last item that it added to or closed.
	Item *int `json:"output_index,omitzero"`
	events.Delta
}

// An Attempt is one try at generating a response.
type Attempt struct {
	Number int    `json:"number"`
	Worker string `json:"worker,omitzero"`
	Engine string `json:"engine"`
	// Parser is the raw format that its text was read in, if any.
	Parser       string `json:"parser,omitzero"`
	StrictFinish bool   `json:"strict_finish,omitzero"`
	// Continued says that it went on from the text of earlier attempts.
	Continued  bool `json:"continued,omitzero"`
	FirstDelta int  `json:"first_delta"`
	// LastDelta, Rule and Reason are set once it has ended.
	LastDelta *int      `json:"last_delta,omitzero"`
	Rule      fold.Rule `json:"rule,omitzero"`
	Reason    string    `json:"reason,omitzero"`
	// Failover says that it was interrupted and another attempt took over. A
	// job that a worker gave back untouched is none.
	Failover bool `json:"failover,omitzero"`
}

// A trace is the fold run again, with a note of which delta did what.
type trace struct {
	fold   *fold.Fold
	deltas []Delta
	events []events.Event
	// madeBy gives each event's delta, and itemBy the delta that gave each item its status.
	madeBy   []int
	itemBy   map[int]int
	attempts []Attempt
	// end is the delta that ended the response, and decisive the one that says how.
	end, decisive int
	latest        landmarks
}

// landmarks are the deltas of the current attempt that a rule can rest on.
type landmarks struct{ fault, finish, usage, output *int }

func numbered(deltas []events.Delta) []Delta {
	list := make([]Delta, len(deltas))
	for i, d := range deltas {
		list[i] = Delta{Index: i, Kind: d.Kind.String(), Delta: d}
	}
	return list
}

func refold(record *store.Record, createdAt int64, deltas []Delta) (t *trace, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t, err = nil, fmt.Errorf("the fold panicked: %v", cause)
		}
	}()
	f, err := fold.NewVersion(record.FoldVersion, record.ID, createdAt, &record.Request)
	if err != nil {
		return nil, err
	}
	t = &trace{fold: f, deltas: deltas, itemBy: map[int]int{}, end: -1}
	for i := 0; i < len(deltas) && t.end < 0; i++ {
		t.step(&deltas[i])
	}
	return t, nil
}

func (t *trace) step(d *Delta) {
	before, known := t.fold.State(), t.fold.Evidence()
	t.fold.Apply(&d.Delta)
	after, evidence := t.fold.State(), t.fold.Evidence()
	switch kind := d.Delta.Kind; {
	case !before.Running && after.Running:
		t.latest = landmarks{}
		t.attempts = append(t.attempts, Attempt{
			Number: after.Attempt, Worker: d.Start.Worker, Engine: d.Start.Model.Engine, StrictFinish: d.Start.StrictFinish,
			Continued: t.fold.Resume() != nil, FirstDelta: d.Index,
		})
	case !before.Running:
	case kind == events.KindRaw:
		t.attempts[len(t.attempts)-1].Parser = d.Raw.Format
	case evidence.Errored && !known.Errored || kind == events.KindRefused:
		t.latest.fault = &d.Index
	case len(evidence.Finishes) > len(known.Finishes):
		// Of several finish reasons, the one that counts is the one that changed the verdict.
		if len(known.Finishes) == 0 || fold.Decide(evidence) != fold.Decide(known) {
			t.latest.finish = &d.Index
		}
	case kind == events.KindUsage:
		t.latest.usage = &d.Index
	case kind <= events.KindCall:
		t.latest.output = &d.Index
	}

	ended, decisive := after.Status.Ended(), d.Index
	if ended || after.Attempt > before.Attempt {
		decisive = t.conclude(d, before.Running, !ended)
	}
	if ended {
		t.end, t.decisive = d.Index, decisive
	}
	changes := t.fold.Take()
	for _, event := range changes.Events {
		t.events, t.madeBy = append(t.events, event), append(t.madeBy, decisive)
	}
	for _, changed := range changes.Items {
		t.itemBy[changed.Index] = decisive
	}
}

// conclude closes the attempt that a delta ended, and gives the delta that its verdict rests on.
func (t *trace) conclude(last *Delta, running, retried bool) int {
	rule, at := t.fold.Verdict().Rule, t.latest
	var index *int
	switch rule {
	case fold.RuleRefused, fold.RuleEngineError:
		index = cmp.Or(at.fault, at.finish)
	case fold.RuleContentFilter, fold.RuleLength, fold.RuleFinished:
		index = at.finish
	case fold.RuleBudgetSpent:
		index = cmp.Or(at.usage, at.output)
	case fold.RuleShortCall:
		index = at.output
	}
	decisive := &t.deltas[*cmp.Or(index, &last.Index)]
	if running {
		attempt := &t.attempts[len(t.attempts)-1]
		attempt.LastDelta, attempt.Rule, attempt.Reason = &last.Index, rule, explain(rule, decisive)
		attempt.Failover = retried && (last.Text != events.CloseReleased || at.output != nil)
	}
	return decisive.Index
}

// delta gives a delta by its index, and nil for a trace that could not be made.
func (t *trace) delta(index int) *Delta {
	if t == nil || index < 0 || index >= len(t.deltas) {
		return nil
	}
	return &t.deltas[index]
}

// statusDelta decides the response's status.
func (t *trace) statusDelta() *Delta {
	switch {
	case t == nil:
		return nil
	case t.end >= 0:
		return t.delta(t.decisive)
	}
	return t.delta(len(t.deltas) - 1)
}

// itemDelta decides an item's status, or that there is no such item.
func (t *trace) itemDelta(index int) *Delta {
	if t != nil {
		if at, exists := t.itemBy[index]; exists {
			return t.delta(at)
		}
	}
	return t.statusDelta()
}

// placeDeltas tells each delta of the model's output which item it went to.
func (t *trace) placeDeltas() {
	for i, event := range t.events {
		if d := t.delta(t.madeBy[i]); d.Delta.Kind <= events.KindCall {
			if index := outputIndexOf(event); index != nil {
				d.Item = index
			}
		}
	}
}

func outputIndexOf(event events.Event) *int {
	var e struct {
		Index *int `json:"output_index"`
	}
	_ = json.Unmarshal(event.Data, &e) // an unreadable event is about no item
	return e.Index
}
