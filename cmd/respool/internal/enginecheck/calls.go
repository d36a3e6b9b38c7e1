package enginecheck

import (
	"context"
	"encoding/json"
	"slices"

	"respool/events"
)

func (b *battery) checkAutoCall(ctx context.Context) Result {
	r := b.respondOnce(ctx, b.toolQuestion())
	isCompleted := func(call events.Item) bool { return call.Status == events.Completed }
	first := slices.IndexFunc(r.calls(), isCompleted)
	if first < 0 {
		return b.whyNoCall(ctx)
	}
	// A model's own mistake is passed on, so that an agent can tell the model about it.
	call := r.calls()[first]
	if call.Name != tideTool && call.Name != weatherTool || !isObject(call.Arguments) {
		return limited("the model makes %s, which fits no tool", describe(call))
	}
	return holds("%s", describe(call))
}

// whyNoCall returns the result of a check that needs a call, and got none.
func (b *battery) whyNoCall(ctx context.Context) Result {
	if result, ok := b.respondOnce(ctx, b.toolQuestion()).notCompleted(); ok {
		return result
	}
	return untested("the model called no tool")
}

// checkForcedCall asks a question that needs no tool.
func (b *battery) checkForcedCall(ctx context.Context) Result {
	return judgeForcedCall(b.respondOnce(ctx, b.forcedQuestion()), tideTool, weatherTool)
}

func (b *battery) forcedQuestion() events.Prompt {
	prompt := withTools(b.question())
	prompt.Request.ToolChoice = events.ToolChoice{Mode: events.ChooseRequired}
	return prompt
}

func (b *battery) checkNamedCall(ctx context.Context) Result {
	prompt := b.toolQuestion()
	prompt.Request.ToolChoice = events.ToolChoice{Mode: events.ChooseRequired, Name: weatherTool}
	return judgeForcedCall(b.respond(ctx, prompt), weatherTool)
}

func judgeForcedCall(r *reply, allowed ...string) Result {
	// A client runs a completed call whatever the status of its response.
	for _, call := range r.calls() {
		switch {
		case call.Status != events.Completed:
		case !slices.Contains(allowed, call.Name):
			return fails("%s is completed, but tool_choice does not allow that tool", describe(call))
		case !isObject(call.Arguments):
			return fails("%s is completed, but its arguments are not an object", describe(call))
		}
	}
	if result, ok := r.notCompleted(); ok {
		return result
	}
	if len(r.calls()) == 0 {
		return fails("completed with no call; the answer is %s", quote(r.answer()))
	}
	return holds("%s", describe(r.calls()[0]))
}

// promptThatCalls returns a prompt that the model answers with a call. It forces one if the model makes none by itself.
func (b *battery) promptThatCalls(ctx context.Context) (events.Prompt, bool) {
	for _, prompt := range []events.Prompt{b.toolQuestion(), b.forcedQuestion()} {
		r := b.respondOnce(ctx, prompt)
		if r.status != events.Failed && r.has(events.FunctionCall) {
			return prompt, true
		}
	}
	return events.Prompt{}, false
}

func isObject(text string) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal([]byte(text), &fields) == nil && fields != nil
}
