package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"respool/api/internal/wire"
	"respool/events"
	"respool/store"
)

// The limits on how much a request may build on.
const (
	maxChain = 10_000
	maxItems = 100_000
)

// resolve fills in a prompt's items from its ancestors and its own input.
func (g *Gateway) resolve(ctx context.Context, tenant string, prompt *events.Prompt, input []events.Item) error {
	var (
		items []events.Item
		cut   bool
	)
	if id := prompt.Request.PreviousResponseID; id != "" {
		chain, err := g.chain(ctx, tenant, id)
		if err != nil {
			return err
		}
		for _, turn := range chain {
			items = append(append(items, turn.Input...), turn.Output...)
		}
		cut = len(input) == 0 && chain[len(chain)-1].Status == events.Incomplete
	}
	if len(items)+len(input) > maxItems {
		return events.Invalid("input", fmt.Sprintf("A request and its history may have at most %d items.", maxItems))
	}
	items, missing, err := g.dereference(ctx, tenant, append(items, input...))
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return &events.Problem{
			Status: http.StatusNotFound, Code: "item_not_found", Param: "input",
			Message: fmt.Sprintf("Item %.200q was not found. Items of a response that is unfinished, deleted or not stored cannot be referenced.", missing[0]),
		}
	}
	if prompt.Items, err = dropUnfinishedCalls(items); err != nil {
		return err
	}
	if len(prompt.Items) == 0 {
		return wire.Missing("input")
	}
	prompt.Continue = prompt.EndsUnfinished() || cut && prompt.Items[len(prompt.Items)-1].Continuable()
	return nil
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

// dropUnfinishedCalls leaves out the calls that were cut, and checks that every
// other call has one output and every output a call.
func dropUnfinishedCalls(items []events.Item) ([]events.Item, error) {
	unfinished := map[string]bool{}
	items = slices.DeleteFunc(items, func(item events.Item) bool {
		drop := item.Type == events.FunctionCall && item.Status != events.Completed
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
	if item.Type == events.FunctionCall {
		format = "No output was given for tool call %.200q."
	} else if unfinished[item.CallID] {
		format = "Tool call %.200q is incomplete, so it must not be run and can have no output."
	}
	return nil, events.Invalid("input", fmt.Sprintf(format, item.CallID))
}
