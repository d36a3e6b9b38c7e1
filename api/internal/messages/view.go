package messages

import (
	"encoding/json"
	"slices"
	"strings"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
)

var stopReasons = map[dialect.Ending]string{
	dialect.EndedTurn:     "end_turn",
	dialect.EndedWithCall: "tool_use",
	dialect.EndedByLimit:  "max_tokens",
	dialect.EndedByFilter: "refusal",
}

// tierNames are Anthropic's names for the tiers.
var tierNames = map[string]string{events.TierDefault: "standard", events.TierPriority: "priority", events.TierFlex: "batch"}

// A view shows items as content blocks. Items may overlap and blocks may not,
// so an item's events wait until every earlier item is done.
type view struct {
	call *request.Call
	// current is the output index being shown, and waiting buffers the events of later ones.
	current int
	waiting map[int][]*events.Payload
	// blocks counts the finished blocks, and so is the index of the open one.
	blocks int
	// sum collects the events when they are not streamed.
	sum       sum
	collected int
}

func newView(call *request.Call) dialect.View {
	return &view{call: call, waiting: map[int][]*events.Payload{}}
}

func (v *view) send(out *dialect.Frames, event streamEvent) {
	if v.call.Stream {
		out.Add(event.Type, events.JSON(event))
	} else {
		v.sum.add(&event)
	}
}

func (v *view) Add(out *dialect.Frames, _ int, event events.Event) error {
	p, err := event.Payload()
	switch {
	case err != nil:
		return err
	case p.Type == events.ResponseCreated:
		v.send(out, streamEvent{Type: "message_start", Message: &reply{
			ID: "msg_" + strings.TrimPrefix(p.Response.ID, "resp_"), Type: "message", Role: "assistant",
			Model: p.Response.Model, Content: []block{}, Usage: usage{Tier: tierNames[p.Response.ServiceTier]},
		}})
	case p.Type.Terminal():
		return v.end(out, p.Response)
	case p.OutputIndex != nil:
		v.collected += dialect.SizeOf(p)
		if p.Item != nil && p.Item.Output != nil {
			v.collected += len(p.Item.Output.Text)
		}
		v.waiting[*p.OutputIndex] = append(v.waiting[*p.OutputIndex], p)
		for len(v.waiting[v.current]) > 0 {
			ready := v.waiting[v.current]
			delete(v.waiting, v.current)
			for _, p := range ready {
				v.show(out, p)
			}
		}
	}
	return nil
}

func (v *view) show(out *dialect.Frames, p *events.Payload) {
	if p.Type == events.ItemDone {
		v.current++
	}
	if v.call.HideReasoning && (p.Type == events.ReasoningDelta || p.Item != nil && p.Item.Type == events.Reasoning) {
		return
	}
	if p.Item != nil && p.Item.Type == events.MCPList {
		return
	}
	if p.Type == events.ItemDone && p.Item.Type == events.MCPCall {
		// The block of the call has stopped with its arguments, and this item's end stops that of the result.
		v.send(out, streamEvent{Type: "content_block_start", Index: new(v.blocks), Block: resultBlock(p.Item)})
	}
	// A hosted call's arguments wait until they are whole. The SDK raises on malformed ones, though the response goes on from those.
	if p.Type == events.MCPArgumentsDone && isObject([]byte(*p.Arguments)) {
		whole := &eventDelta{Type: "input_json_delta", PartialJSON: *p.Arguments}
		v.send(out, streamEvent{Type: "content_block_delta", Index: new(v.blocks), Delta: whole})
	}
	event := streamEvent{Type: "content_block_delta", Index: new(v.blocks)}
	switch p.Type {
	case events.ItemAdded:
		event.Type, event.Block = "content_block_start", emptyBlock(p.Item)
	case events.TextDelta, events.RefusalDelta:
		event.Delta = &eventDelta{Type: "text_delta", Text: p.Delta}
	case events.ReasoningDelta:
		event.Delta = &eventDelta{Type: "thinking_delta", Thinking: p.Delta}
	case events.ArgumentsDelta:
		event.Delta = &eventDelta{Type: "input_json_delta", PartialJSON: p.Delta}
	case events.ItemDone, events.MCPArgumentsDone:
		event.Type = "content_block_stop"
		v.blocks++
	default:
		return
	}
	v.send(out, event)
}

func emptyBlock(item *events.Item) *block {
	switch item.Type {
	case events.FunctionCall:
		return &block{Type: "tool_use", ID: item.CallID, Name: item.Name, Input: json.RawMessage("{}")}
	case events.MCPCall:
		return &block{Type: mcpUse, ID: item.ID, Server: item.MCP.Server, Name: item.Name, Input: json.RawMessage("{}")}
	case events.Reasoning:
		return &block{Type: "thinking", Thinking: new(""), Signature: new("")}
	}
	return &block{Type: "text", Text: new("")}
}

func (v *view) end(out *dialect.Frames, r *events.Response) error {
	how, err := dialect.EndingOf(r)
	if err != nil {
		return err
	}
	if v.call.Request.WarmUp {
		how = dialect.EndedByLimit // as Anthropic answers max_tokens:0
	}
	end := &ending{StopReason: new(stopReasons[how])}
	if r.IncompleteDetails != nil && r.IncompleteDetails.Reason == events.ReasonMaxToolCalls {
		end.StopReason = new("pause_turn") // the client goes on by sending the message back
	}
	// An engine also reports the end-of-turn strings of its own template.
	if how == dialect.EndedTurn && slices.Contains(v.call.Request.Stop, r.StopSequence) {
		end = &ending{StopReason: new("stop_sequence"), StopSequence: &r.StopSequence}
	}
	var counts usage
	if u := r.Usage; u != nil {
		cached := min(u.InputDetails.CachedTokens, u.InputTokens)
		counts = usage{InputTokens: u.InputTokens - cached, CacheRead: cached, OutputTokens: u.OutputTokens}
	}
	v.send(out, streamEvent{Type: "message_delta", Delta: &eventDelta{ending: end}, Usage: &counts})
	return nil
}

func (v *view) Finish(out *dialect.Frames) { v.send(out, streamEvent{Type: "message_stop"}) }

func (v *view) Heartbeat(out *dialect.Frames) {
	out.AddComment()
	v.send(out, streamEvent{Type: "ping"})
}

func (v *view) Collected() int { return v.collected }

func (v *view) Reply() any { return v.sum.reply }
