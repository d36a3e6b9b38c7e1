package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"respool/api/internal/request"
	"respool/events"
	"respool/store"
)

// The limits on how much a request may build on.
const (
	maxChain = 10_000
	maxItems = 100_000
)

// resolve fills in a prompt's items from its conversation or its ancestors, and its own input.
func (g *Gateway) resolve(ctx context.Context, p *Prepared) error {
	var (
		prompt   = &p.Prompt
		items    []events.Item
		lastTurn events.Status
		err      error
	)
	switch r := &prompt.Request; {
	case r.Conversation != "":
		p.conversation, p.earlier, err = g.recall(ctx, p.tenant, r.Conversation, nil)
		items = usable(p.earlier)
	case r.PreviousResponseID != "":
		items, lastTurn, err = g.ancestry(ctx, p.tenant, r.PreviousResponseID)
	}
	if err != nil {
		return err
	}
	if len(items)+len(p.input) > maxItems {
		return events.Invalid("input", fmt.Sprintf("A request and its history may have at most %d items.", maxItems))
	}
	var missing []string
	if p.conversation != nil {
		p.joining, missing, err = g.dereference(ctx, p.tenant, p.earlier, p.input)
		items = append(items, p.joining...)
	} else {
		items, missing, err = g.dereference(ctx, p.tenant, nil, append(items, p.input...))
	}
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return noItem("input", missing[0])
	}
	if prompt.Items, err = dropUnfinishedCalls(items); err != nil {
		return err
	}
	if len(prompt.Items) == 0 {
		return request.Missing("input")
	}
	for i := range prompt.Items {
		prompt.Items[i].Encrypted = "" // a stored thought has its text too
	}
	cut := len(p.input) == 0 && lastTurn == events.Incomplete
	prompt.Continue = prompt.EndsUnfinished() || cut && prompt.Items[len(prompt.Items)-1].Continuable()
	return nil
}

// ancestry gives all the items up to the end of a response, and that one's status.
func (g *Gateway) ancestry(ctx context.Context, tenant, id string) (items []events.Item, status events.Status, err error) {
	chain, err := g.chain(ctx, tenant, id)
	if err != nil {
		return nil, "", err
	}
	if root := chain[0]; root.Conversation != "" {
		if _, items, err = g.recall(ctx, tenant, root.Conversation, &root.ConversationLength); err != nil {
			return nil, "", err
		}
		items = usable(items)
	}
	for _, turn := range chain {
		items = append(append(items, turn.Input...), turn.Output...)
	}
	return items, chain[len(chain)-1].Status, nil
}

func (g *Gateway) chain(ctx context.Context, tenant, id string) ([]store.Turn, error) {
	const param = "previous_response_id"
	notFound := func(message string) error {
		return &events.Problem{Status: http.StatusNotFound, Code: "previous_response_not_found", Param: param, Message: message}
	}
	var chain []store.Turn
	if events.IsResponseID(id) {
		var err error
		if chain, err = g.Store.Chain(ctx, tenant, id, maxChain); err != nil {
			return nil, fmt.Errorf("read the history: %w", err)
		}
	}
	switch {
	case len(chain) == 0:
		return nil, notFound(fmt.Sprintf("Previous response %.200q was not found.", id))
	case !chain[len(chain)-1].Status.Ended():
		return nil, events.Invalid(param, fmt.Sprintf("Previous response %q has not ended yet.", id))
	case len(chain) == maxChain && chain[0].PreviousID != "":
		return nil, events.Invalid(param, fmt.Sprintf("A chain may have at most %d earlier responses.", maxChain))
	case chain[0].PreviousID != "":
		return nil, notFound(fmt.Sprintf("Previous response %q builds on %q, which has been deleted.", id, chain[0].PreviousID))
	}
	return chain, nil
}

func isUnfinishedCall(item events.Item) bool {
	return item.Type.IsCall() && item.Status != events.Completed
}

// dropUnfinishedCalls leaves out the calls that were cut, and checks that every
// other call has one output and every output a call.
func dropUnfinishedCalls(items []events.Item) ([]events.Item, error) {
	unfinished := map[string]bool{}
	items = slices.DeleteFunc(items, func(item events.Item) bool {
		drop := isUnfinishedCall(item)
		if drop {
			unfinished[item.CallID] = true
		}
		return drop
	})
	_, unpaired := events.PairCalls(items)
	if len(unpaired) == 0 {
		return items, nil
	}
	format := "The output for tool call %.200q has no call before it, or repeats an output."
	item := items[unpaired[0]]
	if item.Type.IsCall() {
		format = "No output was given for tool call %.200q."
	} else if unfinished[item.CallID] {
		format = "Tool call %.200q is incomplete, so it must not be run and can have no output."
	}
	return nil, events.Invalid("input", fmt.Sprintf(format, item.CallID))
}
