package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"respool/events"
)

const (
	// shown is true of a response that has not been hidden.
	shown = `(hidden_at IS NULL OR hidden_at > now())`
	// visible is true of one that new requests of the tenant $1 may see.
	visible = `tenant = $1 AND ` + shown

	// maxHistoryBytes bounds the stored turns that one request may read.
	maxHistoryBytes = 128 << 20
)

// ErrHistoryTooLarge is for a request that builds on more than respool will read.
var ErrHistoryTooLarge = fmt.Errorf("the stored history is larger than %d MiB", maxHistoryBytes>>20)

func notFound(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// Response gives a response as it stands. One that has not ended shows each
// item as its latest added or done event did.
func (s *Store) Response(ctx context.Context, tenant, id string) (*events.Response, error) {
	var (
		final, request []byte
		items          [][]byte
		status         events.Status
		createdAt      time.Time
	)
	err := s.pool.QueryRow(ctx, `
		SELECT response, status, created_at, CASE WHEN response IS NULL THEN request END,
			ARRAY(SELECT item FROM response_items WHERE response IS NULL AND response_id = id ORDER BY output_index)
		FROM responses WHERE id = $2 AND `+visible, tenant, id).Scan(&final, &status, &createdAt, &request, &items)
	if err != nil {
		return nil, notFound(err)
	}
	var response events.Response
	if final != nil {
		return &response, unpackDocument(final, &response)
	}
	var settings events.Request
	if err := unpackDocument(request, &settings); err != nil {
		return nil, err
	}
	response = events.NewResponse(id, createdAt.Unix(), &settings)
	response.Status, response.Output = status, make([]events.Item, len(items))
	for i, item := range items {
		if err := json.Unmarshal(item, &response.Output[i]); err != nil {
			return nil, err
		}
	}
	return &response, nil
}

// Ending gives a response that has ended, even if its end has hidden it. It is
// for a request that saw the response before that.
func (s *Store) Ending(ctx context.Context, id string) (*events.Response, error) {
	var final []byte
	if err := s.pool.QueryRow(ctx, `SELECT response FROM responses WHERE id = $1 AND response IS NOT NULL`, id).Scan(&final); err != nil {
		return nil, notFound(err)
	}
	var response events.Response
	return &response, unpackDocument(final, &response)
}

// A Turn is what one response adds to a history.
type Turn struct {
	ID         string
	PreviousID string
	Status     events.Status
	Input      []events.Item
	Output     []events.Item
	// Conversation is set if the turn began from the first ConversationLength places of one.
	Conversation       string
	ConversationLength int
}

const turnFields = `id, previous_id, status, input, response, conversation_id, conversation_length`

// A budget is how many more bytes of history may be read.
type budget int

func (b *budget) decode(column []byte, v any) error {
	data, err := unpack(column)
	if err != nil {
		return err
	}
	if *b -= budget(len(data)); *b < 0 {
		return ErrHistoryTooLarge
	}
	return events.Decode(data, v)
}

// Turns gives those of the responses that exist, in no order.
func (s *Store) Turns(ctx context.Context, tenant string, ids []string) ([]Turn, error) {
	return s.turns(ctx, `
		SELECT `+turnFields+` FROM responses WHERE id = ANY($2) AND `+visible, tenant, ids)
}

// Chain gives a response and its ancestors, oldest first, up to limit of them.
// If the first has a PreviousID, the chain is longer or that one is gone.
func (s *Store) Chain(ctx context.Context, tenant, id string, limit int) ([]Turn, error) {
	return s.turns(ctx, `
		WITH RECURSIVE chain AS (
			SELECT `+turnFields+`, 1 AS depth FROM responses WHERE id = $2 AND `+visible+`
			UNION ALL
			SELECT r.id, r.previous_id, r.status, r.input, r.response, r.conversation_id, r.conversation_length, depth + 1
			FROM chain JOIN responses r ON r.id = chain.previous_id WHERE depth < $3 AND `+visible+`
		)
		SELECT `+turnFields+` FROM chain ORDER BY depth DESC`, tenant, id, limit)
}

// TurnsWithAliases gives the newest responses whose input has items with these
// client-chosen ids.
func (s *Store) TurnsWithAliases(ctx context.Context, tenant string, itemIDs []string) ([]Turn, error) {
	return s.turns(ctx, `
		SELECT `+turnFields+` FROM responses WHERE id IN (
			SELECT max(response_id) FROM item_aliases JOIN responses ON id = response_id
			WHERE item_id = ANY($2) AND `+visible+` GROUP BY item_id
		) ORDER BY id`, tenant, asBytes(itemIDs))
}

func (s *Store) turns(ctx context.Context, sql string, args ...any) ([]Turn, error) {
	var (
		turns                  []Turn
		id                     string
		previous, conversation pgtype.Text
		length                 pgtype.Int4
		status                 events.Status
		input, final           []byte
		room                   = budget(maxHistoryBytes)
	)
	err := s.each(ctx, sql, args, []any{&id, &previous, &status, &input, &final, &conversation, &length}, func() error {
		turn := Turn{ID: id, PreviousID: previous.String, Status: status, Conversation: conversation.String, ConversationLength: int(length.Int32)}
		var response struct {
			Output []events.Item `json:"output"`
		}
		err := room.decode(input, &turn.Input)
		if err == nil && final != nil {
			err = room.decode(final, &response)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", id, err)
		}
		turn.Output = response.Output
		turns = append(turns, turn)
		return nil
	})
	return turns, err
}
