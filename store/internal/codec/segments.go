package codec

import (
	"errors"
	"slices"

	"respool/events"
)

const (
	// segmentBytes is the size of events, before compression, at which a segment
	// is full. It bounds what a reader unpacks to reach one event.
	segmentBytes = 256 << 10
	// largeEventBytes is the size from which an event starts a new segment.
	largeEventBytes = 32 << 10
)

// A Row is a row of log_hot or log_sealed, less its response's id.
type Row struct {
	FirstSequence, FirstDelta, EventCount int32
	// Deltas and Events are packed.
	Deltas, Events []byte
}

// Segments merges consecutive hot rows of one log into the larger rows of log_sealed.
// The zero value is empty.
type Segments struct {
	list []span
	// skipped says that the log's next row does not follow the last segment.
	skipped bool
}

// Skip leaves out the log's next hot row.
func (s *Segments) Skip() { s.skipped = true }

// A span is a Row whose deltas and events are encoded but not packed.
type span struct {
	firstSequence, firstDelta, eventCount int32
	deltas, events                        []byte
}

// Add takes the log's next hot row, and keeps none of its memory. After an error, the segments must not be stored.
func (s *Segments) Add(row Row) error {
	deltas, deltasErr := Unpack(row.Deltas)
	encodedEvents, eventsErr := Unpack(row.Events)
	if err := errors.Join(deltasErr, eventsErr); err != nil {
		return err
	}
	next := span{
		firstSequence: row.FirstSequence, firstDelta: row.FirstDelta, eventCount: row.EventCount,
		deltas: deltas, events: encodedEvents,
	}
	if len(encodedEvents) < largeEventBytes {
		return s.extend(next)
	}
	return s.splitAtLargeEvent(next)
}

// splitAtLargeEvent adds a span, and starts a new segment at its first large event, if it has one.
//
// A long answer's last row has the last delta events, and then events that each repeat the whole
// text. A client that resumes near the end should get the former without waiting for the latter to be unpacked.
func (s *Segments) splitAtLargeEvent(next span) error {
	_, list, err := events.DecodeEvents(next.events)
	if err != nil {
		return err
	}
	large := slices.IndexFunc(list, func(e events.Event) bool { return len(e.Data) >= largeEventBytes })
	if large < 0 {
		return s.extend(next)
	}
	if large > 0 {
		// The deltas all stay with the second part, so that both parts have the same first_delta.
		before := span{
			firstSequence: next.firstSequence, firstDelta: next.firstDelta, eventCount: int32(large),
			deltas: events.EncodeDeltas(nil), events: events.EncodeEvents(int(next.firstSequence), list[:large]),
		}
		if err := s.extend(before); err != nil {
			return err
		}
		next.firstSequence += before.eventCount
		next.eventCount -= before.eventCount
		next.events = events.EncodeEvents(int(next.firstSequence), list[large:])
	}
	return s.start(next)
}

// extend adds a span to the last segment, or to a new one if that is full.
func (s *Segments) extend(next span) error {
	if len(s.list) == 0 || s.skipped {
		return s.start(next)
	}
	last := &s.list[len(s.list)-1]
	if len(last.events) >= segmentBytes {
		return s.start(next)
	}
	return last.join(next)
}

// start begins a new segment with a copy of a span.
func (s *Segments) start(next span) error {
	segment := span{firstSequence: next.firstSequence, firstDelta: next.firstDelta}
	s.skipped = false
	err := segment.join(next)
	s.list = append(s.list, segment)
	return err
}

func (s *span) join(next span) error {
	var deltasErr, eventsErr error
	s.eventCount += next.eventCount
	s.deltas, deltasErr = events.JoinDeltas(s.deltas, next.deltas)
	s.events, eventsErr = events.JoinEvents(s.events, next.events)
	return errors.Join(deltasErr, eventsErr)
}

// Rows returns one row of log_sealed for each segment.
func (s *Segments) Rows() ([]Row, error) {
	rows := make([]Row, len(s.list))
	for i, segment := range s.list {
		packedEvents, err := packThin(segment.events)
		if err != nil {
			return nil, err
		}
		rows[i] = Row{
			FirstSequence: segment.firstSequence, FirstDelta: segment.firstDelta, EventCount: segment.eventCount,
			Deltas: packSmall(segment.deltas), Events: packedEvents,
		}
	}
	return rows, nil
}
