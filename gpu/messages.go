package gpu

import (
	"encoding/json"
	"slices"
	"strings"

	"respool/events"
)

type message struct {
	Role             string         `json:"role"`
	Content          messageContent `json:"content"`
	ReasoningContent string         `json:"reasoning_content,omitzero"`
	Reasoning        string         `json:"reasoning,omitzero"`
	Calls            []messageCall  `json:"tool_calls,omitzero"`
	CallID           string         `json:"tool_call_id,omitzero"`
}

// messageContent is a plain string unless it has images, since many chat
// templates take nothing else.
type messageContent struct {
	text  string
	parts []contentPart
}

func (c messageContent) MarshalJSON() ([]byte, error) {
	if c.parts != nil {
		return events.JSON(c.parts), nil
	}
	return events.JSON(c.text), nil
}

type contentPart struct {
	Type  string    `json:"type"`
	Text  *string   `json:"text,omitzero"`
	Image *imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL    string `json:"url"`
	Detail string `json:"detail,omitzero"`
}

type messageCall struct {
	ID       string         `json:"id"`
	Type     string         `json:"type"`
	Function calledFunction `json:"function"`
}

type calledFunction struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// isInstruction reports whether an item is a system or developer message.
func isInstruction(item events.Item) bool {
	return item.Role == events.System || item.Role == events.Developer
}

func isImage(part events.Part) bool { return part.Type == events.InputImage }

func convertParts(parts []events.Part) []contentPart {
	var converted []contentPart
	for _, part := range parts {
		if !isImage(part) {
			converted = append(converted, contentPart{Type: "text", Text: new(part.Words())})
			continue
		}
		image := &imageURL{URL: part.ImageURL}
		if part.Detail == "low" || part.Detail == "high" {
			image.Detail = part.Detail
		}
		converted = append(converted, contentPart{Type: "image_url", Image: image})
	}
	return converted
}

// A history lays history out as chat templates need it: one system message,
// first; adjacent items of the assistant as one message with its calls; and their results
// straight after it, in the order of the calls.
type history struct {
	facts    historyFacts
	items    []events.Item
	outputs  map[int]int
	messages []message
	// pending is the indexes of the assistant's items that are not yet in messages.
	pending []int
}

func buildMessages(prompt *events.Prompt, facts historyFacts) []message {
	t := history{facts: facts, items: prompt.Items}
	t.outputs, _ = events.PairCalls(prompt.Items)
	var system []string
	if text := prompt.Request.Instructions; text != nil && *text != "" {
		system = append(system, *text)
	}
	for i, item := range prompt.Items {
		switch {
		case item.FromAssistant():
			t.pending = append(t.pending, i)
		case isInstruction(item):
			system = append(system, item.Text())
		case item.Role == events.User:
			t.flushAssistant()
			content := messageContent{text: item.Text()}
			if slices.ContainsFunc(item.Content, isImage) {
				content.parts = convertParts(item.Content)
			}
			t.messages = append(t.messages, message{Role: "user", Content: content})
		default:
			t.flushAssistant()
		}
	}
	t.flushAssistant()
	if len(system) > 0 {
		t.messages = slices.Insert(t.messages, 0, message{Role: "system", Content: messageContent{text: strings.Join(system, "\n\n")}})
	}
	return t.messages
}

// A joiner separates finished texts with a blank line, and runs a cut one
// straight into its continuation.
type joiner struct {
	strings.Builder
	finished bool
}

func (j *joiner) add(item events.Item) {
	text := item.Text()
	if j.finished && j.Len() > 0 && text != "" {
		j.WriteString("\n\n")
	}
	j.WriteString(text)
	j.finished = item.Status != events.Incomplete
}

// flushAssistant writes the pending items as one message, followed by the results of its calls.
func (t *history) flushAssistant() {
	if len(t.pending) == 0 {
		return
	}
	var (
		answer, thought joiner
		calls           []messageCall
		results         []message
		images          []events.Part
	)
	for _, i := range t.pending {
		switch item := t.items[i]; item.Type {
		case events.Reasoning:
			thought.add(item)
		case events.FunctionCall, events.CustomCall:
			function := calledFunction{Name: events.FunctionName(item.Namespace, item.Name), Arguments: t.arguments(item)}
			calls = append(calls, messageCall{ID: item.CallID, Type: "function", Function: function})
			if at, ok := t.outputs[i]; ok {
				output := t.items[at]
				results = append(results, message{Role: "tool", CallID: item.CallID, Content: messageContent{text: output.Text()}})
				images = append(images, slices.DeleteFunc(slices.Clone(output.Parts()), func(p events.Part) bool { return !isImage(p) })...)
			}
		default:
			answer.add(item)
		}
	}
	t.pending = nil
	assistant := message{Role: "assistant", Content: messageContent{text: answer.String()}, ReasoningContent: thought.String(), Calls: calls}
	t.messages = append(t.messages, assistant)
	t.messages = append(t.messages, results...)
	// Chat templates show images only in a user's message.
	if len(images) > 0 {
		t.messages = append(t.messages, message{Role: "user", Content: messageContent{parts: convertParts(images)}})
	}
}

// arguments returns a call's arguments for the history. Malformed ones are wrapped in
// an object, or the engine would refuse the request that tells the model of its mistake.
func (t *history) arguments(call events.Item) string {
	text := strings.TrimSpace(call.Arguments)
	switch {
	case call.Type == events.CustomCall:
		return string(events.JSON(map[string]string{events.CustomArgument: call.Input}))
	case text == "":
		return "{}"
	case !t.facts.needsObjectArguments || (text[0] == '{' && json.Valid([]byte(text))):
		return call.Arguments
	}
	return string(events.JSON(map[string]string{"malformed_arguments": call.Arguments}))
}
