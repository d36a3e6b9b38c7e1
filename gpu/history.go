package gpu

import (
	"encoding/json"
	"slices"
	"strings"

	"respool/events"
)

// A history lays a prompt's items out as the strictest chat templates need them: one system
// message, first; the user and the assistant taking turns; no empty message of the
// assistant's; and the results of its calls straight after it, in the order of the calls.
//
// Items that are added later do not change the earlier messages, so the engine's cache stays useful.
type history struct {
	facts   historyFacts
	prompt  *events.Prompt
	outputs map[int]int
	drafts  []draft
	// pending is the indexes of the assistant's items that are not yet in drafts.
	pending []int
	// postponed is the instructions that came among those items.
	postponed []messageContent
}

// A draft is a message whose content is still in pieces.
type draft struct {
	message
	contents []messageContent
}

func buildMessages(prompt *events.Prompt, facts historyFacts) []message {
	h := history{facts: facts, prompt: prompt}
	h.outputs, _ = events.PairCalls(prompt.Items)
	if text := prompt.Request.Instructions; text != nil && *text != "" {
		h.add(roleSystem, messageContent{text: *text})
	}
	inOpening := true
	for i, item := range prompt.Items {
		inOpening = inOpening && isInstruction(item)
		switch {
		case inOpening:
			h.add(roleSystem, messageContent{text: item.Text()})
		case isInstruction(item):
			h.addLateInstruction(item.Text())
		case item.FromAssistant():
			h.pending = append(h.pending, i)
		case item.Role == events.User:
			h.flushAssistant()
			h.add(roleUser, userContent(item))
		default:
			h.flushAssistant()
		}
	}
	h.flushAssistant()
	if len(h.drafts) == 0 {
		h.add(roleUser, messageContent{})
	}

	messages := make([]message, len(h.drafts))
	for i, draft := range h.drafts {
		messages[i] = draft.message
		messages[i].Content = joinContents(draft.contents)
	}
	return messages
}

func userContent(item events.Item) messageContent {
	if slices.ContainsFunc(item.Content, isImage) {
		return messageContent{parts: convertParts(item.Content)}
	}
	return messageContent{text: item.Text()}
}

// lastRole returns "" if there is no message yet.
func (h *history) lastRole() string {
	if len(h.drafts) == 0 {
		return ""
	}
	return h.drafts[len(h.drafts)-1].Role
}

// add puts content into the last message if that has the role, or else into a new one.
func (h *history) add(role string, content messageContent) {
	if h.lastRole() != role {
		h.drafts = append(h.drafts, draft{message: message{Role: role}})
	}
	last := &h.drafts[len(h.drafts)-1]
	last.contents = append(last.contents, content)
}

// addLateInstruction keeps a system or developer message where it is in the
// conversation. Many templates refuse that role there, so it is marked in the text.
func (h *history) addLateInstruction(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	h.postponed = append(h.postponed, messageContent{text: "<system>\n" + text + "\n</system>"})
	// A thought stays with what follows it, and a call with any further calls.
	if len(h.pending) == 0 || h.prompt.Items[h.pending[len(h.pending)-1]].Role == events.Assistant {
		h.flushAssistant()
	}
}

// flushAssistant writes the pending items, and then the instructions that came among them.
func (h *history) flushAssistant() {
	continued := h.prompt.Continue && slices.Contains(h.pending, len(h.prompt.Items)-1)
	if continued {
		// The message to continue must be the last.
		h.flushInstructions()
	}
	if len(h.pending) > 0 {
		h.addAssistant(continued)
		h.pending = nil
	}
	h.flushInstructions()
}

func (h *history) flushInstructions() {
	// Some templates refuse a user's message straight after a result.
	role := roleUser
	if h.lastRole() == roleTool {
		role = roleTool
	}
	for _, instruction := range h.postponed {
		h.add(role, instruction)
	}
	h.postponed = nil
}

// addAssistant writes the pending items as one message, followed by the results of its calls.
func (h *history) addAssistant(continued bool) {
	var (
		answer, thought joiner
		calls           []messageCall
		results         []draft
		images          []events.Part
	)
	for _, i := range h.pending {
		switch item := h.prompt.Items[i]; {
		case item.Type == events.Reasoning:
			thought.add(item)
		case item.Type.IsCall():
			function := calledFunction{Name: events.FunctionName(item.Namespace, item.Name), Arguments: h.arguments(item)}
			calls = append(calls, messageCall{ID: item.CallID, Type: "function", Function: function})
			if at, ok := h.outputs[i]; ok {
				output := h.prompt.Items[at]
				results = append(results, draft{message{Role: roleTool, CallID: item.CallID}, []messageContent{{text: output.Text()}}})
				images = append(images, slices.DeleteFunc(slices.Clone(output.Parts()), func(p events.Part) bool { return !isImage(p) })...)
			}
		default:
			answer.add(item)
		}
	}
	if strings.TrimSpace(answer.String()) == "" && len(calls) == 0 && !continued {
		return
	}
	assistant := message{Role: roleAssistant, ReasoningContent: thought.String(), Calls: calls}
	h.drafts = append(h.drafts, draft{assistant, []messageContent{{text: answer.String()}}})
	h.drafts = append(h.drafts, results...)
	// Chat templates show images only in a user's message.
	if len(images) > 0 {
		h.add(roleUser, messageContent{parts: convertParts(images)})
	}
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

// arguments returns a call's arguments for the history. Malformed ones are wrapped in
// an object, or the engine would refuse the request that tells the model of its mistake.
func (h *history) arguments(call events.Item) string {
	text := strings.TrimSpace(call.Arguments)
	switch {
	case call.Type == events.CustomCall:
		return string(events.JSON(map[string]string{events.CustomArgument: call.Input}))
	case text == "":
		return "{}"
	case !h.facts.needsObjectArguments || (text[0] == '{' && json.Valid([]byte(text))):
		return call.Arguments
	}
	return string(events.JSON(map[string]string{"malformed_arguments": call.Arguments}))
}
