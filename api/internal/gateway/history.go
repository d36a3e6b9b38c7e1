package gateway

import (
	"context"
	"fmt"
	"net/http"

	"respool/api/internal/request"
	"respool/events"
	"respool/store"
)

// The limits on how much a request may build on.
const (
	maxChain = 10_000
	maxItems = 100_000
)

// buildPrompt fills in a prompt's items from its conversation or its ancestors, and its own input.
func (g *Gateway) buildPrompt(ctx context.Context, p *Prepared, call *request.Call) error {
	history, previousStatus, err := g.loadHistory(ctx, p)
	if err != nil {
		return err
	}
	if len(history)+len(p.input) > maxItems {
		return events.Invalid("input", fmt.Sprintf("A request and its history may have at most %d items.", maxItems))
	}
	items, err := g.appendInput(ctx, p, history)
	if err != nil {
		return err
	}
	p.Prompt.Items, err = g.planSteps(ctx, p, call, items)
	if err != nil {
		return err
	}
	if err := call.Settle(&p.Prompt); err != nil {
		return err
	}
	// The tool choice is known only now, and has been checked against the servers.
	if r := &p.Prompt.Request; callsNoTool(r) {
		r.MCP = nil
	} else if r.MCP != nil {
		dropStaleLists(r)
	}
	dropBillingLines(&p.Prompt)
	items, err = dropUnfinishedCalls(p.Prompt.Items)
	if err != nil {
		return err
	}
	if p.Prompt.Request.WarmUp {
		items = withQuestion(items)
	}
	if len(items) == 0 {
		return request.Missing("input")
	}
	for i := range items {
		items[i].Encrypted = "" // a stored reasoning item has its plain text too
	}
	p.Prompt.Items = items
	continuesPrevious := len(p.input) == 0 && previousStatus == events.Incomplete && items[len(items)-1].Continuable()
	p.Prompt.Continue = (continuesPrevious || p.Prompt.EndsUnfinished()) && !onlyCompacts(&p.Prompt.Request)
	return nil
}

// loadHistory returns the items that come before a call's input, and the status
// of its previous response if it names one. It notes the call's conversation and thread in p.
func (g *Gateway) loadHistory(ctx context.Context, p *Prepared) ([]events.Item, events.Status, error) {
	switch r := &p.Prompt.Request; {
	case r.Conversation != "":
		conversation, items, err := g.loadConversation(ctx, p.tenant, r.Conversation, nil)
		if err != nil {
			return nil, "", err
		}
		p.conversation, p.earlier = conversation, items
		p.thread.ID = conversation.ID
		p.thread.AddItems(conversation.ID, items)
		return dropUnpairedCalls(items), "", nil
	case r.PreviousResponseID != "":
		return g.loadAncestors(ctx, p.tenant, r.PreviousResponseID, p.unstored, &p.thread)
	}
	return nil, "", nil
}

// appendInput returns the history and then the input, with every reference replaced by its item.
func (g *Gateway) appendInput(ctx context.Context, p *Prepared, history []events.Item) ([]events.Item, error) {
	if p.conversation == nil {
		// Ancestors store their input as it was sent, so the history may contain references too.
		return g.dereferenceAll(ctx, p.tenant, "input", nil, append(history, p.input...), &p.thread)
	}
	input, err := g.dereferenceAll(ctx, p.tenant, "input", p.earlier, p.input, &p.thread)
	if err != nil {
		return nil, err
	}
	p.resolvedInput = input
	return append(history, input...), nil
}

// loadAncestors returns all the items up to the end of a response, and that response's status. It notes their sources in thread.
func (g *Gateway) loadAncestors(
	ctx context.Context, tenant, id string, unstored []store.Turn, thread *store.Thread,
) ([]events.Item, events.Status, error) {
	chain, err := g.loadChain(ctx, tenant, id, unstored)
	if err != nil {
		return nil, "", err
	}
	// A shared copy of unstored turns would be erased at once, because their responses are.
	if len(unstored) == 0 {
		thread.ID = chain[0].ID
	}
	thread.AddTurns(chain)
	var items []events.Item
	if root := chain[0]; root.Conversation != "" {
		_, earlier, err := g.loadConversation(ctx, tenant, root.Conversation, &root.ConversationLength)
		if err != nil {
			return nil, "", err
		}
		thread.AddItems(root.Conversation, earlier)
		items = dropUnpairedCalls(earlier)
	}
	for _, turn := range chain {
		items = append(items, turn.Input...)
		items = append(items, turn.Output...)
	}
	return items, chain[len(chain)-1].Status, nil
}

// loadChain returns a response that has ended and all of its ancestors, oldest first.
func (g *Gateway) loadChain(ctx context.Context, tenant, id string, unstored []store.Turn) ([]store.Turn, error) {
	const param = "previous_response_id"
	notFound := func(message string) error {
		return &events.Problem{Status: http.StatusNotFound, Code: "previous_response_not_found", Param: param, Message: message}
	}
	chain, err := g.readChain(ctx, tenant, id, unstored)
	switch {
	case err != nil:
		return nil, err
	case len(chain) == 0:
		return nil, notFound(fmt.Sprintf("Previous response %.200q was not found.", id))
	case !chain[len(chain)-1].Status.Ended():
		return nil, events.Invalid(param, fmt.Sprintf("Previous response %q has not ended yet.", id))
	case len(chain) == maxChain && chain[0].PreviousID != "":
		return nil, events.Invalid(param, fmt.Sprintf("A chain may have at most %d earlier responses.", maxChain))
	case chain[0].PreviousID != "":
		return nil, notFound(fmt.Sprintf("Previous response %q builds on %q, which is deleted or not stored.", id, chain[0].PreviousID))
	}
	return chain, nil
}
