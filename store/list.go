package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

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

// List gives up to limit responses, each as Response would, and reports whether more follow.
func (s *Store) List(ctx context.Context, f Filter, order Order, limit int) (page []*events.Response, more bool, err error) {
	var (
		id             string
		final, request []byte
		items          [][]byte
		status         events.Status
		createdAt      time.Time
		size           int
	)
	where, args := f.where()
	err = s.each(ctx, fmt.Sprintf(`
		SELECT id, response, status, created_at, CASE WHEN response IS NULL THEN request END,
			ARRAY(SELECT item FROM response_items WHERE response IS NULL AND response_id = id ORDER BY output_index)
		FROM responses WHERE %s ORDER BY id %s LIMIT %d`, where, order, limit+1),
		args, []any{&id, &final, &status, &createdAt, &request, &items}, func() error {
			if more = len(page) == limit || size > maxPageBytes; more {
				return nil
			}
			response, unpacked, err := listed(id, final, request, createdAt)
			if final == nil {
				response.Status, response.Output = status, make([]events.Item, len(items))
			}
			for i := 0; err == nil && i < len(items); i++ {
				unpacked += len(items[i])
				err = json.Unmarshal(items[i], &response.Output[i])
			}
			// A damaged response must not hide the others.
			if err != nil {
				response = events.NewResponse(id, createdAt.Unix(), &events.Request{})
				response.Status = status
				response.Error = &events.ResponseError{Code: events.CodeServerError, Message: "What is stored of this response cannot be decoded; see its audit."}
			}
			page, size = append(page, &response), size+unpacked
			return nil
		})
	return page, more, err
}

// listed decodes the final response, or failing one the response as it was accepted.
func listed(id string, final, request []byte, createdAt time.Time) (response events.Response, size int, err error) {
	if final == nil {
		var settings events.Request
		err = unpackDocument(request, &settings)
		return events.NewResponse(id, createdAt.Unix(), &settings), len(request), err
	}
	data, err := unpack(final)
	if err == nil {
		err = events.Decode(data, &response)
	}
	return response, len(data), err
}

// An Outcome is how many responses have one status.
type Outcome struct {
	Status events.Status `json:"status"`
	Count  int           `json:"count"`
}

// Outcomes counts the newest responses, up to limit of them, by status.
func (s *Store) Outcomes(ctx context.Context, f Filter, limit int) ([]Outcome, error) {
	where, args := f.where()
	return collect[Outcome](ctx, s, fmt.Sprintf(`
		SELECT status, count(*) FROM (SELECT status FROM responses WHERE %s ORDER BY id DESC LIMIT %d) r GROUP BY 1 ORDER BY 1`, where, limit), args...)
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

// Entries gives the newest responses, up to limit of them.
func (s *Store) Entries(ctx context.Context, f Filter, limit int) ([]Entry, error) {
	where, args := f.where()
	return collect[Entry](ctx, s, fmt.Sprintf(`SELECT id, event_count FROM responses WHERE %s ORDER BY id DESC LIMIT %d`, where, limit), args...)
}
