package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"respool/events"
	"respool/store/internal/codec"
)

// ErrNoConversation is for a conversation that does not exist, or is another tenant's.
var ErrNoConversation = errors.New("no such conversation")

// A Conversation is a list of items that responses read and add to.
type Conversation struct {
	ID        string
	CreatedAt time.Time
	Metadata  map[string]string
	// Length counts deleted items too, so it grows whenever an item is added.
	Length int
	// Running is the response that has locked it, if any.
	Running string
}

const conversationColumns = `id, created_at, metadata, length, coalesce(response_id, '')`

func (s *Store) conversation(ctx context.Context, sql string, args ...any) (*Conversation, error) {
	var (
		c        Conversation
		metadata []byte
	)
	err := s.pool.QueryRow(ctx, sql, args...).Scan(&c.ID, &c.CreatedAt, &metadata, &c.Length, &c.Running)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, ErrNoConversation
	}
	if err != nil {
		return nil, err
	}
	return &c, codec.UnpackDocument(metadata, &c.Metadata)
}

// CreateConversation stores a conversation with its first items, whose ids must differ.
func (s *Store) CreateConversation(ctx context.Context, tenant string, c *Conversation, items []events.Item) error {
	ids, bodies := packItems(items)
	return s.exec(ctx, `
		WITH made AS (
			INSERT INTO conversations (id, tenant, created_at, metadata, length) VALUES ($2, $1, $3, $4, cardinality($5::bytea[]))
		)
		INSERT INTO conversation_items (conversation_id, position, item_id, response_id, item)
		SELECT $2, n - 1, id, NULL, item FROM unnest($5, $6::bytea[]) WITH ORDINALITY AS i (id, item, n)`,
		tenant, c.ID, c.CreatedAt, codec.PackDocument(c.Metadata), ids, bodies)
}

// Conversation returns one of a tenant's conversations, or ErrNoConversation.
func (s *Store) Conversation(ctx context.Context, tenant, id string) (*Conversation, error) {
	return s.conversation(ctx, `SELECT `+conversationColumns+` FROM conversations WHERE tenant = $1 AND id = $2`, tenant, id)
}

// LabelConversation replaces a conversation's metadata.
func (s *Store) LabelConversation(ctx context.Context, tenant, id string, metadata map[string]string) (*Conversation, error) {
	return s.conversation(ctx, `
		UPDATE conversations SET metadata = $3, changed_at = now() WHERE tenant = $1 AND id = $2 RETURNING `+conversationColumns,
		tenant, id, codec.PackDocument(metadata))
}

// DeleteConversation erases a conversation and its items. Its responses stay.
func (s *Store) DeleteConversation(ctx context.Context, tenant, id string) error {
	_, err := s.conversation(ctx, `DELETE FROM conversations WHERE tenant = $1 AND id = $2 RETURNING `+conversationColumns, tenant, id)
	return err
}

// ExpireConversations erases up to limit conversations that have not changed for
// longer than retention, and returns how many.
func (s *Store) ExpireConversations(ctx context.Context, retention time.Duration, limit int) (int, error) {
	tag, err := s.pool.Exec(ctx, `
		DELETE FROM conversations WHERE id IN (
			SELECT id FROM conversations WHERE changed_at < now() - $1::interval AND response_id IS NULL LIMIT $2 FOR UPDATE SKIP LOCKED
		)`, retention, limit)
	return int(tag.RowsAffected()), err
}
