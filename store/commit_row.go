package store

import (
	"context"

	"respool/events"
	"respool/store/internal/codec"
)

// onlyExtendsLog reports whether a write is nothing but a new row of its log, as nearly every token's is.
func (w *Write) onlyExtendsLog() bool {
	return w.LongEvents == nil && len(w.Items) == 0 && w.Attempt == nil && w.End == nil
}

// commitRow does what sql/commit.sql would for one such write. On a server with little
// to do, setting that statement up is a noticeable part of a token's delay.
func (s *Store) commitRow(ctx context.Context, w *Write) error {
	const sql = `
		INSERT INTO log_hot (response_id, first_sequence, first_delta, event_count, deltas, events)
		SELECT $3, $4, $5, $6, $7, $8 FROM partitions WHERE id = $1 AND epoch = $2 FOR SHARE`
	tag, err := s.pool.Exec(ctx, sql, w.Lease.Partition, w.Lease.Epoch,
		w.ID, w.FirstSequence, w.FirstDelta, w.EventCount, packDeltas(w), packEvents(w))
	if err == nil && tag.RowsAffected() == 0 {
		return ErrFenced
	}
	return err
}

func packDeltas(w *Write) []byte { return codec.PackFast(events.EncodeDeltas(w.Deltas)) }
