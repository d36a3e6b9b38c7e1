package codec

import "respool/events"

// shortLogBytes is the size up to which a log is sealed by the commit that ends
// it. Sealing it later would cost about as much as all its commits did.
const shortLogBytes = 12 << 10

// A ShortLog is a copy in memory of a whole log, for as long as that is short.
// The zero value is an empty log, and nil is a log that has grown too long.
type ShortLog struct {
	// deltas and events have one element for each row: encoded, but not packed.
	deltas, events [][]byte
	bytes          int
}

// Add returns the log with one more row, or nil if it is then too long.
// encodedEvents is a result of events.EncodeEvents.
func (l *ShortLog) Add(deltas []events.Delta, encodedEvents []byte) *ShortLog {
	if l == nil || l.bytes+len(encodedEvents) > shortLogBytes {
		return nil
	}
	encodedDeltas := events.EncodeDeltas(deltas)
	return &ShortLog{
		deltas: append(l.deltas, encodedDeltas),
		events: append(l.events, encodedEvents),
		bytes:  l.bytes + len(encodedDeltas) + len(encodedEvents),
	}
}

// Pack returns the log as the two packed columns of one sealed row.
func (l *ShortLog) Pack() (packedDeltas, packedEvents []byte, err error) {
	allDeltas, err := joinRows(l.deltas, events.JoinDeltas)
	if err != nil {
		return nil, nil, err
	}
	allEvents, err := joinRows(l.events, events.JoinEvents)
	if err != nil {
		return nil, nil, err
	}
	return PackFast(allDeltas), PackFast(allEvents), nil
}

func joinRows(rows [][]byte, join func(head, tail []byte) ([]byte, error)) (joined []byte, err error) {
	size := 0
	for _, row := range rows {
		size += len(row)
	}
	joined = make([]byte, 0, size)
	for _, row := range rows {
		joined, err = join(joined, row)
		if err != nil {
			return nil, err
		}
	}
	return joined, nil
}
