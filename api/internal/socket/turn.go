package socket

import (
	"errors"
	"fmt"
	"slices"

	"respool/api/internal/request"
	"respool/events"
	"respool/internal/fastjson"
	"respool/store"
)

// turnOverhead is about how many bytes a turn takes beside its items.
const turnOverhead = 512

// A turn is one exchange of a chain that Postgres cannot give back. Its items stay encoded,
// so that their size is known, and so that no two requests share memory that they may change.
type turn struct {
	// parent is nil if the turn begins its chain, or follows one that Postgres has whole.
	parent *turn
	// head has no items. output is nil while the response runs.
	head          store.Turn
	input, output []byte

	// users counts the slots and the turns on the shelf that point to this one. The shelf's mutex guards it, and nothing else changes.
	users int
}

// newTurn returns the turn of a response that has just been accepted.
func newTurn(parent *turn, accepted *store.Turn) *turn {
	t := &turn{parent: parent, head: *accepted, input: fastjson.Encode(accepted.Input)}
	t.head.Input = nil
	return t
}

// withEnding returns the same turn with its response's status and output.
func (t *turn) withEnding(end ending) *turn {
	ended := &turn{parent: t.parent, head: t.head, input: t.input, output: end.Output}
	ended.head.Status = end.Status
	return ended
}

// latestEnded returns the newest turn of t's chain that has ended, if it has this id. t may be nil.
func (t *turn) latestEnded(id string) *turn {
	if t != nil && t.output == nil {
		t = t.parent
	}
	if t == nil || t.head.ID != id {
		return nil
	}
	return t
}

func (t *turn) size() int { return turnOverhead + len(t.input) + len(t.output) }

// chainSize is the size of a turn and its ancestors. t may be nil.
func (t *turn) chainSize() (size int) {
	for ; t != nil; t = t.parent {
		size += t.size()
	}
	return size
}

// cost estimates the memory that it takes to build on a turn and its ancestors. t may be nil.
func (t *turn) cost() (cost int) {
	for ; t != nil; t = t.parent {
		cost += request.CostOf(t.input) + request.CostOf(t.output)
	}
	return cost
}

// history decodes a turn that has ended and its ancestors, oldest first. t may be nil.
func (t *turn) history() ([]store.Turn, error) {
	var history []store.Turn
	for ; t != nil; t = t.parent {
		var input, output []events.Item
		if err := errors.Join(fastjson.Unmarshal(t.input, &input), fastjson.Unmarshal(t.output, &output)); err != nil {
			return nil, fmt.Errorf("decode the turn of %s: %w", t.head.ID, err)
		}
		decoded := t.head
		decoded.Input, decoded.Output = input, output
		history = append(history, decoded)
	}
	slices.Reverse(history)
	return history, nil
}
