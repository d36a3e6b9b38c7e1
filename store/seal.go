package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"respool/store/internal/codec"
	"respool/store/internal/query"
)

const (
	// maxSealRows bounds the hot rows of one log that one call of Seal reads.
	maxSealRows = 2048
	// maxSealBytes is about how much one call of Seal unpacks, of all its logs together.
	maxSealBytes = 16 << 20

	// A row is huge if its events have hugeStoredBytes as stored, or hugeUnpackedBytes unpacked. It is never unpacked for sealing.
	// Its commit has compressed it, and has stored a repeated text once, which sealing would undo.
	hugeStoredBytes   = 4 << 20
	hugeUnpackedBytes = 16 << 20
)

// A logToSeal is the part of one log that one call of Seal has read.
type logToSeal struct {
	id       string
	segments codec.Segments
	rowsRead int
	// lastDelta is the first_delta of the last row read.
	lastDelta int32
	// moreRows says that the log has hot rows beyond those read.
	moreRows bool
	// huge has the first_delta of each huge row.
	huge []int32
	// damage is set if a row could not be decoded.
	damage error
}

// A logRow is a row of log_hot or log_sealed.
type logRow struct {
	id string
	codec.Row
}

// Seal merges hot rows of up to limit finished logs into compressed segments,
// and returns how many logs it worked on. A long log takes several calls, and
// is complete and readable after each. A log that cannot be decoded is left as it is.
//
// A huge row stays in log_hot, because moving it would write all of it again. But an unfinished
// seal must leave consecutive hot rows, as the first release expects, so a call that is not a log's last does move it.
func (s *Store) Seal(ctx context.Context, partitions []int, limit int) (int, error) {
	logs, err := s.readLogsToSeal(ctx, partitions, limit)
	if err != nil || len(logs) == 0 {
		return 0, err
	}
	err = s.replaceHotRows(ctx, logs)
	for _, log := range logs {
		err = errors.Join(err, log.damage)
	}
	return len(logs), err
}

func (s *Store) readLogsToSeal(ctx context.Context, partitions []int, limit int) ([]*logToSeal, error) {
	// It reads at least one row more than it seals, to learn whether any remain.
	const sql = `
		SELECT id, first_sequence, first_delta, event_count, CASE WHEN NOT huge THEN deltas END, CASE WHEN NOT huge THEN events END FROM (
			SELECT id, h.*, sum(CASE WHEN huge THEN 0 ELSE length(events) END) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
				SELECT id FROM responses WHERE ended_at IS NOT NULL AND NOT sealed AND erase_at IS NULL AND partition = ANY($1)
				ORDER BY ended_at LIMIT $2
			) r, LATERAL (
				SELECT first_sequence, first_delta, event_count, deltas, events, length(events) >= $4 AS huge
				FROM log_hot WHERE response_id = id ORDER BY 1, 2 LIMIT $3
			) h
		) measured WHERE bytes <= $5`
	// The statement cuts its result only after a row that this function has no room for.
	args := []any{partitions, limit, maxSealRows + 1, hugeStoredBytes, maxSealBytes + 2*hugeStoredBytes}
	room := maxSealBytes
	var (
		logs                       []*logToSeal
		row                        logRow
		packedDeltas, packedEvents pgtype.DriverBytes
	)
	targets := []any{&row.id, &row.FirstSequence, &row.FirstDelta, &row.EventCount, &packedDeltas, &packedEvents}
	err := s.each(ctx, sql, args, targets, func() error {
		// The lateral join returns each log's rows together.
		isNewLog := len(logs) == 0 || logs[len(logs)-1].id != row.id
		if isNewLog && room <= 0 {
			return nil
		}
		if isNewLog {
			logs = append(logs, &logToSeal{id: row.id})
		}
		row.Deltas, row.Events = packedDeltas, packedEvents
		room -= logs[len(logs)-1].add(row.Row, room)
		return nil
	})
	return logs, err
}

// add takes the log's next row if there is room, and returns how much of the room that has used.
func (l *logToSeal) add(row codec.Row, room int) (used int) {
	if l.rowsRead == maxSealRows || room <= 0 {
		l.moreRows = true
		return len(row.Events) // the statement counts it
	}
	l.rowsRead++
	l.lastDelta = row.FirstDelta
	unpacked := codec.UnpackedSize(row.Events)
	if row.Events == nil || unpacked >= hugeUnpackedBytes {
		l.huge = append(l.huge, row.FirstDelta)
		l.segments.Skip()
		return len(row.Events)
	}
	if err := l.segments.Add(row); err != nil {
		l.damage = fmt.Errorf("seal %s: %w", l.id, err)
	}
	return max(unpacked, len(row.Events)) + codec.UnpackedSize(row.Deltas)
}

// replaceHotRows swaps the hot rows that were read for their segments. If two
// projectors race to do that, the primary key of log_sealed fails the second.
func (s *Store) replaceHotRows(ctx context.Context, logs []*logToSeal) error {
	var (
		segments []logRow
		replaced []logToSeal
		finished []string
		// These are the huge rows.
		moved, kept []logRow
	)
	for _, log := range logs {
		// A damaged log keeps its hot rows, but is marked as sealed so that it is not tried again.
		if log.damage != nil || !log.moreRows {
			finished = append(finished, log.id)
		}
		if log.damage != nil {
			continue
		}
		rows, err := log.segments.Rows()
		if err != nil {
			return err
		}
		for _, row := range rows {
			segments = append(segments, logRow{id: log.id, Row: row})
		}
		for _, firstDelta := range log.huge {
			row := logRow{id: log.id, Row: codec.Row{FirstDelta: firstDelta}}
			if log.moreRows {
				moved = append(moved, row)
			} else {
				kept = append(kept, row)
			}
		}
		replaced = append(replaced, *log)
	}
	return s.exec(ctx, `
		WITH added AS (
			INSERT INTO log_sealed (response_id, first_sequence, first_delta, event_count, deltas, events)
			SELECT * FROM unnest(@id::text[], @first_sequence::int[], @first_delta::int[], @event_count::int[], @deltas::bytea[], @events::bytea[])
			UNION ALL
			SELECT response_id, first_sequence, first_delta, event_count, deltas, events
			FROM log_hot JOIN unnest(@moved_id::text[], @moved_delta::int[]) AS moved (response_id, first_delta) USING (response_id, first_delta)
			WHERE response_id = ANY(@moved_id)
		), removed AS (
			DELETE FROM log_hot USING unnest(@replaced_id::text[], @last_delta::int[]) AS replaced (id, last_delta)
			WHERE response_id = replaced.id AND response_id = ANY(@replaced_id) AND first_delta <= replaced.last_delta
				AND (response_id, first_delta) NOT IN (SELECT * FROM unnest(@kept_id::text[], @kept_delta::int[]))
		)
		UPDATE responses SET sealed = true WHERE id IN (SELECT id FROM responses WHERE id = ANY(@finished_id) ORDER BY id FOR NO KEY UPDATE)`,
		pgx.StrictNamedArgs{
			"id":             query.Column(segments, func(r logRow) string { return r.id }),
			"first_sequence": query.Column(segments, func(r logRow) int32 { return r.FirstSequence }),
			"first_delta":    query.Column(segments, func(r logRow) int32 { return r.FirstDelta }),
			"event_count":    query.Column(segments, func(r logRow) int32 { return r.EventCount }),
			"deltas":         query.Column(segments, func(r logRow) []byte { return r.Deltas }),
			"events":         query.Column(segments, func(r logRow) []byte { return r.Events }),
			"replaced_id":    query.Column(replaced, func(l logToSeal) string { return l.id }),
			"last_delta":     query.Column(replaced, func(l logToSeal) int32 { return l.lastDelta }),
			"moved_id":       query.Column(moved, func(r logRow) string { return r.id }),
			"moved_delta":    query.Column(moved, func(r logRow) int32 { return r.FirstDelta }),
			"kept_id":        query.Column(kept, func(r logRow) string { return r.id }),
			"kept_delta":     query.Column(kept, func(r logRow) int32 { return r.FirstDelta }),
			"finished_id":    finished,
		})
}
