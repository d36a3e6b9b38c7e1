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
}

const turnFields = `id, previous_id, status, input, response, conversation_id, conversation_length`

// A historyBudget is how many more bytes of history may be read.
type historyBudget int

// decode unpacks a document, and charges its unpacked size to the budget.
func (b *historyBudget) decode(column []byte, v any) error {
	data, err := codec.Unpack(column)
	if err != nil {
		return err
	}
	*b -= historyBudget(len(data))
	if *b < 0 {
		return ErrHistoryTooLarge
	}
	return events.Decode(data, v)
}

// Turns returns the turns of the tenant's responses that have these ids, in no order.
func (s *Store) Turns(ctx context.Context, tenant string, ids []string) ([]Turn, error) {
	return s.turns(ctx, `
		SELECT `+turnFields+` FROM responses WHERE id = ANY($2) AND `+visible, tenant, ids)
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
		)
		SELECT `+turnFields+` FROM chain ORDER BY depth DESC`, tenant, id, limit)
}

// TurnsWithAliases returns the newest responses whose input has items with these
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
		budget                 = historyBudget(maxHistoryBytes)
	)
	err := s.each(ctx, sql, args, []any{&id, &previous, &status, &input, &final, &conversation, &length}, func() error {
		turn := Turn{
			ID: id, PreviousID: previous.String, Status: status,
			Conversation: conversation.String, ConversationLength: int(length.Int32),
		}
		var response struct {
			Output []events.Item `json:"output"`
		}
		err := budget.decode(input, &turn.Input)
		if err == nil && final != nil {
			err = budget.decode(final, &response)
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
