// Package logcheck checks the shape of a finished log, for tests and for the simulator.
package logcheck

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"respool/events"
)

// Whole checks what every whole log must satisfy, whatever the model said,
// and returns the response that it ends with.
func Whole(log []events.Event) (*events.Response, error) {
	if len(log) < 2 || log[0].Type != events.ResponseCreated {
		return nil, errors.New("the log does not start with response.created and go on")
	}
	var (
		texts []string
		done  []events.Item
		last  *events.Payload
	)
	for i, event := range log {
		p, err := event.Payload()
		if err != nil {
			return nil, err
		}
		last = p
		if p.Sequence != i || p.Type != event.Type || p.Type.Terminal() != (i == len(log)-1) {
			return nil, fmt.Errorf("event %d of %d is %s, numbered %d", i, len(log), p.Type, p.Sequence)
		}
		if p.OutputIndex == nil {
			continue
		}
		switch at := *p.OutputIndex; {
		case p.Type == events.ItemAdded && at == len(done):
			texts = append(texts, "")
			done = append(done, events.Item{ID: p.Item.ID})
		case at >= len(done) || done[at].Status != "" || p.Type == events.ItemAdded:
			return nil, fmt.Errorf("event %d is about item %d, which is not open", i, at)
		case p.Type == events.ItemDone && p.Item.ID == done[at].ID && isSumOfDeltas(p.Item, texts[at]):
			done[at] = *p.Item
		case p.ItemID != done[at].ID:
			return nil, fmt.Errorf("event %d changes the id or the text of item %d", i, at)
		default:
			texts[at] += p.Delta
		}
	}
	response := last.Response
	if len(done) != len(response.Output) || len(done) > 0 && !reflect.DeepEqual(done, response.Output) {
		return nil, errors.New("the final output is not the done items")
	}
	if slices.ContainsFunc(done, func(item events.Item) bool {
		isFinished := item.Status == events.Completed || item.Status == events.Failed && item.Type.IsMCP()
		return !isFinished && (item.Status != events.Incomplete || response.Status == events.Completed)
	}) {
		return nil, fmt.Errorf("a %s response has an item that is not finished", response.Status)
	}
	return response, nil
}

// isSumOfDeltas reports whether an item's deltas add up to its text. A tool search and a request for approval have none.
func isSumOfDeltas(item *events.Item, deltas string) bool {
	if item.Type == events.ToolSearchCall || item.Type == events.MCPApprovalRequest {
		return deltas == ""
	}
	return item.Text() == deltas
}
