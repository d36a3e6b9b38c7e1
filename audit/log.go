package audit

import (
	"fmt"
	"strconv"

	"respool/audit/internal/grammar"
	"respool/events"
	"respool/store"
)

// A storedLog is a record's log rows, joined.
type storedLog struct {
	deltas []Delta
	events []events.Event
	// deltasWhole and eventsWhole say that every row was readable and in its place.
	deltasWhole, eventsWhole bool
}

// joinLog takes the deltas and events out of the rows, so that a long log is in memory only once.
func joinLog(rows []store.LogRow, found *findings) *storedLog {
	deltaCount, eventCount := 0, 0
	for _, row := range rows {
		deltaCount += len(row.Deltas)
		eventCount += len(row.Events)
	}
	log := &storedLog{
		deltas: make([]Delta, 0, deltaCount), events: make([]events.Event, 0, eventCount),
		deltasWhole: len(rows) > 0, eventsWhole: len(rows) > 0,
	}
	if len(rows) == 0 {
		found.add(Finding{Code: codeDamagedLog, Field: "log", Message: "The response has no log."})
	}
	// These are where the next row should start. After a row that cannot be decoded, that is unknown.
	nextDelta, nextSequence := 0, 0
	for i, row := range rows {
		rows[i].Deltas, rows[i].Events = nil, nil
		check := rowCheck{sequence: row.FirstSequence, found: found}
		check.number(&log.deltasWhole, "log.first_delta", row.FirstDelta, nextDelta)
		check.number(&log.eventsWhole, "log.first_sequence", row.FirstSequence, nextSequence)

		if row.DeltasDamage != nil {
			check.undecodable(&log.deltasWhole, "log.deltas", row.DeltasDamage)
			nextDelta = unknown
		} else {
			log.deltas = appendNumbered(log.deltas, row.Deltas)
			nextDelta = row.FirstDelta + len(row.Deltas)
		}

		if row.EventsDamage != nil {
			check.undecodable(&log.eventsWhole, "log.events", row.EventsDamage)
			nextSequence = unknown
		} else {
			check.number(&log.eventsWhole, "log.event_count", row.EventCount, len(row.Events))
			nextSequence = row.FirstSequence + len(row.Events)
		}
		if len(row.Events) > 0 {
			check.number(&log.eventsWhole, "log.events", row.Events[0].Sequence, row.FirstSequence)
		}
		log.events = append(log.events, row.Events...)
	}
	return log
}

// unknown stands for a position in a log that cannot be worked out.
const unknown = -1

// A rowCheck reports the faults of one log row. With each fault it clears the flag whole.
type rowCheck struct {
	sequence int
	found    *findings
}

// number checks a column against what the rest of the log implies, unless that is unknown.
func (c rowCheck) number(whole *bool, column string, stored, derived int) {
	if stored == derived || derived < 0 {
		return
	}
	*whole = false
	c.found.add(Finding{
		Code: codeDamagedLog, Sequence: new(c.sequence), Field: column, Stored: strconv.Itoa(stored), Derived: strconv.Itoa(derived),
		Message: "A log row is missing, repeated or misnumbered.",
	})
}

func (c rowCheck) undecodable(whole *bool, column string, damage error) {
	*whole = false
	c.found.add(Finding{
		Code: codeDamagedLog, Sequence: new(c.sequence), Field: column, Message: fmt.Sprintf("A log row cannot be decoded: %v.", damage),
	})
}

// checkGrammar adds a finding for each fault that the events show by themselves, and
// returns true if none is an error. A live log need not have an ending yet.
func (log *storedLog) checkGrammar(live bool, found *findings) bool {
	checker := &grammar.Responses{Whole: true}
	for _, event := range log.events {
		checker.Add(event.Sequence, event.Data)
	}
	faults := checker.Faults()
	if !live {
		faults = checker.End()
	}
	valid := true
	for _, fault := range faults {
		switch fault.Code {
		// The checker can only guess at these, and the deltas tell for certain.
		case grammar.CutItem, grammar.BudgetSpent:
			continue
		case grammar.OpenItem:
			fault.Warning = false
		}
		finding := findingOf(fault)
		finding.Sequence = &fault.At
		found.add(finding)
		if !fault.Warning {
			valid = false
		}
	}
	return valid
}
