package audit

import (
	"bytes"
	"fmt"
	"strconv"

	"respool/audit/internal/jsondiff"
	"respool/events"
	"respool/internal/foldversion"
	"respool/projector/fold"
	"respool/store"
)

// A condition is the state of a response's log: what its events show by themselves,
// and how they compare with the events that its deltas fold into.
type condition int

const (
	// unreadable: the events are damaged or invalid, and the deltas cannot stand in for them.
	unreadable condition = iota
	// otherVersion: a newer release made the response, so this one cannot fold it.
	otherVersion
	// intact: the events are valid, and the deltas fold into exactly them.
	intact
	// invalidFold: the deltas fold into exactly the events, but those are invalid.
	invalidFold
	// eventsDiffer: the deltas fold, but not into the stored events. Either may be the one that was changed.
	eventsDiffer
	// salvaged: the events are valid, and end with the projector giving up on deltas that did not match them.
	salvaged
	// deltasUnusable: the events are valid, but the deltas or the request cannot be decoded or folded.
	deltasUnusable
)

// An examination is the audit of one record.
type examination struct {
	record *store.Record
	found  findings
	log    *storedLog
	deltas []Delta
	// trace is nil if the deltas could not be folded.
	trace *trace

	// expected is what the response's rows should contain. It is nil if the log is too damaged to say.
	expected *store.Projection
	// source is the trace if its events are the ones that expected comes from, and otherwise nil.
	// Only then can a finding name the delta that decides a value.
	source *trace
	// rebuildable says that expected is what clients saw, and that nothing in the log
	// contradicts it. Only then may a rebuild write it to the rows.
	rebuildable bool
}

// examine checks a record's log, and then its rows against the log.
func examine(record *store.Record) *examination {
	x := &examination{record: record, found: findings{id: record.ID}, log: &storedLog{}, deltas: []Delta{}}
	logCondition, fromEvents := x.checkLog()
	switch logCondition {
	case unreadable, otherVersion:
		return x
	case intact:
		x.expect(fromEvents, x.derivedRule())
		x.source = x.trace
		x.rebuildable = true
	case invalidFold:
		x.expect(fromEvents, x.derivedRule())
		x.source = x.trace
	case eventsDiffer:
		x.expect(project(x.trace.events), x.derivedRule())
		x.source = x.trace
	case salvaged:
		x.expect(fromEvents, string(fold.RuleAbandoned))
		x.rebuildable = true
	case deltasUnusable:
		x.expect(fromEvents, record.Rule) // nothing can confirm the stored rule, so it stands
		x.rebuildable = true
	}
	x.compareRow()
	x.compareItems()
	if (logCondition == intact || logCondition == invalidFold) && x.expected.Status == events.Completed {
		x.checkCompletion()
	}
	return x
}

// expect sets what the rows should contain. The rule is given apart, because no event shows it.
func (x *examination) expect(rows *store.Projection, rule string) {
	x.expected = rows
	if rows.Ended {
		x.expected.Rule = rule
	}
}

// checkLog adds a finding for each fault of the log. It returns the log's
// condition, and what the rows should contain according to the stored events.
func (x *examination) checkLog() (condition, *store.Projection) {
	if _, err := foldversion.RulesOf(x.record.FoldVersion); err != nil {
		// This is an error and not a warning. Otherwise, changing the version number could hide a changed log.
		x.found.add(Finding{
			Code: codeOtherFold, Field: "responses.fold_version", Stored: strconv.Itoa(x.record.FoldVersion),
			Message: fmt.Sprintf("The response cannot be checked: %v. Audit it with a newer release.", err),
		})
		return otherVersion, nil
	}
	x.log = joinLog(x.record.Log, &x.found)
	x.deltas = x.log.deltas
	fromEvents := project(x.log.events)

	facts := logFacts{salvaged: x.endsInSalvage()}
	if x.log.eventsWhole {
		facts.eventsValid = x.log.checkGrammar(x.record.Live, &x.found)
	}
	x.trace = x.foldDeltas(fromEvents.CreatedAt)
	facts.deltasFold = x.trace != nil
	if facts.deltasFold && x.log.eventsWhole {
		difference, differ := x.firstDifference()
		if differ {
			x.addMismatch(difference)
		}
		facts.eventsMatch = !differ
	}
	return facts.condition(), fromEvents
}

// logFacts are the results of the checks of a log.
type logFacts struct {
	// eventsValid: every event could be read, and together they are a valid stream.
	eventsValid bool
	// deltasFold: every delta could be read and folded.
	deltasFold bool
	// eventsMatch: the deltas fold into the stored events, byte for byte.
	eventsMatch bool
	// salvaged: the log ends with a salvage, so its deltas are not expected to match.
	salvaged bool
}

func (f logFacts) condition() condition {
	switch {
	case f.eventsMatch && f.eventsValid:
		return intact
	case f.eventsMatch:
		return invalidFold
	case f.salvaged && f.eventsValid:
		return salvaged
	case f.salvaged:
		return unreadable
	case f.deltasFold:
		return eventsDiffer
	case f.eventsValid:
		return deltasUnusable
	}
	return unreadable
}

// endsInSalvage reports whether the projector failed the response because it could not go on from its log.
func (x *examination) endsInSalvage() bool {
	if len(x.deltas) == 0 || len(x.log.events) == 0 {
		return false
	}
	lastDelta := x.deltas[len(x.deltas)-1].Delta
	lastEvent := x.log.events[len(x.log.events)-1]
	return lastDelta.Kind == events.KindAbandon && lastDelta.Text == fold.SalvageReason && lastEvent.Type == events.ResponseFailed
}

// foldDeltas folds the deltas again, with the response's own fold version. It returns nil if that cannot be done.
func (x *examination) foldDeltas(createdAt int64) *trace {
	if damage := x.record.RequestDamage; damage != nil {
		x.found.add(Finding{
			Code: codeDamagedLog, Field: "responses.request", Message: fmt.Sprintf("The request cannot be decoded: %v.", damage),
		})
		return nil
	}
	if !x.log.deltasWhole {
		return nil
	}
	// The first delta has the time of creation. Taking it from there exposes a change to the time in a row or an event.
	if len(x.deltas) > 0 && x.deltas[0].Delta.Kind == events.KindClock {
		createdAt = x.deltas[0].Time
	}
	t, err := newTrace(x.record, createdAt, x.log)
	if err != nil {
		x.addMismatch(Finding{Code: codeDamagedLog, Field: "log.deltas", Message: fmt.Sprintf("The deltas cannot be folded: %v.", err)})
		return nil
	}
	return t
}

// addMismatch records that the deltas do not fold into the stored events. After
// a salvage that is known already, and is only a warning.
func (x *examination) addMismatch(f Finding) {
	if x.endsInSalvage() {
		f.Severity, f.Code = Warning, codeSalvaged
		f.Message = "The projector could not go on from this log, so it closed the stored items and failed the response."
	}
	x.found.add(f)
}

// firstDifference describes the first place where the trace and the log part ways.
// Later differences mostly follow from that one, and are not reported.
func (x *examination) firstDifference() (f Finding, found bool) {
	stored, derived := x.log.events, x.trace.events
	at := 0
	for at < min(len(stored), len(derived)) && bytes.Equal(stored[at].Data, derived[at].Data) {
		at++
	}
	f = Finding{Code: codeWrongEvent, Sequence: &at, Message: "A stored event is not the one that the deltas give."}
	switch {
	case at < len(stored) && at < len(derived):
		f.Field, f.Stored, f.Derived = jsondiff.First(stored[at].Data, derived[at].Data)
		f.Item = outputIndexOf(derived[at])
		f.Delta = x.trace.delta(x.trace.madeBy[at])
	case at < len(stored):
		f.Field, f.Stored, f.Derived = "type", string(stored[at].Type), jsondiff.Absent
		f.Item = outputIndexOf(stored[at])
		f.Delta = x.trace.statusDelta()
	case at < len(derived):
		f.Field, f.Stored, f.Derived = "type", jsondiff.Absent, string(derived[at].Type)
		f.Item = outputIndexOf(derived[at])
		f.Delta = x.trace.delta(x.trace.madeBy[at])
	case x.trace.ended() && x.trace.end < len(x.deltas)-1:
		f = Finding{
			Code: codeDamagedLog, Field: "log.deltas", Stored: strconv.Itoa(len(x.deltas)), Derived: strconv.Itoa(x.trace.end + 1),
			Delta: x.trace.delta(x.trace.end), Message: "The log holds deltas after the one that ended it.",
		}
	default:
		return Finding{}, false
	}
	return f, true
}

// derivedRule returns the line of the status rule that ended the trace, or nothing if it has not ended.
func (x *examination) derivedRule() string {
	if !x.trace.ended() {
		return ""
	}
	return string(x.trace.fold.Verdict().Rule)
}
