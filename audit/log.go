package audit

import (
	"encoding/json"
	"fmt"
	"strconv"

	"respool/audit/internal/grammar"
	"respool/events"
	"respool/store"
)

// A storedLog is a record's log rows, joined.
type storedLog struct {
	deltas []events.Delta
	events []events.Event
	// deltasWhole and eventsWhole say that every row was readable and in its place.
	deltasWhole, eventsWhole bool
}

func joinLog(rows []store.LogRow, found *findings) *storedLog {
	log := &storedLog{deltasWhole: len(rows) > 0, eventsWhole: len(rows) > 0}
	if len(rows) == 0 {
		found.add(Finding{Code: codeDamagedLog, Field: "log", Message: "The response has no log."})
	}
	// Each is where the next row should start, or negative after a row that hides that.
	nextDelta, nextSequence := 0, 0
	for _, row := range rows {
		unreadable := func(whole *bool, column string, damage error) {
			*whole = false
			found.add(Finding{Code: codeDamagedLog, Sequence: &row.FirstSequence, Field: column, Message: fmt.Sprintf("A log row cannot be decoded: %v.", damage)})
		}
		expect := func(whole *bool, column string, stored, derived int) {
			if stored != derived && derived >= 0 {
				*whole = false
				found.add(Finding{
					Code: codeDamagedLog, Sequence: &row.FirstSequence, Field: column, Stored: strconv.Itoa(stored), Derived: strconv.Itoa(derived),
					Message: "A log row is missing, repeated or misnumbered.",
				})
			}
		}
		expect(&log.deltasWhole, "log.first_delta", row.FirstDelta, nextDelta)
		expect(&log.eventsWhole, "log.first_sequence", row.FirstSequence, nextSequence)
		nextDelta, nextSequence = row.FirstDelta+len(row.Deltas), row.FirstSequence+len(row.Events)
		if row.DeltasDamage != nil {
			unreadable(&log.deltasWhole, "log.deltas", row.DeltasDamage)
			nextDelta, row.Deltas = -1, nil
		}
		if row.EventsDamage != nil {
			unreadable(&log.eventsWhole, "log.events", row.EventsDamage)
			nextSequence = -1
		} else {
			expect(&log.eventsWhole, "log.event_count", row.EventCount, len(row.Events))
		}
		if len(row.Events) > 0 {
			expect(&log.eventsWhole, "log.events", row.Events[0].Sequence, row.FirstSequence)
		}
		log.deltas, log.events = append(log.deltas, row.Deltas...), append(log.events, row.Events...)
	}
	return log
}

// checkGrammar reports whether the events make sense by themselves. A log that
// is live owes no ending yet.
func (log *storedLog) checkGrammar(live bool, found *findings) bool {
	checker := &grammar.Responses{Whole: true}
	for _, event := range log.events {
		checker.Add(event.Sequence, event.Data)
	}
	faults := checker.Faults()
	if !live {
		faults = checker.End()
	}
	sound := true
	for _, fault := range faults {
		switch fault.Code {
		// The checker can only guess at these, and the deltas tell for certain.
		case grammar.CutItem, grammar.BudgetSpent:
			continue
		case grammar.OpenItem:
			fault.Warning = false
		}
		finding := findingOf(fault)
		finding.Sequence, sound = &fault.At, sound && fault.Warning
		found.add(finding)
	}
	return sound
}

// project gives the rows that repeat a log, less the rule, which no event shows.
// It takes items and the response as the events spell them, so that it is right
// for the events of any version of the fold.
func project(log []events.Event) *store.Projection {
	p := &store.Projection{Live: true}
	for _, event := range log {
		switch {
		case event.Type == events.ItemAdded || event.Type == events.ItemDone:
			projectItem(p, event)
		case event.Type == events.ResponseCreated || event.Type == events.ResponseInProgress || event.Type.Terminal():
			projectResponse(p, event)
		}
	}
	return p
}

type itemHead struct {
	Type   events.ItemType `json:"type"`
	ID     string          `json:"id"`
	Status events.Status   `json:"status"`
}

func headOf(item []byte) (head itemHead) {
	_ = json.Unmarshal(item, &head) // what is missing then differs from what is stored
	return head
}

func projectItem(p *store.Projection, event events.Event) {
	var e struct {
		Index int             `json:"output_index"`
		Item  json.RawMessage `json:"item"`
	}
	if json.Unmarshal(event.Data, &e) != nil || e.Index < 0 || e.Index > len(p.Items) {
		return // the grammar check reports it
	}
	if e.Index == len(p.Items) {
		p.Items = append(p.Items, store.ItemRow{})
	}
	head := headOf(e.Item)
	p.Items[e.Index] = store.ItemRow{Index: e.Index, Type: head.Type, Status: head.Status, Item: e.Item}
}

func projectResponse(p *store.Projection, event events.Event) {
	var e struct {
		Response json.RawMessage `json:"response"`
	}
	var r events.Response
	if json.Unmarshal(event.Data, &e) != nil || json.Unmarshal(e.Response, &r) != nil {
		return
	}
	p.Status = r.Status
	switch {
	case event.Type == events.ResponseCreated:
		p.Model, p.Background, p.Store, p.CreatedAt = r.Model, r.Background, r.Store, r.CreatedAt
		if p.MetadataDigests = store.MetadataDigests(r.Metadata); r.PreviousResponseID != nil {
			p.PreviousID = *r.PreviousResponseID
		}
	case event.Type.Terminal():
		p.Live, p.Ended, p.EventCount, p.Response = false, true, event.Sequence+1, e.Response
	}
}
