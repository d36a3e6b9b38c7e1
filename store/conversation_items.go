package store

import (
	"context"
	"errors"
	"math"

	"github.com/jackc/pgx/v5"

	"respool/events"
	"respool/store/internal/codec"
)

// ErrNoItem is for an item that its conversation does not have.
var ErrNoItem = errors.New("no such item")

// Most methods in this file take no tenant. Their caller must first check, with
// Store.Conversation, that the conversation is the tenant's.

func packItems(items []events.Item) (ids, bodies [][]byte) {
	ids, bodies = make([][]byte, len(items)), make([][]byte, len(items))
	for i, item := range items {
		ids[i], bodies[i] = []byte(item.ID), codec.PackDocument(item)
	}
	return ids, bodies
}

// items selects the column item with a query that is given from its FROM on.
func (s *Store) items(ctx context.Context, from string, args ...any) ([]events.Item, error) {
	var (
		items  []events.Item
		packed []byte
	)
	err := metered(ctx, itemCost, func(m *meter) error {
		items = []events.Item{}
		return s.each(ctx, `SELECT `+m.column("item")+` `+from, args, []any{&packed}, func() error {
			taken, err := m.takeHistory(packed)
			if !taken {
				items = nil
				return err
			}
			items = append(items, events.Item{})
			return codec.UnpackDocument(packed, &items[len(items)-1])
		})
	})
	return items, err
}

// AddItems appends items to a conversation. If it already has one of the ids, IsBadData is true of the error.
func (s *Store) AddItems(ctx context.Context, conversation string, items []events.Item) error {
	ids, bodies := packItems(items)
	tag, err := s.pool.Exec(ctx, `
		WITH grown AS (
			UPDATE conversations SET length = length + cardinality($2::bytea[]), changed_at = now() WHERE id = $1 RETURNING length
		)
		INSERT INTO conversation_items (conversation_id, position, item_id, response_id, item)
		SELECT $1, length - cardinality($2) + n - 1, id, NULL, item
		FROM grown, unnest($2, $3::bytea[]) WITH ORDINALITY AS i (id, item, n)`, conversation, ids, bodies)
	if err == nil && tag.RowsAffected() < int64(len(items)) {
		return ErrNoConversation
	}
	return err
}

// An ItemRange selects a conversation's items by position.
type ItemRange struct {
	// From is inside the range, and To is not.
	From, To    int
	Limit       int
	NewestFirst bool
}

// Items returns a range of a conversation's items.
func (s *Store) Items(ctx context.Context, conversation string, r ItemRange) ([]events.Item, error) {
	order := "position"
	if r.NewestFirst {
		order += " DESC"
	}
	return s.items(ctx, `
		FROM conversation_items WHERE conversation_id = $1 AND position >= $2 AND position < $3 ORDER BY `+order+` LIMIT $4`,
		conversation, r.From, min(r.To, math.MaxInt32), r.Limit)
}

// Position returns the place of an item in its conversation.
func (s *Store) Position(ctx context.Context, conversation, itemID string) (position int, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT position FROM conversation_items WHERE conversation_id = $1 AND item_id = $2`, conversation, []byte(itemID)).Scan(&position)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoItem
	}
	return position, err
}

// ItemsByID returns the conversation's items that have these ids, in no order.
func (s *Store) ItemsByID(ctx context.Context, conversation string, itemIDs []string) ([]events.Item, error) {
	return s.items(ctx, `FROM conversation_items WHERE conversation_id = $1 AND item_id = ANY($2)`, conversation, asBytes(itemIDs))
}

// FindItems returns, for each id, the item from the newest of the tenant's conversations that has one.
func (s *Store) FindItems(ctx context.Context, tenant string, itemIDs []string) ([]events.Item, error) {
	return s.items(ctx, `
		FROM unnest($2::bytea[]) AS wanted, LATERAL (
			SELECT item FROM conversation_items JOIN conversations ON id = conversation_id
			WHERE item_id = wanted AND tenant = $1 ORDER BY conversation_id DESC LIMIT 1
		) found`, tenant, asBytes(itemIDs))
}

// DeleteItem erases an item from a conversation.
func (s *Store) DeleteItem(ctx context.Context, conversation, itemID string) error {
	tag, err := s.pool.Exec(ctx, `DELETE FROM conversation_items WHERE conversation_id = $1 AND item_id = $2`, conversation, []byte(itemID))
	if err == nil && tag.RowsAffected() == 0 {
		return ErrNoItem
	}
	return err
}
