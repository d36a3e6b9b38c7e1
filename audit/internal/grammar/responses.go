package grammar

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"respool/audit/internal/jsondiff"
	"respool/events"
)

// Responses checks a Responses stream.
type Responses struct {
	faultList
	// Whole rules out a resumed stream, which starts at a later event.
	Whole bool

	started, resumed, ended bool
	// next is the sequence number that the next event should have, if that is known.
	next    *int
	items   []*streamedItem
	byIndex map[int]*streamedItem
	byID    map[string]*streamedItem
}

type responsesEvent struct {
	Type         events.EventType `json:"type"`
	Sequence     *int             `json:"sequence_number"`
	Response     *response        `json:"response"`
	OutputIndex  *int             `json:"output_index"`
	ContentIndex int              `json:"content_index"`
	SummaryIndex int              `json:"summary_index"`
	ItemID       string           `json:"item_id"`
	Item         *item            `json:"item"`
	Delta        string           `json:"delta"`
	Text         *string          `json:"text"`
	Refusal      *string          `json:"refusal"`
	Arguments    *string          `json:"arguments"`
	Input        *string          `json:"input"`
}

type streamedItem struct {
	index      int
	id, callID string
	// partial is set if the stream began after the item did.
	partial bool
	parts   []*streamedPart
	final   *item
}

// A streamedPart is the sum of one kind of delta at one content or summary index.
type streamedPart struct {
	kind  string
	index int
	text  strings.Builder
}

// endings lists the statuses that each terminal event may carry.
var endings = map[events.EventType][]events.Status{
	events.ResponseCompleted:  {events.Completed},
	events.ResponseIncomplete: {events.Incomplete, events.Cancelled},
	events.ResponseFailed:     {events.Failed},
	"response.cancelled":      {events.Cancelled},
	"response.done":           {events.Completed, events.Incomplete, events.Cancelled, events.Failed},
}

// Continues implements Checker.
func (c *Responses) Continues(value []byte) bool {
	var e struct {
		Type     events.EventType `json:"type"`
		Response struct {
			ID string `json:"id"`
		} `json:"response"`
	}
	_ = json.Unmarshal(value, &e) // Add reports what cannot be read
	return e.Type != events.ResponseCreated || !c.Ended() && e.Response.ID == c.id
}

// Ended implements Checker.
func (c *Responses) Ended() bool { return c.ended || c.errored }

// Add implements Checker.
func (c *Responses) Add(at int, value []byte) {
	var e responsesEvent
	if !c.decode(at, value, &e) {
		c.next = nil
		return
	}
	c.checkSequence(&e)
	if e.Response != nil {
		c.identify(e.Response.ID)
		if e.Response.Usage.OutputTokens > 0 {
			c.countUsage()
		}
	}
	_, terminal := endings[e.Type]
	switch {
	case !strings.HasPrefix(string(e.Type), "response."):
	case terminal && c.ended:
		c.note(Fault{Code: DoubledEnding, Stated: string(e.Type), Message: "The stream has a second terminal event."})
	case c.ended || c.done:
		c.note(Fault{Code: AfterEnding, Stated: string(e.Type), Message: "The stream goes on after its ending."})
	case terminal:
		c.finish(&e)
	case e.Type == events.ItemAdded && e.Item != nil:
		c.open(&e)
	case e.Item != nil || e.ItemID != "" || e.OutputIndex != nil:
		c.addItemEvent(&e)
	}
}

func (c *Responses) checkSequence(e *responsesEvent) {
	if !c.started {
		c.started = true
		c.byIndex = map[int]*streamedItem{}
		c.byID = map[string]*streamedItem{}
		opens := e.Type == events.ResponseCreated || e.Type == "response.queued"
		c.resumed = !opens && !c.Whole && (e.Sequence == nil || *e.Sequence > 0)
		if c.Whole {
			c.next = new(0)
		}
		if !opens && !c.resumed {
			c.note(Fault{Code: Gap, Stated: string(e.Type), Derived: string(events.ResponseCreated), Message: "The stream lacks its first event."})
		}
	}
	if e.Sequence == nil {
		return
	}
	if c.next != nil && *e.Sequence != *c.next {
		c.note(Fault{
			Code: Gap, Stated: strconv.Itoa(*e.Sequence), Derived: strconv.Itoa(*c.next),
			Message: fmt.Sprintf("Event %d comes where event %d should.", *e.Sequence, *c.next),
		})
	}
	c.next = new(*e.Sequence + 1)
}

func (c *Responses) track(e *responsesEvent) *streamedItem {
	it := &streamedItem{index: *cmp.Or(e.OutputIndex, new(len(c.items))), id: e.ItemID}
	if e.Item != nil {
		it.id, it.callID = e.Item.key(), e.Item.CallID
	}
	c.items = append(c.items, it)
	c.byIndex[it.index] = it
	c.byID[it.id] = it
	if it.callID != "" {
		c.byID[it.callID] = it
	}
	return it
}

func (c *Responses) open(e *responsesEvent) {
	if e.OutputIndex != nil && *e.OutputIndex != len(c.items) && !c.resumed {
		c.note(Fault{
			Code: Gap, Item: e.OutputIndex, ItemID: e.Item.key(), Stated: strconv.Itoa(*e.OutputIndex), Derived: strconv.Itoa(len(c.items)),
			Message: "An item is added at an output_index that is not the next.",
		})
	}
	c.track(e)
}

// find returns the item that an event is about: by index if the event has one, and otherwise
// by id. llama.cpp sends no index, and for a call it sends only the call_id.
func (c *Responses) find(e *responsesEvent) *streamedItem {
	id := e.ItemID
	if e.Item != nil {
		id = e.Item.key()
	}
	it := c.byID[id]
	if e.OutputIndex != nil {
		it = c.byIndex[*e.OutputIndex]
	}
	if it == nil {
		it = c.track(e)
		it.partial = true
		if !c.resumed {
			c.note(Fault{
				Code: StrayEvent, Item: &it.index, ItemID: id, Stated: string(e.Type),
				Message: "An event is about an item that was never added.",
			})
		}
	}
	c.checkIDs(it, id, e.Item)
	return it
}

func (c *Responses) checkIDs(it *streamedItem, id string, whole *item) {
	f := Fault{Code: ChangedID, Item: &it.index, ItemID: it.id}
	switch {
	case id != "" && it.id != "" && id != it.id && id != it.callID:
		f.Stated, f.Derived, f.Message = id, it.id, "An item's id changes."
	case whole != nil && whole.CallID != "" && it.callID != "" && whole.CallID != it.callID:
		f.Stated, f.Derived, f.Message = whole.CallID, it.callID, "A call's call_id changes."
	default:
		return
	}
	c.note(f)
}

func (c *Responses) addItemEvent(e *responsesEvent) {
	it := c.find(e)
	if it.final != nil {
		c.note(Fault{
			Code: StrayEvent, Item: &it.index, ItemID: it.id, Stated: string(e.Type),
			Message: "An event is about an item that is already done.",
		})
		return
	}
	index := e.ContentIndex + e.SummaryIndex
	kind, isDelta := strings.CutSuffix(string(e.Type), ".delta")
	finalText := cmp.Or(e.Text, e.Refusal, e.Arguments, e.Input)
	switch {
	case isDelta:
		part := it.part(kind, index)
		if part == nil {
			part = &streamedPart{kind: kind, index: index}
			it.parts = append(it.parts, part)
		}
		part.text.WriteString(e.Delta)
	case e.Type == events.ItemDone && e.Item != nil:
		c.close(it, e.Item)
	case finalText != nil:
		part := it.part(strings.TrimSuffix(string(e.Type), ".done"), index)
		if part != nil {
			c.checkSum(it, *finalText, part.text.String())
		}
	}
}

func (it *streamedItem) part(kind string, index int) *streamedPart {
	for _, part := range slices.Backward(it.parts) {
		if part.kind == kind && part.index == index {
			return part
		}
	}
	return nil
}

func (c *Responses) checkSum(it *streamedItem, whole, sum string) {
	if whole == sum || it.partial && strings.HasSuffix(whole, sum) {
		return
	}
	f := Fault{Code: WrongSum, Item: &it.index, ItemID: it.id, Message: "An item's deltas do not add up to its final text."}
	f.Stated, f.Derived = jsondiff.Excerpts(whole, sum)
	c.note(f)
}

func (c *Responses) close(it *streamedItem, final *item) {
	it.final = final
	var content, summary string
	for _, part := range it.parts {
		if part.kind+".delta" == string(events.SummaryDelta) {
			summary += part.text.String()
		} else {
			content += part.text.String()
		}
	}
	// A server may send an item whole, with no deltas, and may keep a thought out of the item.
	if content != "" && (final.Type == events.Message || final.Type.IsCall() || final.Type == events.MCPCall || len(final.Content) > 0) {
		c.checkSum(it, string(final.Arguments+final.Input)+join(final.Content), content)
	}
	if summary != "" {
		c.checkSum(it, join(final.Summary), summary)
	}
	if final.Type == events.FunctionCall && final.Status == events.Completed {
		c.checkFinishedCall(it.index, final.key(), string(final.Arguments))
	}
}

func (c *Responses) finish(e *responsesEvent) {
	c.ended = true
	r := cmp.Or(e.Response, &response{})
	r.Status = cmp.Or(r.Status, endings[e.Type][0])
	if !slices.Contains(endings[e.Type], r.Status) {
		c.note(Fault{
			Code: WrongEnding, Stated: string(e.Type), Derived: string(r.Status),
			Message: "The terminal event's name and its response's status disagree.",
		})
	}
	for _, it := range c.items {
		if it.final == nil {
			c.note(openItem(it.index, it.id, r.Status))
		}
	}
	if r.Output == nil {
		for _, it := range c.items {
			r.Output = append(r.Output, *cmp.Or(it.final, &item{}))
		}
	} else {
		c.checkOutput(r)
	}
	c.checkItems(r)
	c.checkLastItem(r)
}

// checkOutput compares the terminal event's output with the items that were streamed.
func (c *Responses) checkOutput(r *response) {
	if len(c.items) != len(r.Output) && !c.resumed {
		c.note(Fault{
			Code: WrongOutput, Warning: r.Status == events.Failed && !c.Whole,
			Stated: strconv.Itoa(len(r.Output)), Derived: strconv.Itoa(len(c.items)),
			Message: "The terminal event holds another number of items than were streamed.",
		})
		return
	}
	for i := range r.Output {
		final := &r.Output[i]
		it := c.byID[final.key()]
		if it == nil && !c.resumed {
			it = c.items[i]
		}
		if it == nil || it.final == nil {
			continue
		}
		c.checkIDs(it, final.key(), final)
		f := Fault{Code: WrongOutput, Item: &i, ItemID: it.id, Message: "An item in the terminal event is not as it was when it was done."}
		switch {
		case final.Status != it.final.Status && final.Status != "" && it.final.Status != "":
			f.Stated, f.Derived = string(final.Status), string(it.final.Status)
		case final.Name+final.text() != it.final.Name+it.final.text():
			f.Stated, f.Derived = jsondiff.Excerpts(final.Name+final.text(), it.final.Name+it.final.text())
		default:
			continue
		}
		c.note(f)
	}
}

// End implements Checker.
func (c *Responses) End() []Fault {
	if !c.Ended() {
		c.note(Fault{Code: MissingEnding, Message: "The stream stops without a terminal event."})
	}
	return c.Faults()
}
