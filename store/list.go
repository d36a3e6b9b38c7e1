package store

import (
	"context"
	"fmt"

	"respool/events"
)

// An Order is a direction in time.
type Order string

// The orders.
const (
	NewestFirst Order = "DESC"
	OldestFirst Order = "ASC"
)

// maxPageBytes ends a page of large responses early.
const maxPageBytes = 16 << 20

// List returns up to limit responses, each as Response would, and reports whether more follow.
func (s *Store) List(ctx context.Context, f Filter, order Order, limit int) (page []*events.Response, more bool, err error) {
	var row responseRow
	where, args := f.where()
	err = metered(ctx, responseCost, func(m *meter) error {
		page = nil
		listed := 0
		// It reads one row more than the limit, to learn whether more follow.
		sql := fmt.Sprintf(`SELECT %s FROM responses WHERE %s ORDER BY id %s LIMIT %d`, responseColumns(m), where, order, limit+1)
		return s.each(ctx, sql, args, row.targets(), func() error {
			if listed == limit || m.bytes > maxPageBytes {
				// A second reading need not fetch the rows beyond this one.
				more, limit = true, listed
				return nil
			}
			listed++
			if !m.take(row.columns()...) {
				page = nil
				return nil
			}
			response, err := row.decode()
			if err != nil {
				response = row.placeholder()
			}
			page = append(page, response)
			return nil
		})
	})
	return page, more, err
}

// placeholder stands in a list for a response that cannot be decoded, so that one damaged row does not fail the page.
func (r *responseRow) placeholder() *events.Response {
	response := events.NewResponse(r.id, r.createdAt.Unix(), &events.Request{})
	response.Status = r.status
	response.Error = &events.ResponseError{
		Code:    events.CodeServerError,
		Message: "What is stored of this response cannot be decoded; see its audit.",
	}
	return &response
}

// An Outcome is how many responses have one status.
type Outcome struct {
	Status events.Status `json:"status"`
	Count  int           `json:"count"`
}

// Outcomes counts the newest responses, up to limit of them, by status.
func (s *Store) Outcomes(ctx context.Context, f Filter, limit int) ([]Outcome, error) {
	where, args := f.where()
	sql := fmt.Sprintf(`
		SELECT status, count(*) FROM (SELECT status FROM responses WHERE %s ORDER BY id DESC LIMIT %d) r
		GROUP BY 1 ORDER BY 1`, where, limit)
	return collect[Outcome](ctx, s, sql, args...)
}

// Count counts responses.
func (s *Store) Count(ctx context.Context, f Filter) (count int, err error) {
	where, args := f.where()
	err = s.pool.QueryRow(ctx, `SELECT count(*) FROM responses WHERE `+where, args...).Scan(&count)
	return count, err
}

// An Entry is a response with the length of its log, which is nil while it runs.
type Entry struct {
	ID     string
	Events *int
}

// Entries returns the newest responses, up to limit of them.
func (s *Store) Entries(ctx context.Context, f Filter, limit int) ([]Entry, error) {
	where, args := f.where()
	sql := fmt.Sprintf(`SELECT id, event_count FROM responses WHERE %s ORDER BY id DESC LIMIT %d`, where, limit)
	return collect[Entry](ctx, s, sql, args...)
}
