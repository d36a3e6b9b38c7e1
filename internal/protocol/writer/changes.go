package writer

import (
	"bytes"
	"slices"

	"respool/events"
	"respool/internal/eventjson"
	"respool/projector/fold"
)

// changes are what has been taken from a fold.
type changes struct {
	fold.Changes
	// long has the pieces of the events that have no Data, in order.
	long []eventjson.Pieces
}

// takeFrom adds the fold's latest changes.
func (c *changes) takeFrom(f *fold.Fold) {
	more, long := f.TakeInPieces()
	if c.Events == nil && c.Items == nil {
		c.Changes, c.long = more, long
		return
	}
	c.Events = append(c.Events, more.Events...)
	c.Items = append(c.Items, more.Items...)
	c.long = append(c.long, long...)
}

// inPieces returns what events.EncodeEvents would.
func (c *changes) inPieces(first int) eventjson.Pieces {
	var pieces eventjson.Pieces
	lines, long := events.EncodeEvents(first, nil), c.long
	for _, event := range c.Events {
		if event.Data == nil {
			pieces = append(pieces, eventjson.Piece{JSON: lines})
			pieces = append(pieces, long[0]...)
			lines, long = nil, long[1:]
		}
		lines = append(append(lines, event.Data...), '\n')
	}
	return append(pieces, eventjson.Piece{JSON: lines})
}

// equal reports whether the events have the same bytes as these.
func (c *changes) equal(stored []events.Event) bool {
	long := c.long
	return slices.EqualFunc(c.Events, stored, func(made, stored events.Event) bool {
		if made.Data != nil {
			return bytes.Equal(made.Data, stored.Data)
		}
		pieces := long[0]
		long = long[1:]
		return pieces.Equal(stored.Data)
	})
}
