package responses

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// item is any input item, as clients write it.
type item struct {
	Type      events.ItemType   `json:"type"`
	ID        string            `json:"id"`
	Status    string            `json:"status"`
	Role      string            `json:"role"`
	Content   json.RawMessage   `json:"content"`
	Summary   []json.RawMessage `json:"summary"`
	CallID    string            `json:"call_id"`
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Phase     string            `json:"phase"`
	Encrypted string            `json:"encrypted_content"`
	Input     string            `json:"input"`
	Arguments json.RawMessage   `json:"arguments"`
	Output    json.RawMessage   `json:"output"`
}

type part struct {
	request.File
	Type     string  `json:"type"`
	Text     *string `json:"text"`
	Refusal  string  `json:"refusal"`
	ImageURL string  `json:"image_url"`
	Detail   string  `json:"detail"`
}

// Items reads a list of input items.
func Items(c *request.Checker, path string, list []json.RawMessage) (items []events.Item) {
	request.Each(c, path, list, func(path string, in *item) { items = append(items, in.convert(c, path)) })
	return items
}

func (in *item) convert(c *request.Checker, path string) events.Item {
	// The type may be left out of a message and of a reference.
	if in.Type == "" && in.Role == "" && in.ID != "" && !request.IsSet(in.Content) {
		in.Type = events.ItemReference
	}
	out := events.Item{Type: cmp.Or(in.Type, events.Message)}
	switch out.Type {
	case events.ItemReference:
		c.Require(path+".id", in.ID != "")
		return events.Item{Type: events.ItemReference, ID: in.ID}
	case events.Message:
		c.Require(path+".role", in.Role != "")
		c.OneOf(path+".role", in.Role, "user", "assistant", "system", "developer")
		c.Require(path+".content", request.IsSet(in.Content))
		role := events.Role(in.Role)
		text, list := c.TextOrList(path+".content", in.Content)
		parts := convertParts(c, path+".content", role, list)
		if text != nil {
			parts = append(parts, request.TextPart(role, *text))
		}
		out = c.Message(path+".content", role, parts)
		c.OneOf(path+".phase", in.Phase, events.Commentary, events.FinalAnswer)
		if role == events.Assistant {
			out.Phase = in.Phase
		}
	case events.Reasoning:
		out.Encrypted = in.Encrypted
		text, list := c.TextOrList(path+".content", in.Content)
		out.Summary = thoughtParts(c, path+".summary", events.SummaryText, in.Summary)
		out.Content = thoughtParts(c, path+".content", events.ReasoningText, list)
		if text != nil {
			out.Content = request.Thought(*text).Content
		}
	case events.FunctionCall, events.CustomCall:
		c.Require(path+".call_id", in.CallID != "")
		c.Require(path+".name", in.Name != "" || in.Status == string(events.Incomplete))
		out.CallID, out.Namespace, out.Name = in.CallID, in.Namespace, in.Name
		if out.Type == events.CustomCall {
			out.Input = in.Input
		} else {
			c.Decode(path+".arguments", in.Arguments, &out.Arguments)
		}
	case events.FunctionCallOutput, events.CustomCallOutput:
		c.Require(path+".call_id", in.CallID != "")
		c.Require(path+".output", request.IsSet(in.Output))
		text, list := c.TextOrList(path+".output", in.Output)
		out.CallID = in.CallID
		out.Output = &events.CallOutput{Parts: convertParts(c, path+".output", events.User, list)}
		if text != nil {
			out.Output = &events.CallOutput{Text: *text}
		}
	default:
		c.Unsupported(path+".type", "is %.80q, which is not supported", in.Type)
	}
	c.OneOf(path+".status", in.Status, string(events.InProgress), string(events.Completed), string(events.Incomplete))
	out.ID, out.Status = in.ID, cmp.Or(events.Status(in.Status), events.Completed)
	return out
}

func convertParts(c *request.Checker, path string, role events.Role, list []json.RawMessage) []events.Part {
	parts := []events.Part{}
	request.Each(c, path, list, func(path string, in *part) {
		switch events.PartType(in.Type) {
		case events.InputText, events.OutputText, "text":
			c.Require(path+".text", in.Text != nil)
			parts = append(parts, request.TextPart(role, *cmp.Or(in.Text, new(""))))
		case events.Refusal:
			part := request.TextPart(role, in.Refusal)
			if role == events.Assistant {
				part.Type = events.Refusal
			}
			parts = append(parts, part)
		case events.InputImage:
			if in.FileID != "" {
				c.Unsupported(path+".file_id", "is not supported; give the image as image_url")
			}
			parts = append(parts, c.Image(path+".image_url", in.ImageURL, in.Detail))
		case events.InputFile:
			parts = append(parts, c.File(path, in.File))
		default:
			c.Require(path+".type", in.Type != "")
			c.Unsupported(path+".type", "is %.80q; content may be input_text, input_image, input_file, output_text or refusal", in.Type)
		}
	})
	return parts
}

func thoughtParts(c *request.Checker, path string, kind events.PartType, list []json.RawMessage) []events.Part {
	parts := []events.Part{}
	request.Each(c, path, list, func(path string, in *part) {
		c.Require(path+".text", in.Text != nil)
		parts = append(parts, events.Part{Type: kind, Text: *cmp.Or(in.Text, new(""))})
	})
	return parts
}
