package events

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"respool/internal/fastjson"
)

// EventType names an event of the Responses stream.
type EventType string

// The events that respool emits.
const (
	ResponseCreated    EventType = "response.created"
	ResponseInProgress EventType = "response.in_progress"
	ResponseCompleted  EventType = "response.completed"
	ResponseIncomplete EventType = "response.incomplete"
	ResponseFailed     EventType = "response.failed"

	ItemAdded        EventType = "response.output_item.added"
	ItemDone         EventType = "response.output_item.done"
	PartAdded        EventType = "response.content_part.added"
	PartDone         EventType = "response.content_part.done"
	SummaryPartAdded EventType = "response.reasoning_summary_part.added"
	SummaryPartDone  EventType = "response.reasoning_summary_part.done"

	TextDelta      EventType = "response.output_text.delta"
	TextDone       EventType = "response.output_text.done"
	RefusalDelta   EventType = "response.refusal.delta"
	RefusalDone    EventType = "response.refusal.done"
	ReasoningDelta EventType = "response.reasoning_text.delta"
	ReasoningDone  EventType = "response.reasoning_text.done"
	SummaryDelta   EventType = "response.reasoning_summary_text.delta"
	SummaryDone    EventType = "response.reasoning_summary_text.done"
	ArgumentsDelta EventType = "response.function_call_arguments.delta"
	ArgumentsDone  EventType = "response.function_call_arguments.done"
	InputDelta     EventType = "response.custom_tool_call_input.delta"
	InputDone      EventType = "response.custom_tool_call_input.done"
)

// Terminal reports whether the event ends its log.
func (t EventType) Terminal() bool {
	return t == ResponseCompleted || t == ResponseIncomplete || t == ResponseFailed
}

// An Event is one entry of a response's log. Data is encoded once, by the fold,
// and reaches every client byte for byte.
type Event struct {
	Sequence int
	Type     EventType
	Data     []byte
}

// A Payload is the JSON of an event. Which fields are set depends on Type,
// which must stay first: DecodeEvents reads it without parsing the rest.
type Payload struct {
	Type         EventType `json:"type"`
	Sequence     int       `json:"sequence_number"`
	Response     *Response `json:"response,omitzero"`
	ItemID       string    `json:"item_id,omitzero"`
	OutputIndex  *int      `json:"output_index,omitzero"`
	ContentIndex *int      `json:"content_index,omitzero"`
	SummaryIndex *int      `json:"summary_index,omitzero"`
	Item         *Item     `json:"item,omitzero"`
	Part         *Part     `json:"part,omitzero"`
	Delta        string    `json:"delta,omitzero"`
	Text         *string   `json:"text,omitzero"`
	Refusal      *string   `json:"refusal,omitzero"`
	Name         *string   `json:"name,omitzero"`
	Arguments    *string   `json:"arguments,omitzero"`
	Input        *string   `json:"input,omitzero"`
	Logprobs     []Logprob `json:"logprobs,omitzero"`
}

// Event encodes the payload with every field that this release has. A log's
// events are written by the fold, with the fields of the response's own version.
func (p *Payload) Event() Event { return Event{Sequence: p.Sequence, Type: p.Type, Data: JSON(p)} }

// Payload decodes the event.
func (e Event) Payload() (*Payload, error) {
	var p Payload
	if err := fastjson.Unmarshal(e.Data, &p); err != nil {
		return nil, fmt.Errorf("decode event %d: %w", e.Sequence, err)
	}
	return &p, nil
}

// EncodeEvents encodes consecutive events, of which the first has the sequence
// number given, as a header and one line each.
func EncodeEvents(first int, list []Event) []byte {
	size := 8
	for _, event := range list {
		size += len(event.Data) + 1
	}
	buf := appendInt(append(make([]byte, 0, size), encodingVersion), first)
	for _, event := range list {
		buf = append(append(buf, event.Data...), '\n')
	}
	return buf
}

// DecodeEvents reverses EncodeEvents. The events share data's memory.
func DecodeEvents(data []byte) (first int, list []Event, err error) {
	r := newReader(data)
	first = r.int()
	var kind EventType
	list = slices.Grow(list, bytes.Count(r.data, []byte{'\n'}))
	for line := range bytes.Lines(r.data) {
		rest, typed := bytes.CutPrefix(line, []byte(`{"type":"`))
		name, _, closed := bytes.Cut(rest, []byte{'"'})
		body, whole := bytes.CutSuffix(line, []byte{'\n'})
		if !typed || !closed || !whole {
			return 0, nil, errors.New("malformed event")
		}
		if string(name) != string(kind) {
			kind = EventType(name)
		}
		list = append(list, Event{Sequence: first + len(list), Type: kind, Data: body})
	}
	return first, list, r.err
}

// JoinEvents appends one result of EncodeEvents to the one before it, or to nothing.
func JoinEvents(head, tail []byte) ([]byte, error) {
	r := newReader(tail)
	r.int() // the first sequence number
	switch {
	case r.err != nil:
		return head, r.err
	case len(head) == 0:
		return append(head, tail...), nil
	}
	return append(head, r.data...), nil // without the tail's header
}
