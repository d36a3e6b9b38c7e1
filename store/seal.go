package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"respool/events"
)

const (
	// segmentBytes is the size, before compression, at which a segment is full.
	// It bounds what a reader unpacks to reach one event.
	segmentBytes = 256 << 10
	// sealRows bounds the hot rows of one response that one step reads.
	sealRows = 2048
)

// A segment is consecutive hot rows of one log.
type segment struct {
	id                        string
	firstSequence, firstDelta int32
	// lastDelta is the first_delta of the last row.
	lastDelta  int32
	eventCount int32
	// deltas and events are encoded, and not packed.
	deltas, events []byte
}

// Seal merges hot rows of up to limit finished logs into compressed segments,
// and reports how many logs it worked on. A long log takes several steps, each
// of which leaves it whole. A log that cannot be decoded is left as it is.
func (s *Store) Seal(ctx context.Context, partitions []int, limit int) (int, error) {
	var (
		segments        []*segment
		rowsOf          = map[string]int{}
		damage          = map[string]error{}
		row             segment
		count           int32
		deltas, written pgtype.DriverBytes
	)
	err := s.each(ctx, `
		SELECT id, h.* FROM (
			SELECT id FROM responses WHERE ended_at IS NOT NULL AND NOT sealed AND erase_at IS NULL AND partition = ANY($1)
			ORDER BY ended_at LIMIT $2
		) r, LATERAL (
			SELECT first_sequence, first_delta, event_count, deltas, events FROM log_hot WHERE response_id = id ORDER BY 1, 2 LIMIT $3
		) h`, []any{partitions, limit, sealRows + 1},
		[]any{&row.id, &row.firstSequence, &row.firstDelta, &count, &deltas, &written}, func() error {
			if rowsOf[row.id]++; rowsOf[row.id] > sealRows {
				return nil // read only to learn that more remain
			}
			if last := len(segments) - 1; last < 0 || segments[last].id != row.id || len(segments[last].events) >= segmentBytes {
				segments = append(segments, new(row))
			}
			if err := segments[len(segments)-1].add(row.firstDelta, count, deltas, written); err != nil {
				damage[row.id] = fmt.Errorf("seal %s: %w", row.id, err)
			}
			return nil
		})
	if err != nil || len(rowsOf) == 0 {
		return 0, err
	}

	var finished []string
	var problems error
	for id, rows := range rowsOf {
		if rows <= sealRows || damage[id] != nil {
			finished, problems = append(finished, id), errors.Join(problems, damage[id])
		}
	}
	var whole []*segment
	for _, segment := range segments {
		if damage[segment.id] == nil {
			whole = append(whole, segment)
		}
	}
	return len(rowsOf), errors.Join(s.replaceHot(ctx, whole, finished), problems)
}

func (g *segment) add(position, count int32, packedDeltas, packedEvents []byte) error {
	g.lastDelta, g.eventCount = position, g.eventCount+count
	deltas, deltasErr := unpack(packedDeltas)
	written, eventsErr := unpack(packedEvents)
	if err := errors.Join(deltasErr, eventsErr); err != nil {
		return err
	}
	g.deltas, deltasErr = events.JoinDeltas(g.deltas, deltas)
	g.events, eventsErr = events.JoinEvents(g.events, written)
	return errors.Join(deltasErr, eventsErr)
}

// replaceHot swaps hot rows for segments. If two projectors race to do it, the
// segments' key fails the second.
func (s *Store) replaceHot(ctx context.Context, segments []*segment, finished []string) error {
	var (
		ids                                 []string
		sequences, positions, counts, lasts []int32
		deltas, written                     [][]byte
	)
	for _, g := range segments {
		push(&ids, g.id)
		push(&sequences, g.firstSequence)
		push(&positions, g.firstDelta)
		push(&counts, g.eventCount)
		push(&lasts, g.lastDelta)
		push(&deltas, smallest(g.deltas))
		push(&written, smallest(g.events))
	}
	return s.exec(ctx, `
		WITH added AS (
			INSERT INTO log_sealed SELECT * FROM unnest($1::text[], $2::int[], $3::int[], $4::int[], $5::bytea[], $6::bytea[])
		), removed AS (
			DELETE FROM log_hot USING (SELECT id, max(last) AS last FROM unnest($1, $7::int[]) AS g (id, last) GROUP BY id) g
			WHERE response_id = g.id AND response_id = ANY($1) AND first_delta <= g.last
		)
		UPDATE responses SET sealed = true WHERE id IN (SELECT id FROM responses WHERE id = ANY($8) ORDER BY id FOR NO KEY UPDATE)`,
		ids, sequences, positions, counts, deltas, written, lasts, finished)
}

// smallest packs data compressed unless it is too short to gain.
func smallest(data []byte) []byte {
	if len(data) < 512 {
		return pack(data)
	}
	return compress(data)
}
