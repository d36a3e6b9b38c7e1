package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"respool/events"
	"respool/store"
)

// NoConversation returns the error for a conversation that cannot be found.
func NoConversation(param, id string) *events.Problem {
	return &events.Problem{
		Status: http.StatusNotFound, Code: "conversation_not_found", Param: param,
		Message: fmt.Sprintf("Conversation %.200q was not found.", id),
	}
}

func conversationLocked(id, why string) *events.Problem {
	return &events.Problem{
		Status: http.StatusConflict, Code: "conversation_locked", Param: "conversation",
		Message: fmt.Sprintf("Conversation %s %s. It takes one response at a time.", id, why),
	}
}

// checkUnlocked returns a 409 if another response had locked the call's conversation when that was read.
func (p *Prepared) checkUnlocked() error {
	if c := p.conversation; c != nil && c.Running != "" {
		return conversationLocked(c.ID, "is waiting for response "+c.Running+" to end")
	}
	return nil
}

// turnInput returns the items that a response's input adds to its conversation.
// It takes the input after assignIDs, so that an id that respool derived names
// the same item in the conversation as in the response.
func (p *Prepared) turnInput(responseID string, input []events.Item) []events.Item {
	var joining []events.Item
	taken, resolved := map[string]bool{}, map[string]events.Item{}
	for _, item := range p.earlier {
		taken[item.ID] = true
	}
	for _, item := range slices.Backward(p.resolvedInput) {
		resolved[item.ID] = item
	}
	for i, item := range input {
		switch isReference := item.Type == events.ItemReference; {
		case isReference && taken[item.ID]:
			continue
		case isReference:
			item = resolved[item.ID]
		case taken[item.ID]:
			item.ID = events.InputItemID(responseID, item.Type, i)
		}
		joining = append(joining, item)
		taken[item.ID] = true
	}
	return joining
}

// Conversation finds a tenant's conversation, or returns store.ErrNoConversation.
func (g *Gateway) Conversation(ctx context.Context, tenant, id string) (*store.Conversation, error) {
	if !events.IsConversationID(id) {
		return nil, store.ErrNoConversation
	}
	return g.Store.Conversation(ctx, tenant, id)
}

// CreateConversation makes a conversation, with its first items.
func (g *Gateway) CreateConversation(
	ctx context.Context, tenant string, metadata map[string]string, items []events.Item,
) (*store.Conversation, error) {
	now := time.Now()
	items, err := g.resolveItems(ctx, tenant, items)
	if err != nil {
		return nil, err
	}
	c := &store.Conversation{ID: events.ConversationID(NewID(now)), CreatedAt: now, Metadata: metadata}
	err = g.Store.CreateConversation(ctx, tenant, c, withDistinctIDs(NewID(now), items, nil))
	return c, err
}

// AddItems appends items to a conversation, and returns them as stored. The
// caller must have checked that the conversation is the tenant's.
func (g *Gateway) AddItems(ctx context.Context, tenant, conversation string, items []events.Item) ([]events.Item, error) {
	const maxTries = 3
	items, err := g.resolveItems(ctx, tenant, items)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	for tries := 1; ; tries++ {
		present, err := g.Store.ItemsByID(ctx, conversation, ids)
		if err != nil {
			return nil, err
		}
		added := withDistinctIDs(NewID(time.Now()), items, present)
		err = g.Store.AddItems(ctx, conversation, added)
		// Postgres refuses the data if another request has added one of the ids in the meantime.
		if !store.IsBadData(err) || tries == maxTries {
			return added, err
		}
	}
}

// resolveItems returns a client's items decrypted, and with every reference replaced by its item.
func (g *Gateway) resolveItems(ctx context.Context, tenant string, items []events.Item) ([]events.Item, error) {
	if err := g.decrypt(ctx, tenant, "items", items); err != nil {
		return nil, err
	}
	return g.dereferenceAll(ctx, tenant, "items", nil, items, new(store.Thread))
}

// withDistinctIDs returns the items with ids that differ from each other and from those of the present items.
func withDistinctIDs(responseID string, items, present []events.Item) []events.Item {
	taken := make(map[string]bool, len(present))
	for _, item := range present {
		taken[item.ID] = true
	}
	items = slices.Clone(items)
	for i := range items {
		if taken[items[i].ID] {
			items[i].ID = ""
		}
	}
	items, _ = assignIDs(responseID, items)
	return items
}

// loadConversation returns a conversation and the items from when it had this length, or all of them if length is nil.
func (g *Gateway) loadConversation(ctx context.Context, tenant, id string, length *int) (*store.Conversation, []events.Item, error) {
	c, err := g.Conversation(ctx, tenant, id)
	if errors.Is(err, store.ErrNoConversation) {
		return nil, nil, NoConversation("conversation", id)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the conversation: %w", err)
	}
	if length == nil {
		length = &c.Length
	}
	items, err := g.Store.Items(ctx, id, store.ItemRange{To: *length, Limit: maxItems + 1})
	if err != nil {
		return nil, nil, fmt.Errorf("read the conversation: %w", err)
	}
	return c, items, nil
}
