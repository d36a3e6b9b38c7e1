package store

import (
	"context"
	"fmt"

	"respool/events"
	"respool/store/internal/codec"
)

// A Head says how far a log has come.
type Head struct {
	ID     string
	Tenant string
	// Events is how many are committed.
	Events int
	Ended  bool
	// Hidden responses are there only for readers who are already attached.
	Hidden bool
	// Watched responses are cancelled when they have had no reader for a while.
	Watched bool
}

// Heads returns the head of each response's log. It leaves out ids that name no response.
func (s *Store) Heads(ctx context.Context, ids []string) ([]Head, error) {
	return collect[Head](ctx, s, `
		SELECT id, tenant, coalesce(event_count, (
			SELECT first_sequence + h.event_count FROM log_hot h WHERE response_id = id
			ORDER BY first_sequence DESC, first_delta DESC LIMIT 1
		), 0), ended_at IS NOT NULL, NOT `+shown+`, NOT background
		FROM responses WHERE id = ANY($1)`, ids)
}

// Events returns committed events from a sequence number on. It returns at least one
// if there is any, and stops at about 2,048 events or 64 KiB of stored bytes. It sees
// hot and sealed rows in one snapshot.
func (s *Store) Events(ctx context.Context, id string, from int) ([]events.Event, error) {
	const pageEvents, pageBytes = 2048, 64 << 10
	var (
		page   []events.Event
		column []byte
	)
	// The page starts at the row that contains the first event wanted, which is read whatever its size.
	const sql = `
		SELECT events FROM (
			SELECT first_sequence, events, sum(octet_length(events)) OVER (ORDER BY first_sequence) AS bytes FROM log
			WHERE response_id = $1 AND event_count > 0 AND first_sequence < $2::bigint + $3 AND first_sequence >= (
				SELECT first_sequence FROM log WHERE response_id = $1 AND first_sequence <= $2::bigint ORDER BY first_sequence DESC LIMIT 1
			)
		) page WHERE first_sequence <= $2::bigint OR bytes <= $4 ORDER BY first_sequence`
	err := s.each(ctx, sql, []any{id, from, pageEvents, pageBytes}, []any{&column}, func() error {
		list, err := codec.UnpackEvents(column)
		for _, event := range list {
			if event.Sequence == from+len(page) {
				page = append(page, event)
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", id, err)
	}
	return page, nil
}
