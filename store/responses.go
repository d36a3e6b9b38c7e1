package store

import (
	"context"
	"encoding/json"
	"time"

	"respool/events"
	"respool/internal/fastjson"
	"respool/store/internal/codec"
)

const (
	// shown is true of a response that has not been hidden.
	shown = `(hidden_at IS NULL OR hidden_at > now())`
	// visible is true of one that new requests of the tenant $1 may see.
	visible = `tenant = $1 AND ` + shown
)

// Response returns a response as it stands. One that has not ended shows each
// item as its latest added or done event did.
func (s *Store) Response(ctx context.Context, tenant, id string) (*events.Response, error) {
	row, err := s.visibleRow(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	return row.decode()
}

// ResponseJSON is Response, encoded. A response that has ended comes as it is stored,
// so it has the fields of its own fold version, as its terminal event does.
func (s *Store) ResponseJSON(ctx context.Context, tenant, id string) ([]byte, error) {
	row, err := s.visibleRow(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	if row.final != nil {
		var stored json.RawMessage
		err := codec.UnpackDocument(row.final, &stored)
		return stored, err
	}
	response, err := row.decodeUnfinished()
	if err != nil {
		return nil, err
	}
	return events.JSON(response), nil
}

func (s *Store) visibleRow(ctx context.Context, tenant, id string) (*responseRow, error) {
	return s.oneRow(ctx, `id = $2 AND `+visible, tenant, id)
}

func (s *Store) oneRow(ctx context.Context, where string, args ...any) (*responseRow, error) {
	var row responseRow
	err := metered(ctx, responseCost, func(m *meter) error {
		err := s.pool.QueryRow(ctx, `SELECT `+responseColumns(m)+` FROM responses WHERE `+where, args...).Scan(row.targets()...)
		if err == nil && !m.take(row.columns()...) {
			row = responseRow{}
		}
		return err
	})
	return &row, notFound(err)
}

// responseColumns selects a responseRow.
func responseColumns(m *meter) string {
	return `id, status, created_at, ` + m.column("response") + `, CASE WHEN response IS NULL THEN ` + m.column("request") + ` END,
		ARRAY(SELECT ` + m.column("item") + ` FROM response_items WHERE response IS NULL AND response_id = id ORDER BY output_index)`
}

// A responseRow is what it takes to show a response.
type responseRow struct {
	id        string
	status    events.Status
	createdAt time.Time
	// final is set once the response has ended. Until then, request and items are.
	final, request []byte
	items          [][]byte
}

func (r *responseRow) targets() []any {
	return []any{&r.id, &r.status, &r.createdAt, &r.final, &r.request, &r.items}
}

// columns returns those that may be large.
func (r *responseRow) columns() [][]byte { return append([][]byte{r.final, r.request}, r.items...) }

func (r *responseRow) decode() (*events.Response, error) {
	if r.final == nil {
		return r.decodeUnfinished()
	}
	var response events.Response
	if err := codec.UnpackDocument(r.final, &response); err != nil {
		return nil, err
	}
	return &response, nil
}

func (r *responseRow) decodeUnfinished() (*events.Response, error) {
	var request events.Request
	if err := codec.UnpackDocument(r.request, &request); err != nil {
		return nil, err
	}
	response := events.NewResponse(r.id, r.createdAt.Unix(), &request)
	response.Status = r.status
	response.Output = make([]events.Item, len(r.items))
	for i, item := range r.items {
		if err := fastjson.Unmarshal(item, &response.Output[i]); err != nil {
			return nil, err
		}
	}
	return &response, nil
}

// Ending returns a response that has ended, even if it was hidden when it ended, as with
// store:false. It checks no tenant: it is for a request that was already reading the response.
func (s *Store) Ending(ctx context.Context, id string) (*events.Response, error) {
	row, err := s.oneRow(ctx, `id = $1 AND response IS NOT NULL`, id)
	if err != nil {
		return nil, err
	}
	return row.decode()
}
