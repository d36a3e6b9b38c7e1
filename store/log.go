package store

import (
	"bytes"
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

// A page of a log ends at about pageEvents events, or pageBytes of stored bytes, or before the row that would take it past
// smallPage unpacked bytes. Its first row is read whatever its size.
const (
	pageEvents = 2048
	pageBytes  = 64 << 10
	smallPage  = 768 << 10
)

// Events returns a page of committed events from a sequence number on. It returns at least
// one if there is any. It sees hot and sealed rows in one snapshot.
func (s *Store) Events(ctx context.Context, id string, from int) ([]events.Event, error) {
	var page []events.Event
	err := metered(ctx, eventCost, func(m *meter) (err error) {
		page, err = s.readPage(ctx, m, id, from)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", id, err)
	}
	return page, nil
}

// readPage charges the meter only for a first row that is large by itself.
func (s *Store) readPage(ctx context.Context, m *meter, id string, from int) ([]events.Event, error) {
	var (
		page     []events.Event
		column   []byte
		count    int
		unpacked int
	)
	// The page starts at the row that contains the first event wanted.
	sql := `
		SELECT event_count, ` + m.columnUpTo("events", smallPage) + ` FROM (
			SELECT first_sequence, event_count, events, sum(octet_length(events)) OVER (ORDER BY first_sequence) AS bytes FROM log
			WHERE response_id = $1 AND event_count > 0 AND first_sequence < $2::bigint + $3 AND first_sequence >= (
				SELECT first_sequence FROM log WHERE response_id = $1 AND first_sequence <= $2::bigint ORDER BY first_sequence DESC LIMIT 1
			)
		) page WHERE first_sequence <= $2::bigint OR bytes <= $4 ORDER BY first_sequence`
	err := s.each(ctx, sql, []any{id, from, pageEvents, pageBytes}, []any{&count, &column}, func() error {
		if m.measuring {
			return nil
		}
		unpacked += codec.EventsSize(column, count)
		isLarge := unpacked > smallPage || codec.IsSummary(column)
		if isLarge && len(page) > 0 {
			return nil
		}
		if isLarge && !m.takeSized(unpacked, column) {
			return nil
		}
		list, err := codec.UnpackEvents(column)
		for _, event := range list {
			if event.Sequence == from+len(page) {
				page = append(page, event)
			}
		}
		if isLarge && len(page) < len(list) {
			// The events share the row's memory, which would keep the skipped ones in memory too.
			for i := range page {
				page[i].Data = bytes.Clone(page[i].Data)
			}
		}
		return err
	})
	return page, err
}
