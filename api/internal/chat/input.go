package chat

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

type message struct {
	Role             string            `json:"role"`
	Content          json.RawMessage   `json:"content"`
	ReasoningContent string            `json:"reasoning_content"`
	Reasoning        string            `json:"reasoning"`
	Refusal          string            `json:"refusal"`
	Calls            []json.RawMessage `json:"tool_calls"`
	CallID           string            `json:"tool_call_id"`
	LegacyCall       json.RawMessage   `json:"function_call"`
	// Tools are those that a system or developer message adds to the request's.
	Tools []json.RawMessage `json:"tools"`
}

type part struct {
	Type    string          `json:"type"`
	Text    *string         `json:"text"`
	Refusal string          `json:"refusal"`
	Image   json.RawMessage `json:"image_url"`
	File    request.File    `json:"file"`
	// A tool_reference names its tool in either of these fields.
	Name     string `json:"name"`
	ToolName string `json:"tool_name"`
}

func (m *message) convert(c *request.Checker, path string, tools *request.Toolset) []events.Item {
	c.Require(path+".role", m.Role != "")
	c.OneOf(path+".role", m.Role, "user", "assistant", "system", "developer", "tool")
	role := events.Role(m.Role)
	text, list := c.TextOrList(path+".content", m.Content)
	parts := convertParts(c, path+".content", role, list, tools)
	if text != nil {
		parts = append(parts, request.TextPart(role, *text))
	}
	switch role {
	case events.Assistant:
		return m.assistantItems(c, path, parts)
	case "tool":
		c.Require(path+".tool_call_id", m.CallID != "")
		output := &events.CallOutput{Text: *cmp.Or(text, new(""))}
		if len(list) > 0 {
			output.Parts = parts
		}
		return []events.Item{{Type: events.FunctionCallOutput, Status: events.Completed, CallID: m.CallID, Output: output}}
	case events.System, events.Developer:
		addTools(c, tools, path+".tools", m.Tools)
		if len(m.Tools) > 0 && (events.Item{Content: parts}).Text() == "" {
			return nil
		}
	}
	c.Require(path+".content", request.IsSet(m.Content))
	return []events.Item{c.Message(path+".content", role, parts)}
}

func (m *message) assistantItems(c *request.Checker, path string, parts []events.Part) []events.Item {
	if request.IsSet(m.LegacyCall) {
		c.Unsupported(path+".function_call", "is not supported; use tool_calls")
	}
	var items []events.Item
	if thought := cmp.Or(m.ReasoningContent, m.Reasoning); thought != "" {
		items = append(items, request.Thought(thought))
	}
	if m.Refusal != "" {
		parts = append(parts, events.Part{Type: events.Refusal, Text: m.Refusal})
	}
	// An empty message is kept only if the assistant would otherwise have no item here.
	answer := c.Message(path+".content", events.Assistant, parts)
	if answer.Text() != "" || len(items)+len(m.Calls) == 0 {
		items = append(items, answer)
	}
	request.Each(c, path+".tool_calls", m.Calls, func(path string, call *toolCall) {
		c.Require(path+".id", call.ID != "")
		c.Require(path+".function.name", call.Function.Name != "")
		items = append(items, events.Item{
			Type: events.FunctionCall, Status: events.Completed, CallID: call.ID,
			Name: call.Function.Name, Arguments: call.Function.Arguments,
		})
	})
	return items
}

func convertParts(c *request.Checker, path string, role events.Role, list []json.RawMessage, tools *request.Toolset) []events.Part {
	var parts []events.Part
	request.Each(c, path, list, func(path string, in *part) {
		switch in.Type {
		case "text":
			c.Require(path+".text", in.Text != nil)
			parts = append(parts, request.TextPart(role, *cmp.Or(in.Text, new(""))))
		case "refusal":
			parts = append(parts, request.TextPart(role, in.Refusal))
		case "tool_reference":
			name := cmp.Or(in.Name, in.ToolName)
			c.Require(path+".name", name != "")
			parts = append(parts, request.TextPart(role, tools.Reference(name)))
		case "file":
			parts = append(parts, c.File(path+".file", in.File))
		case "image_url":
			var image struct {
				URL    string `json:"url"`
				Detail string `json:"detail"`
			}
			if len(in.Image) > 0 && in.Image[0] == '"' {
				c.Decode(path+".image_url", in.Image, &image.URL)
			} else {
				c.Decode(path+".image_url", in.Image, &image)
			}
			parts = append(parts, c.Image(path+".image_url.url", image.URL, image.Detail))
		default:
			c.Require(path+".type", in.Type != "")
			c.Unsupported(path+".type", "is %.80q; content may be text, image_url, file or refusal", in.Type)
		}
	})
	return parts
}
