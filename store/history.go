package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"respool/events"
	"respool/store/internal/codec"
)

// maxHistoryBytes bounds the stored history that one request may read.
const maxHistoryBytes = 128 << 20

// ErrHistoryTooLarge is for a request that builds on more than respool will read.
var ErrHistoryTooLarge = fmt.Errorf("the stored history is larger than %d MiB", maxHistoryBytes>>20)

// A Turn is one exchange of a history: a response's own input and output.
type Turn struct {
	ID         string
	PreviousID string
	Status     events.Status
	Input      []events.Item
	Output     []events.Item
	// Conversation is set if the turn ran in one. ConversationLength is the length that it had then.
	Conversation       string
	ConversationLength int
	// HasStoredOriginal is for a turn that was kept in memory although its response is stored. The turn is void once that is erased.
	HasStoredOriginal bool
}

const turnFields = `id, previous_id, status, input, response, conversation_id, conversation_length`

// Turns returns the turns of the tenant's responses that have these ids, in no order.
func (s *Store) Turns(ctx context.Context, tenant string, ids []string) ([]Turn, error) {
	return s.turns(ctx, "", `FROM responses WHERE id = ANY($2) AND `+visible, tenant, ids)
}

// Chain returns a response and its ancestors, oldest first, up to limit of them.
// If the first has a PreviousID, the chain is longer than limit, or that ancestor is gone.
func (s *Store) Chain(ctx context.Context, tenant, id string, limit int) ([]Turn, error) {
	return s.turns(ctx, `
		WITH RECURSIVE chain AS (
			SELECT `+turnFields+`, 1 AS depth FROM responses WHERE id = $2 AND `+visible+`
			UNION ALL
			SELECT r.id, r.previous_id, r.status, r.input, r.response, r.conversation_id, r.conversation_length, depth + 1
			FROM chain JOIN responses r ON r.id = chain.previous_id WHERE depth < $3 AND `+visible+`
		)`, `FROM chain ORDER BY depth DESC`, tenant, id, limit)
}

// Visible returns those of the ids whose responses the tenant can still read.
func (s *Store) Visible(ctx context.Context, tenant string, ids []string) (map[string]bool, error) {
	found := map[string]bool{}
	var id string
	err := s.each(ctx, `SELECT id FROM responses WHERE id = ANY($2) AND `+visible, []any{tenant, ids}, []any{&id}, func() error {
		found[id] = true
		return nil
	})
	return found, err
}

// TurnsWithAliases returns the newest responses whose input has items with these
// client-chosen ids.
func (s *Store) TurnsWithAliases(ctx context.Context, tenant string, itemIDs []string) ([]Turn, error) {
	return s.turns(ctx, "", `
		FROM responses WHERE id IN (
			SELECT max(response_id) FROM item_aliases JOIN responses ON id = response_id
			WHERE item_id = ANY($2) AND `+visible+` GROUP BY item_id
		) ORDER BY id`, tenant, asBytes(itemIDs))
}

// turns runs a query that is given without its select list: with comes before that, and from after it.
func (s *Store) turns(ctx context.Context, with, from string, args ...any) ([]Turn, error) {
	var (
		turns                  []Turn
		id                     string
		previous, conversation pgtype.Text
		length                 pgtype.Int4
		status                 events.Status
		input, final           []byte
	)
	targets := []any{&id, &previous, &status, &input, &final, &conversation, &length}
	err := metered(ctx, itemCost, func(m *meter) error {
		turns = nil
		sql := with + `
			SELECT id, previous_id, status, ` + m.column("input") + `, ` + m.column("response") + `, conversation_id, conversation_length ` + from
		return s.each(ctx, sql, args, targets, func() error {
			taken, err := m.takeHistory(input, final)
			if !taken {
				turns = nil
				return err
			}
			turn := Turn{
				ID: id, PreviousID: previous.String, Status: status,
				Conversation: conversation.String, ConversationLength: int(length.Int32),
			}
			if err := turn.unpackItems(input, final); err != nil {
				return fmt.Errorf("read %s: %w", id, err)
			}
			turns = append(turns, turn)
			return nil
		})
	})
	return turns, err
}

// unpackItems fills in a turn's input, and its output if the response has ended.
func (t *Turn) unpackItems(input, final []byte) error {
	if err := codec.UnpackDocument(input, &t.Input); err != nil || final == nil {
		return err
	}
	var response struct {
		Output []events.Item `json:"output"`
	}
	err := codec.UnpackDocument(final, &response)
	t.Output = response.Output
	return err
}

// takeHistory is take, and refuses a result that passes maxHistoryBytes.
func (m *meter) takeHistory(columns ...[]byte) (bool, error) {
	taken := m.take(columns...)
	if m.bytes > maxHistoryBytes {
		return false, ErrHistoryTooLarge
	}
	return taken, nil
}
