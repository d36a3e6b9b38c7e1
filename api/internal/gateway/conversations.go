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

// NoConversation is the problem of a conversation that cannot be found.
func NoConversation(param, id string) *events.Problem {
	return &events.Problem{Status: http.StatusNotFound, Code: "conversation_not_found", Param: param, Message: fmt.Sprintf("Conversation %.200q was not found.", id)}
}

func conversationBusy(id, why string) *events.Problem {
	return &events.Problem{
		Status: http.StatusConflict, Code: "conversation_locked", Param: "conversation",
		Message: fmt.Sprintf("Conversation %s %s. It takes one response at a time.", id, why),
	}
}

// busy is the problem of a call whose conversation is held, or nil.
func (p *Prepared) busy() error {
	if c := p.conversation; c != nil && c.Running != "" {
		return conversationBusy(c.ID, "is waiting for response "+c.Running+" to end")
	}
	return nil
}

// turnInput gives a response's identified input as it will join the
// conversation, where an id of ours must name the same item as in the response.
func (p *Prepared) turnInput(responseID string, input []events.Item) (joining []events.Item) {
	taken, resolved := map[string]bool{}, map[string]events.Item{}
	for _, item := range p.earlier {
		taken[item.ID] = true
	}
	for _, item := range slices.Backward(p.joining) {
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
		joining, taken[item.ID] = append(joining, item), true
	}
	return joining
}

// Conversation finds one of a tenant's, or gives store.ErrNoConversation.
func (g *Gateway) Conversation(ctx context.Context, tenant, id string) (*store.Conversation, error) {
	if !events.IsConversationID(id) {
		return nil, store.ErrNoConversation
	}
	return g.Store.Conversation(ctx, tenant, id)
}

// CreateConversation makes one, with its first items.
func (g *Gateway) CreateConversation(ctx context.Context, tenant string, metadata map[string]string, items []events.Item) (*store.Conversation, error) {
	now := time.Now()
	c := &store.Conversation{ID: events.ConversationID(NewID(now)), CreatedAt: now, Metadata: metadata}
	items, err := g.whole(ctx, tenant, items)
	if err != nil {
		return nil, err
	}
	return c, g.Store.CreateConversation(ctx, tenant, c, distinct(NewID(now), items, nil))
}

// AddItems appends items to a conversation that is the tenant's, and gives them as stored.
func (g *Gateway) AddItems(ctx context.Context, tenant, conversation string, items []events.Item) ([]events.Item, error) {
	items, err := g.whole(ctx, tenant, items)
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
		added := distinct(NewID(time.Now()), items, present)
		// Bad data is an id that another request has added in the meantime.
		if err = g.Store.AddItems(ctx, conversation, added); !store.IsBadData(err) || tries == 3 {
			return added, err
		}
	}
}

// whole gives a client's items with nothing left encrypted or referred to.
func (g *Gateway) whole(ctx context.Context, tenant string, items []events.Item) ([]events.Item, error) {
	if err := g.unseal(ctx, tenant, "items", items); err != nil {
		return nil, err
	}
	items, missing, err := g.dereference(ctx, tenant, nil, items)
	if len(missing) > 0 {
		return nil, noItem("items", missing[0])
	}
	return items, err
}

// distinct gives items ids that differ from each other's and from those of the present ones.
func distinct(responseID string, items, present []events.Item) []events.Item {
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
	items, _ = identify(responseID, items)
	return items
}

// recall gives what a conversation held when it had this length, or holds now if that is nil.
func (g *Gateway) recall(ctx context.Context, tenant, id string, length *int) (*store.Conversation, []events.Item, error) {
	c, err := g.Conversation(ctx, tenant, id)
	if errors.Is(err, store.ErrNoConversation) {
		return nil, nil, NoConversation("conversation", id)
	} else if err != nil {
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

// usable leaves out of a conversation what would refuse every later turn: outputs
// whose calls were cut or deleted, and calls that the user has gone on from
// although their outputs are not there.
func usable(items []events.Item) []events.Item {
	var whole, cut, kept []events.Item
	lastUser := -1
	for _, item := range items {
		if isUnfinishedCall(item) {
			cut = append(cut, item)
			continue
		}
		if item.Role == events.User {
			lastUser = len(whole)
		}
		whole = append(whole, item)
	}
	_, unpaired := events.PairCalls(whole)
	dropped := map[int]bool{}
	for _, i := range unpaired {
		dropped[i] = whole[i].Type.IsOutput() || i < lastUser
	}
	for i, item := range whole {
		if !dropped[i] {
			kept = append(kept, item)
		}
	}
	// The cut calls stay, so that an output for one is refused as such.
	return append(kept, cut...)
}
