// Package eventjson writes the JSON of a log's events, and of the items and
// responses inside them.
//
// These bytes are stored, and folding a response again must repeat them. So
// the structs here are separate from those of package events: a field added
// there appears in no log until it is added here, behind a switch of Layout.
package eventjson

import "respool/events"

// A Layout has one switch for each field that a fold version after the first
// added or changed. The zero value is the first version's.
type Layout struct {
	// ToolSearch has the tool type tool_search, and the item type tool_search_call.
	ToolSearch bool

	// long is no switch. It is set while a document is encoded in pieces.
	long *longTexts
}

// eventJSON is any event. Type must stay first: events.DecodeEvents reads it without parsing the rest.
type eventJSON struct {
	Type         events.EventType `json:"type"`
	Sequence     int              `json:"sequence_number"`
	Response     *responseJSON    `json:"response,omitzero"`
	ItemID       string           `json:"item_id,omitzero"`
	OutputIndex  *int             `json:"output_index,omitzero"`
	ContentIndex *int             `json:"content_index,omitzero"`
	SummaryIndex *int             `json:"summary_index,omitzero"`
	Item         *itemJSON        `json:"item,omitzero"`
	Part         *partJSON        `json:"part,omitzero"`
	Delta        string           `json:"delta,omitzero"`
	Text         *string          `json:"text,omitzero"`
	Refusal      *string          `json:"refusal,omitzero"`
	Name         *string          `json:"name,omitzero"`
	Arguments    *string          `json:"arguments,omitzero"`
	Input        *string          `json:"input,omitzero"`
	Logprobs     []logprobJSON    `json:"logprobs,omitzero"`
}

// Event encodes a payload.
func (l Layout) Event(p *events.Payload) events.Event {
	out := eventJSON{
		Type:         p.Type,
		Sequence:     p.Sequence,
		ItemID:       p.ItemID,
		OutputIndex:  p.OutputIndex,
		ContentIndex: p.ContentIndex,
		SummaryIndex: p.SummaryIndex,
		Delta:        p.Delta,
		Text:         l.optionalStandIn(p.Text),
		Refusal:      l.optionalStandIn(p.Refusal),
		Name:         p.Name,
		Arguments:    l.optionalStandIn(p.Arguments),
		Input:        l.optionalStandIn(p.Input),
		Logprobs:     convert(p.Logprobs, l.logprob),
	}
	if p.Response != nil {
		out.Response = l.response(p.Response)
	}
	if p.Item != nil {
		out.Item = new(l.item(*p.Item))
	}
	if p.Part != nil {
		out.Part = new(l.part(*p.Part))
	}
	return events.Event{Sequence: p.Sequence, Type: p.Type, Data: events.JSON(&out)}
}

// EventOrPieces is Event, except that an event with long strings has no Data, and comes as pieces.
func (l Layout) EventOrPieces(p *events.Payload) (events.Event, Pieces) {
	whole, pieces := l.wholeOrPieces(func(l Layout) []byte { return l.Event(p).Data })
	return events.Event{Sequence: p.Sequence, Type: p.Type, Data: whole}, pieces
}

// Item encodes an output item as its events show it.
func (l Layout) Item(item events.Item) []byte {
	whole, pieces := l.wholeOrPieces(func(l Layout) []byte { return events.JSON(new(l.item(item))) })
	if pieces != nil {
		return pieces.Join()
	}
	return whole
}

// ResponseOrPieces is Response, except that a response with long strings comes as pieces.
func (l Layout) ResponseOrPieces(response *events.Response) ([]byte, Pieces) {
	return l.wholeOrPieces(func(l Layout) []byte { return l.Response(response) })
}

// Response encodes a response as its events show it.
func (l Layout) Response(response *events.Response) []byte { return events.JSON(l.response(response)) }

// convert maps a list. It keeps nil apart from empty, because JSON shows them differently.
func convert[From, To any](list []From, one func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = one(list[i])
	}
	return converted
}
