package messages

import (
	"cmp"
	"encoding/json"
	"slices"

	"respool/api/internal/request"
	"respool/events"
)

type message struct {
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"`
}

// inputBlock is any content block of a request.
type inputBlock struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text"`
	Thinking  string          `json:"thinking"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	ToolUseID string          `json:"tool_use_id"`
	Content   json.RawMessage `json:"content"`
	IsError   bool            `json:"is_error"`
	Source    json.RawMessage `json:"source"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
	URL       string `json:"url"`
}

func (m *message) convert(c *request.Checker, path string) []events.Item {
	c.Require(path+".role", m.Role != "")
	c.OneOf(path+".role", m.Role, "user", "assistant", "system")
	c.Require(path+".content", request.IsSet(m.Content))
	return convertContent(c, path+".content", events.Role(m.Role), m.Content)
}

// convertContent returns the items of one message's content. Each run of text and images is one message.
func convertContent(c *request.Checker, path string, role events.Role, content json.RawMessage) []events.Item {
	var (
		items []events.Item
		parts []events.Part
	)
	// add ends the run of parts so far, and then appends more items.
	add := func(more ...events.Item) {
		if parts != nil {
			items = append(items, c.Message(path, role, parts))
			parts = nil
		}
		items = append(items, more...)
	}
	text, list := c.TextOrList(path, content)
	if text != nil {
		parts = append(parts, request.TextPart(role, *text))
	}
	request.Each(c, path, list, func(path string, b *inputBlock) {
		switch {
		case role == events.Assistant && b.Type == "redacted_thinking":
		case role == events.Assistant && b.Type == "thinking":
			add(request.Thought(b.Thinking))
		case role == events.Assistant && b.Type == "tool_use":
			c.Require(path+".id", b.ID != "")
			c.Require(path+".name", b.Name != "")
			arguments := "{}"
			input := c.Object(path+".input", b.Input)
			if input != nil {
				arguments = string(events.JSON(input))
			}
			add(events.Item{Type: events.FunctionCall, Status: events.Completed, CallID: b.ID, Name: b.Name, Arguments: arguments})
		case role == events.User && b.Type == "tool_result":
			add(b.result(c, path))
		default:
			parts = append(parts, b.part(c, path, role))
		}
	})
	add()
	return items
}

func (b *inputBlock) result(c *request.Checker, path string) events.Item {
	c.Require(path+".tool_use_id", b.ToolUseID != "")
	text, list := c.TextOrList(path+".content", b.Content)
	output := &events.CallOutput{Text: *cmp.Or(text, new(""))}
	request.Each(c, path+".content", list, func(path string, b *inputBlock) {
		output.Parts = append(output.Parts, b.part(c, path, events.User))
	})
	// Chat templates have no flag for a failed call, so the text must say it.
	if b.IsError && output.Parts != nil {
		output.Parts = slices.Insert(output.Parts, 0, request.TextPart(events.User, "Error:"))
	} else if b.IsError {
		output.Text = "Error: " + output.Text
	}
	return events.Item{Type: events.FunctionCallOutput, Status: events.Completed, CallID: b.ToolUseID, Output: output}
}

func (b *inputBlock) part(c *request.Checker, path string, role events.Role) events.Part {
	c.Require(path+".type", b.Type != "")
	if b.Type == "text" {
		c.Require(path+".text", b.Text != nil)
		return request.TextPart(role, *cmp.Or(b.Text, new("")))
	}
	if b.Type != "image" && b.Type != "document" {
		c.Unsupported(path+".type", "is %.80q, which is not supported here", b.Type)
	}
	var from source
	c.Decode(path+".source", b.Source, &from)
	switch {
	case b.Type == "document" && from.Type == "text":
		return request.TextPart(role, from.Data)
	case b.Type == "image" && from.Type == "url":
		return c.Image(path+".source.url", from.URL, "")
	case b.Type == "image" && from.Type == "base64":
		c.Require(path+".source.media_type", from.MediaType != "")
		c.Require(path+".source.data", from.Data != "")
		return c.Image(path+".source", "data:"+from.MediaType+";base64,"+from.Data, "")
	}
	c.Unsupported(path+".source.type", "is %.80q; images may be base64 or url, and documents text", from.Type)
	return events.Part{}
}
