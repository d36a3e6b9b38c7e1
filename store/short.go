package store

import "respool/events"

// shortLogBytes is the size up to which a log is sealed by the commit that ends
// it. Sealing it later would cost about as much as all its commits did.
const shortLogBytes = 12 << 10

// A ShortLog is a projector's copy of a whole log, while that is short. The zero value is empty.
type ShortLog struct {
	deltas, events [][]byte
	bytes          int
}

// Add gives the log with a row added, or nil if it is then too long. It takes a
// result of events.EncodeEvents, and may be called on nil.
func (l *ShortLog) Add(deltas []events.Delta, written []byte) *ShortLog {
	if l == nil || l.bytes+len(written) > shortLogBytes {
		return nil
	}
	encoded := events.EncodeDeltas(deltas)
	return &ShortLog{append(l.deltas, encoded), append(l.events, written), l.bytes + len(encoded) + len(written)}
}

func joinRows(rows [][]byte, join func(head, tail []byte) ([]byte, error)) (whole []byte, err error) {
	size := 0
	for _, row := range rows {
		size += len(row)
	}
	whole = make([]byte, 0, size)
	for i := 0; i < len(rows) && err == nil; i++ {
		whole, err = join(whole, rows[i])
	}
	return whole, err
}

// shortColumns holds the logs that one commit seals.
type shortColumns struct {
	ids               []string
	sequences, counts []int32
	deltas, events    [][]byte
}

// add reports false if the write is to be a hot row after all.
func (c *shortColumns) add(w *Write) bool {
	whole := w.End.Earlier.Add(w.Deltas, w.Events)
	if whole == nil {
		return false
	}
	deltas, deltasErr := joinRows(whole.deltas, events.JoinDeltas)
	written, eventsErr := joinRows(whole.events, events.JoinEvents)
	if deltasErr != nil || eventsErr != nil {
		return false
	}
	push(&c.ids, w.ID)
	push(&c.sequences, int32(w.FirstSequence))
	push(&c.counts, int32(w.FirstSequence+w.EventCount))
	push(&c.deltas, packHot(deltas))
	push(&c.events, packHot(written))
	return true
}

func (c *shortColumns) write(q *statement) {
	if c.ids == nil {
		return
	}
	q.step("cooled", `DELETE FROM log_hot WHERE response_id = ANY($1) AND `+fenced+` RETURNING response_id, event_count`, c.ids)
	// As the key of a hot row would, a null count refuses a writer that has missed a commit.
	q.step("sealed", `
		INSERT INTO log_sealed
		SELECT id, 0, 0, CASE WHEN earlier = (SELECT sum(event_count) FROM cooled WHERE response_id = id) THEN total END, deltas, events
		FROM unnest($1::text[], $2::int[], $3::int[], $4::bytea[], $5::bytea[]) AS s (id, earlier, total, deltas, events) WHERE `+fenced,
		c.ids, c.sequences, c.counts, c.deltas, c.events)
}
