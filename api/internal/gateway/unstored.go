package gateway

import (
	"context"
	"fmt"

	"respool/events"
	"respool/store"
)

// This file has what a WebSocket needs in order to continue responses that are not stored.

// turnOf returns an accepted response as a turn of a history, which has no output yet.
func (p *Prepared) turnOf(row *store.Accepted) *store.Turn {
	turn := &store.Turn{ID: row.ID, PreviousID: p.Prompt.Request.PreviousResponseID, Input: row.Input}
	if c := p.conversation; c != nil {
		turn.Conversation, turn.ConversationLength = c.ID, c.Length
	}
	return turn
}

// readChain is Store.Chain for a chain whose newest turns the caller may have.
func (g *Gateway) readChain(ctx context.Context, tenant, id string, unstored []store.Turn) ([]store.Turn, error) {
	if len(unstored) >= maxChain {
		return unstored[len(unstored)-maxChain:], nil
	}
	if len(unstored) > 0 {
		id = unstored[0].PreviousID
	}
	if !events.IsResponseID(id) {
		return unstored, nil
	}
	stored, err := g.Store.Chain(ctx, tenant, id, maxChain-len(unstored))
	if err != nil {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	return append(stored, unstored...), nil
}
