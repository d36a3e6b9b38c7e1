package request

import (
	"slices"
	"strings"

	"respool/events"
)

// Image checks an image's address, which only the engine will fetch.
func (c *Checker) Image(param, url, detail string) events.Part {
	c.Require(param, url != "")
	// Engines would read other schemes, such as file:, from their own disk.
	scheme, _, _ := strings.Cut(url, ":")
	if !slices.Contains([]string{"data", "http", "https"}, strings.ToLower(scheme)) {
		c.Invalid(param, "must be a data:, http: or https: URL")
	}
	if detail != "low" && detail != "high" {
		detail = "auto"
	}
	return events.Part{Type: events.InputImage, ImageURL: url, Detail: detail}
}

// TextPart returns output text for the assistant, and input text for any other role.
func TextPart(role events.Role, text string) events.Part {
	if role == events.Assistant {
		return events.Part{Type: events.OutputText, Text: text}
	}
	return events.Part{Type: events.InputText, Text: text}
}

// Message returns a completed message. Only a user's message may have images,
// because chat templates leave them out of any other.
func (c *Checker) Message(path string, role events.Role, parts []events.Part) events.Item {
	if role != events.User && slices.ContainsFunc(parts, func(p events.Part) bool { return p.Type == events.InputImage }) {
		c.Unsupported(path, "may hold an image only in a user's message")
	}
	if role == events.Assistant && slices.ContainsFunc(parts, func(p events.Part) bool { return p.Type == events.InputFile }) {
		c.Unsupported(path, "may not hold a file in an assistant's message")
	}
	return events.Item{Type: events.Message, Status: events.Completed, Role: role, Content: append([]events.Part{}, parts...)}
}

// Thought returns a completed reasoning item.
func Thought(text string) events.Item {
	return events.Item{
		Type: events.Reasoning, Status: events.Completed, Summary: []events.Part{},
		Content: []events.Part{{Type: events.ReasoningText, Text: text}},
	}
}
