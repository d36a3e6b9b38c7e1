package store

import (
	"context"
	"errors"

	"respool/events"
)

// ErrConversationMoved is for an accept whose conversation has been locked,
// added to or deleted since its history was read.
var ErrConversationMoved = errors.New("the conversation has changed")

// A ConversationLock asks an accept to lock the response's conversation. No other response
// can run in the conversation until the commit that ends this one unlocks it.
type ConversationLock struct {
	// Length is the conversation's length when its history was read.
	Length int
	// Input is added to the conversation at the end, before the response's output.
	Input []events.Item
}

// removeFromConversation deletes a response's items from its conversation. It takes two
// statements: the unlock waits for any commit in flight, so the delete then sees what that commit added.
func (s *Store) removeFromConversation(ctx context.Context, id string) error {
	err := s.exec(ctx, `UPDATE conversations SET response_id = NULL, staged_ids = NULL, staged_items = NULL WHERE response_id = $1`, id)
	if err != nil {
		return err
	}
	return s.exec(ctx, `DELETE FROM conversation_items WHERE response_id = $1`, id)
}
