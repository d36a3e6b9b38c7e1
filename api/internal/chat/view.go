package chat

import (
	"strings"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
)

var finishReasons = map[dialect.Ending]string{
	dialect.EndedTurn:     "stop",
	dialect.EndedWithCall: "tool_calls",
	dialect.EndedByLimit:  "length",
	dialect.EndedByFilter: "content_filter",
}

// A view merges the logs of a call's choices into one stream of chunks.
type view struct {
	call    *request.Call
	header  header
	usage   usage
	choices []choiceState

	collected int
}

type choiceState struct {
	// calls maps output indexes to places among the choice's tool calls.
	calls map[int]int
	// sum collects the chunks when they are not streamed.
	sum sum
}

func newView(call *request.Call) dialect.View {
	return &view{call: call, choices: make([]choiceState, call.Choices)}
}

func (v *view) Add(out *dialect.Frames, index int, event events.Event) error {
	p, err := event.Payload()
	if err != nil {
		return err
	}
	state := &v.choices[index]
	next := chunkChoice{Index: index}
	switch {
	case p.Type == events.ResponseCreated:
		if v.header.ID == "" {
			r := p.Response
			v.header = header{
				ID: "chatcmpl-" + strings.TrimPrefix(r.ID, "resp_"), Object: "chat.completion.chunk", Created: r.CreatedAt,
				Model: r.Model, Tier: r.ServiceTier,
			}
		}
		state.calls = map[int]int{}
		next.Delta = delta{Role: "assistant", Content: new("")}
	case p.Type == events.TextDelta:
		next.Delta.Content = &p.Delta
		if v.call.Request.Logprobs {
			next.Logprobs = &logprobs{Content: p.Logprobs, Refusal: []events.Logprob{}}
		}
	case p.Type == events.ReasoningDelta:
		next.Delta.Reasoning = p.Delta
	case p.Type == events.RefusalDelta:
		next.Delta.Refusal = p.Delta
	case p.Type == events.ItemAdded && p.Item.Type == events.FunctionCall:
		place := len(state.calls)
		state.calls[*p.OutputIndex] = place
		next.Delta.Calls = []toolCall{{Index: &place, ID: p.Item.CallID, Type: "function", Function: function{Name: p.Item.Name}}}
	case p.Type == events.ArgumentsDelta:
		next.Delta.Calls = []toolCall{{Index: new(state.calls[*p.OutputIndex]), Function: function{Arguments: p.Delta}}}
	case p.Type.Terminal():
		ending, err := dialect.EndingOf(p.Response)
		if err != nil {
			return err
		}
		// OpenAI reports "stop", and not "tool_calls", for a call that tool_choice forced by name.
		if ending == dialect.EndedWithCall && p.Response.ToolChoice.Name != "" {
			ending = dialect.EndedTurn
		}
		next.FinishReason = new(finishReasons[ending])
		v.count(p.Response.Usage)
	default:
		return nil
	}
	if v.call.Stream {
		out.Add("", events.JSON(chunk{header: v.header, Choices: []chunkChoice{next}}))
	} else {
		state.sum.add(&next)
		v.collected += dialect.SizeOf(p)
	}
	return nil
}

// count adds a choice's usage. The choices share one prompt, which counts once.
func (v *view) count(more *events.Usage) {
	if more == nil {
		return
	}
	u := &v.usage
	u.PromptTokens = max(u.PromptTokens, more.InputTokens)
	u.PromptDetails.CachedTokens = max(u.PromptDetails.CachedTokens, more.InputDetails.CachedTokens)
	u.CompletionTokens += more.OutputTokens
	u.CompletionDetails.ReasoningTokens += more.OutputDetails.ReasoningTokens
	u.TotalTokens = u.PromptTokens + u.CompletionTokens
}

func (v *view) Finish(out *dialect.Frames) {
	if v.call.IncludeUsage {
		out.Add("", events.JSON(chunk{header: v.header, Choices: []chunkChoice{}, Usage: &v.usage}))
	}
	out.AddDone()
}

func (v *view) Heartbeat(out *dialect.Frames) { out.AddComment() }

func (v *view) Collected() int { return v.collected }

func (v *view) Reply() any {
	whole := completion{header: v.header, Usage: v.usage}
	whole.Object = "chat.completion"
	for i := range v.choices {
		whole.Choices = append(whole.Choices, v.choices[i].sum.choice(i))
	}
	return whole
}
