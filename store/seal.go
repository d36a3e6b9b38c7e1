package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"respool/events"
)

const (
	// segmentBytes is the size, before compression, at which a segment is full.
	// It bounds what a reader unpacks to reach one event.
	segmentBytes = 256 << 10
	// largeEvent is the size from which an event starts a segment.
	largeEvent = 32 << 10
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
		segments        segments
		rowsOf          = map[string]int{}
		damage          = map[string]error{}
		row             segment
		deltas, written pgtype.DriverBytes
	)
	err := s.each(ctx, `
		SELECT id, h.* FROM (
			SELECT id FROM responses WHERE ended_at IS NOT NULL AND NOT sealed AND erase_at IS NULL AND partition = ANY($1)
			ORDER BY ended_at LIMIT $2
		) r, LATERAL (
			SELECT first_sequence, first_delta, event_count, deltas, events FROM log_hot WHERE response_id = id ORDER BY 1, 2 LIMIT $3
		) h`, []any{partitions, limit, sealRows + 1},
		[]any{&row.id, &row.firstSequence, &row.firstDelta, &row.eventCount, &deltas, &written}, func() error {
			if rowsOf[row.id]++; rowsOf[row.id] > sealRows {
				return nil // read only to learn that more remain
			}
			if err := segments.add(row, deltas, written); err != nil {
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

type segments []*segment

// add takes a hot row's place and its packed columns.
func (all *segments) add(row segment, packedDeltas, packedEvents []byte) error {
	deltas, deltasErr := unpack(packedDeltas)
	written, eventsErr := unpack(packedEvents)
	if err := errors.Join(deltasErr, eventsErr); err != nil {
		return err
	}
	if len(written) < largeEvent {
		return all.join(row, deltas, written, false)
	}
	// The last row holds the last deltas, and then the whole text several times
	// over. A resume near the end must not wait for that to be unpacked.
	_, list, err := events.DecodeEvents(written)
	at := slices.IndexFunc(list, func(e events.Event) bool { return len(e.Data) >= largeEvent })
	if at > 0 {
		head := row
		head.eventCount = int32(at)
		err = all.join(head, events.EncodeDeltas(nil), events.EncodeEvents(int(row.firstSequence), list[:at]), false)
		row.firstSequence, row.eventCount = row.firstSequence+int32(at), row.eventCount-int32(at)
		written = events.EncodeEvents(int(row.firstSequence), list[at:])
	}
	return errors.Join(err, all.join(row, deltas, written, at >= 0))
}

// join adds to the last segment, or to a new one if that is full or apart is set.
func (all *segments) join(row segment, deltas, written []byte, apart bool) error {
	if last := len(*all) - 1; apart || last < 0 || (*all)[last].id != row.id || len((*all)[last].events) >= segmentBytes {
		*all = append(*all, &segment{id: row.id, firstSequence: row.firstSequence, firstDelta: row.firstDelta})
	}
	g := (*all)[len(*all)-1]
	g.lastDelta, g.eventCount = row.firstDelta, g.eventCount+row.eventCount
	var deltasErr, eventsErr error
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
		thin, err := events.ThinEvents(g.events)
		if err != nil {
			return err
		}
		push(&written, encoder().EncodeAll(thin, []byte{packedThin}))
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
