package store

import (
	"context"

	"respool/store/internal/pool"
)

// MayHaveLanded reports whether a write that returned this error may have been committed, or may be yet.
func MayHaveLanded(err error) bool { return !pool.WroteNothing(err) }

// ConfirmAccepted returns those of the responses that are stored durably.
func (s *Store) ConfirmAccepted(ctx context.Context, ids []string) ([]string, error) {
	// A commit whose wait for a synchronous replica was cancelled is visible, and yet not durable.
	// The row lock makes this a write, which waits for the replica to have all that came before.
	var found []string
	err := s.pool.QueryRow(ctx, `SELECT ARRAY(SELECT id FROM responses WHERE id = ANY($1) ORDER BY id FOR KEY SHARE)`, ids).Scan(&found)
	return found, err
}

// WithdrawFromConversation unlocks a response's conversation, and leaves nothing of the response in it.
func (s *Store) WithdrawFromConversation(ctx context.Context, id string) error {
	return s.removeFromConversation(ctx, id)
}
