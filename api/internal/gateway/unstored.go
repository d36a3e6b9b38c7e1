package gateway

import (
	"context"
	"fmt"
	"slices"

	"respool/events"
	"respool/store"
)

// This file has what a WebSocket needs in order to continue responses that are not stored.

// turnOf returns an accepted response as a turn of a history, which has no output yet.
func (p *Prepared) turnOf(row *store.Accepted) *store.Turn {
	r := &p.Prompt.Request
	turn := &store.Turn{ID: row.ID, PreviousID: r.PreviousResponseID, Input: row.Input, HasStoredOriginal: r.Store}
	if c := p.conversation; c != nil {
		turn.Conversation, turn.ConversationLength = c.ID, c.Length
	}
	return turn
}

// readChain is Store.Chain for a chain whose newest turns the caller may have.
func (g *Gateway) readChain(ctx context.Context, tenant, id string, unstored []store.Turn) ([]store.Turn, error) {
	erased, err := g.lastErased(ctx, tenant, unstored)
	if err != nil {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	if erased >= 0 {
		return unstored[erased+1:], nil // Store.Chain stops at such a response too
	}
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

// lastErased returns the index of the newest turn whose stored response has been deleted or has expired, or -1.
func (g *Gateway) lastErased(ctx context.Context, tenant string, turns []store.Turn) (int, error) {
	var ids []string
	for _, turn := range turns {
		if turn.HasStoredOriginal {
			ids = append(ids, turn.ID)
		}
	}
	if len(ids) == 0 {
		return -1, nil
	}
	visible, err := g.Store.Visible(ctx, tenant, ids)
	if err != nil {
		return -1, err
	}
	for i, turn := range slices.Backward(turns) {
		if turn.HasStoredOriginal && !visible[turn.ID] {
			return i, nil
		}
	}
	return -1, nil
}
