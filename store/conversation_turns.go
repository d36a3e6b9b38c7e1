package store

import (
	"context"
	"errors"

	"respool/events"
)

// ErrConversationMoved is for an accept whose conversation has been taken,
// added to or deleted since its history was read.
var ErrConversationMoved = errors.New("the conversation has changed")

// A ConversationTurn is a response's hold on its conversation, from its accept to its end.
type ConversationTurn struct {
	// Length is the conversation's, when its history was read.
	Length int
	// Input joins the conversation with the response's output.
	Input []events.Item
}

// claim adds the step "turn" to an accept, and gives the condition that it succeeded.
func (t *ConversationTurn) claim(q *statement, a *Accepted) string {
	ids, bodies := packItems(t.Input)
	q.step("turn", `
		UPDATE conversations SET response_id = $3, staged_ids = $4, staged_items = $5, changed_at = now()
		WHERE id = $1 AND length = $2 AND response_id IS NULL
		RETURNING id AS conversation_id, length AS conversation_length`, a.Prompt.Request.Conversation, t.Length, a.ID, ids, bodies)
	return `EXISTS (SELECT FROM turn)`
}

// turnColumns holds the responses of one commit that end in a conversation.
type turnColumns struct {
	ended, joining []string
	// One entry for each output item.
	owners      []string
	ids, bodies [][]byte
}

func (c *turnColumns) add(r *events.Response) {
	if r.Conversation == nil {
		return
	}
	push(&c.ended, r.ID)
	// A failure that said nothing leaves no trace, so the same request can be sent again.
	if r.Status == events.Failed && len(r.Output) == 0 {
		return
	}
	push(&c.joining, r.ID)
	ids, bodies := packItems(r.Output)
	for range ids {
		push(&c.owners, r.ID)
	}
	c.ids, c.bodies = append(c.ids, ids...), append(c.bodies, bodies...)
}

func (c *turnColumns) write(q *statement) {
	if c.ended == nil {
		return
	}
	q.step("turns", `SELECT * FROM conversations WHERE response_id = ANY($1) AND `+fenced+` FOR NO KEY UPDATE`, c.ended)
	q.step("joining", `
		SELECT t.id, t.length - 1 + row_number() OVER (PARTITION BY t.id ORDER BY is_output, n), item_id, t.response_id, item
		FROM turns t, LATERAL (
			SELECT false, * FROM unnest(t.staged_ids, t.staged_items) WITH ORDINALITY
			UNION ALL
			SELECT true, id, item, n FROM unnest($2::text[], $3::bytea[], $4::bytea[]) WITH ORDINALITY AS o (owner, id, item, n) WHERE owner = t.response_id
		) AS i (is_output, item_id, item, n)
		WHERE t.response_id = ANY($1)`, c.joining, c.owners, c.ids, c.bodies)
	// An item that was added by hand while the response ran is there already.
	q.step("joined", `INSERT INTO conversation_items SELECT * FROM joining ON CONFLICT (item_id, conversation_id) DO NOTHING`)
	q.step("released", `
		UPDATE conversations c SET response_id = NULL, staged_ids = NULL, staged_items = NULL, changed_at = now(),
			length = length + (SELECT count(*) FROM joining WHERE id = c.id)
		WHERE id = ANY(ARRAY(SELECT id FROM turns))`)
}

// withdraw takes a response's items out of its conversation. It first gives up
// the hold, which waits for a commit in flight, and then sees what that added.
func (s *Store) withdraw(ctx context.Context, id string) error {
	err := s.exec(ctx, `UPDATE conversations SET response_id = NULL, staged_ids = NULL, staged_items = NULL WHERE response_id = $1`, id)
	if err != nil {
		return err
	}
	return s.exec(ctx, `DELETE FROM conversation_items WHERE response_id = $1`, id)
}
