package gateway

import (
	"fmt"
	"slices"

	"respool/events"
)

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

// dropUnpairedCalls leaves out the items of a conversation that dropUnfinishedCalls
// would refuse in every later turn: outputs whose calls were cut or deleted, and
// calls that have no output although a user's message follows them.
func dropUnpairedCalls(items []events.Item) []events.Item {
	var finished, cutCalls []events.Item
	lastUserMessage := -1
	for _, item := range items {
		if isUnfinishedCall(item) {
			cutCalls = append(cutCalls, item)
			continue
		}
		if item.Role == events.User || item.Type == events.AgentMessage {
			lastUserMessage = len(finished)
		}
		finished = append(finished, item)
	}
	_, unpaired := events.PairCalls(finished)
	dropped := map[int]bool{}
	for _, i := range unpaired {
		// An item with no call id needs no partner.
		if finished[i].CallID != "" {
			dropped[i] = finished[i].Type.IsOutput() || i < lastUserMessage
		}
	}
	var kept []events.Item
	for i, item := range finished {
		if !dropped[i] {
			kept = append(kept, item)
		}
	}
	// The cut calls stay, so that dropUnfinishedCalls can say why it refuses an output for one.
	return append(kept, cutCalls...)
}
